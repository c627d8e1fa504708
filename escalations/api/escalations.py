"""The routes under /escalations."""

from collections.abc import Sequence
from uuid import UUID

from django.db.models import F, Value
from django.db.models.functions import Coalesce, Length
from ninja import Query
from typing_extensions import TypedDict

from escalations.actions.intake import check_withdrawals, evidence
from escalations.actions.intake.hand_over import hand_over as store_handoff
from escalations.actions.ownership import claims, holds, transfers
from escalations.actions.remediation import authority, closing, decisions
from escalations.actions.retention.erase import erase_now
from escalations.api.decorators import route
from escalations.domain.situation import load_situations
from escalations.http.paging import Limit, page
from escalations.http.permissions import AGENT, AGENT_OR_REVIEWER, AGENT_OR_VIEWER, MANAGER, REVIEWER
from escalations.http.serializers import (
    EscalationForm,
    EventForm,
    RemediationForm,
    show_escalation,
    show_event,
    show_remediation,
)
from escalations.models import Escalation, Event
from escalations.schemas import escalations as schemas
from escalations.selectors.access import RELATED, Actor, get_escalation, visible_escalations
from escalations.selectors.filters import Filters
from loose_ends.core.refusals import NotFound
from reviewers.grants import roles_of
from reviewers.models import Reviewer
from transactions.models import Agent


class EscalationPage(TypedDict):
    items: list[EscalationForm]
    next: str | None


class OutOfSight(TypedDict):
    """The answer to a transfer after which the caller can no longer read the escalation."""

    id: str
    queue: str


class EventPage(TypedDict):
    items: list[EventForm]
    next: str | None


@route("POST", "/escalations", AGENT, statuses=(201, 200))
def hand_over(actor: Agent, body: schemas.Handoff) -> tuple[int, EscalationForm]:
    """Hand a transaction over

    The same `key` and content again is 200. The same `key` with other content is 409 `key_reused`.
    """
    receipt = store_handoff(body, actor=actor)
    return 201 if receipt.created else 200, show_escalation(receipt.situation)


@route("GET", "/escalations", AGENT_OR_VIEWER)
def list_escalations(
    actor: Actor, filters: Query[Filters], cursor: str = "", limit: Limit = 50
) -> EscalationPage:
    """List escalations"""
    rows = filters.narrow(visible_escalations(actor))
    rows = rows.select_related(*RELATED).defer("resume", "terms")
    items, next_cursor = page(rows, cursor, limit, _show_all, weight=F("transaction__size"))
    return {"items": items, "next": next_cursor}


@route("GET", "/escalations/{escalation_id}", AGENT_OR_VIEWER)
def read_escalation(actor: Actor, escalation_id: UUID) -> EscalationForm:
    """Read an escalation"""
    return _show_all([get_escalation(escalation_id, actor=actor)])[0]


@route("GET", "/escalations/{escalation_id}/events", AGENT_OR_VIEWER)
def list_events(actor: Actor, escalation_id: UUID, cursor: str = "", limit: Limit = 100) -> EventPage:
    """Read an escalation's timeline"""
    rows = Event.objects.filter(escalation=escalation_id).select_related("reviewer", "agent")
    weight = Length("text") + Coalesce(Length("data"), Value(0))
    queues = roles_of(actor) if isinstance(actor, Reviewer) else None
    items, next_cursor = page(
        rows, cursor, limit, lambda found: [show_event(e, queues) for e in found], weight
    )
    return {"items": items, "next": next_cursor}


@route("POST", "/escalations/{escalation_id}/evidence", AGENT_OR_REVIEWER)
def add_evidence(actor: Actor, body: schemas.NewEvidence, escalation_id: UUID) -> EscalationForm:
    """Add evidence

    A reviewer adds only `manual` checks and observed values. A record that is already stored is skipped;
    other content under a stored `id` is 409 `evidence_conflict`.
    """
    evidence.add_evidence(escalation_id, body, actor=actor)
    return read_escalation(actor, escalation_id)


@route("POST", "/escalations/{escalation_id}/withdraw-check", REVIEWER)
def withdraw_check(actor: Reviewer, body: schemas.CheckWithdrawal, escalation_id: UUID) -> EscalationForm:
    """Withdraw a manual check

    For its author or a manager. The step is then in doubt until a new check.
    """
    check_withdrawals.withdraw_check(escalation_id, body, actor=actor)
    return read_escalation(actor, escalation_id)


@route("POST", "/escalations/{escalation_id}/withdraw", AGENT)
def withdraw(actor: Agent, body: schemas.Remark, escalation_id: UUID) -> EscalationForm:
    """Withdraw an escalation that no longer needs a person"""
    closing.withdraw(escalation_id, body, actor=actor)
    return read_escalation(actor, escalation_id)


@route("POST", "/escalations/{escalation_id}/claim", REVIEWER)
def claim(actor: Reviewer, escalation_id: UUID) -> EscalationForm:
    """Claim an escalation

    Only one person can hold the claim. Anyone else gets 409 `claimed`.
    """
    claims.claim(escalation_id, actor=actor)
    return read_escalation(actor, escalation_id)


@route("POST", "/escalations/{escalation_id}/release", REVIEWER)
def release(actor: Reviewer, escalation_id: UUID) -> EscalationForm:
    """Release the claim on an escalation

    A manager may release anyone's claim.
    """
    claims.release(escalation_id, actor=actor)
    return read_escalation(actor, escalation_id)


@route("POST", "/escalations/{escalation_id}/transfer", REVIEWER)
def transfer(actor: Reviewer, body: schemas.Transfer, escalation_id: UUID) -> EscalationForm | OutOfSight:
    """Transfer an escalation to a queue, or assign it to a person

    The transaction's other escalations move with it. Claims and holds end, and a decision that has not
    started is cancelled. The queue must be one that you have a grant on, or one that is `open_to_transfers`.
    """
    queue = transfers.transfer(escalation_id, body, actor=actor)
    try:
        return read_escalation(actor, escalation_id)
    except NotFound:
        return {"id": str(escalation_id), "queue": queue.slug}


@route("POST", "/escalations/{escalation_id}/hold", REVIEWER)
def hold(actor: Reviewer, body: schemas.Hold, escalation_id: UUID) -> EscalationForm:
    """Put an escalation on hold

    This also claims it. The hold ends at `until`, or when evidence arrives. The deadline to close stays.
    """
    holds.hold(escalation_id, body, actor=actor)
    return read_escalation(actor, escalation_id)


@route("POST", "/escalations/{escalation_id}/wake", REVIEWER)
def end_hold(actor: Reviewer, escalation_id: UUID) -> EscalationForm:
    """Take an escalation off hold"""
    holds.end_hold(escalation_id, actor=actor)
    return read_escalation(actor, escalation_id)


@route("POST", "/escalations/{escalation_id}/remediations", REVIEWER, statuses=(201,))
def decide(actor: Reviewer, body: schemas.Decision, escalation_id: UUID) -> RemediationForm:
    """Decide on a remediation

    Claims the escalation if it is unclaimed. Refusals are 409, in this order: `closed`, `claimed`,
    `in_flight`, `stale_revision`, `not_offered`, `unsafe`.
    """
    return show_remediation(decisions.decide(escalation_id, body, actor=actor))


@route("POST", "/escalations/{escalation_id}/close", REVIEWER)
def close_by_hand(actor: Reviewer, body: schemas.ClosingByHand, escalation_id: UUID) -> EscalationForm:
    """Close an escalation by hand

    `attested` means that it was put right outside the agent. `happened` and `did_not_happen` are refused
    with 409 `not_shown` unless the evidence shows that of the failed step.
    """
    closing.close_by_hand(escalation_id, body, actor=actor)
    return read_escalation(actor, escalation_id)


@route("POST", "/escalations/{escalation_id}/notes", REVIEWER)
def add_note(actor: Reviewer, body: schemas.Note, escalation_id: UUID) -> EscalationForm:
    """Add a note to an escalation's timeline"""
    claims.add_note(escalation_id, body, actor=actor)
    return read_escalation(actor, escalation_id)


@route("POST", "/escalations/{escalation_id}/renew", MANAGER)
def renew_authority(actor: Reviewer, body: schemas.Renewal, escalation_id: UUID) -> EscalationForm:
    """Renew the agent's authority"""
    authority.renew_authority(escalation_id, body, actor=actor)
    return read_escalation(actor, escalation_id)


@route("POST", "/escalations/{escalation_id}/erase", MANAGER)
def erase(actor: Reviewer, body: schemas.Erasure, escalation_id: UUID) -> EscalationForm:
    """Erase an escalation's evidence permanently

    Covers every escalation of the transaction. Keys, states and decisions stay. While one is open it is 409
    `not_closed`, unless `even_if_open`; while the agent is carrying out a decision, 409 `in_flight`.
    """
    erase_now(escalation_id, body, actor=actor)
    return read_escalation(actor, escalation_id)


def _show_all(escalations: Sequence[Escalation]) -> list[EscalationForm]:
    return [show_escalation(situation) for situation in load_situations(escalations)]
