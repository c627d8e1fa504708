"""Records a transaction's intent and progress, which an agent can report before anything goes wrong."""

from dataclasses import dataclass

from escalations.actions.intake.evidence import close_settled, raise_revision, record_refused, salvage, store
from escalations.actions.intake.open_by_server import follow_routing
from escalations.actions.intake.overdue_agents import is_resumed, track_progress
from escalations.actions.intake.raised_amounts import salvage_amount
from escalations.actions.intake.reopening import last_closed
from escalations.actions.unit_of_work import Work, working_on_transaction
from escalations.models.choices import EventKind, Origin
from escalations.schemas.escalations import approvals_needed
from escalations.schemas.findings import Recording
from loose_ends.core.refusals import Invalid
from loose_ends_client.exact_json import dumps
from transactions import merging
from transactions.evidence import Evidence
from transactions.models import Agent, Status

_UNWATCHED = "due_at is missing, so Loose Ends cannot tell if the agent goes quiet."


@dataclass(frozen=True)
class Recorded:
    evidence: Evidence
    created: bool
    warnings: list[str]


def record_transaction(external_id: str, posted: Recording, *, actor: Agent) -> Recorded:
    """Store the progress, in a fixed number of queries however many steps, attempts and checks it has."""
    if posted.id not in ("", external_id):
        raise Invalid("id", "This differs from the id in the URL. Leave it out, or make the two the same.")
    try:
        with working_on_transaction(external_id, actor=actor) as work:
            warnings = _record(work, posted, actor)
    except merging.EvidenceConflict as conflict:
        with working_on_transaction(external_id, actor=actor) as work:
            salvage(work, posted.steps, actor=actor)
            salvage_amount(work, posted.amount, actor=actor)
            if affected := work.open_escalations or list(filter(None, [last_closed(work)])):
                record_refused(work, affected, posted.content(), conflict, actor=actor)
            else:
                track_progress(work)
        raise
    return Recorded(work.evidence, work.is_new, warnings)


def _record(work: Work, posted: Recording, actor: Agent) -> list[str]:
    transaction = work.transaction
    escalation = None if work.is_new else next(reversed(work.open_escalations), None) or last_closed(work)
    moves_date = posted.due_at not in (None, transaction.due_at)
    before = transaction.due_at, transaction.if_silent
    # These two do not count as evidence, or an agent that keeps moving its due time would cancel decisions.
    transaction.due_at = posted.due_at or transaction.due_at
    if not transaction.erased_at:
        transaction.if_silent = transaction.if_silent | posted.if_silent()

    arrival, amounts = merging.Arrival(work.evidence, work.now), transaction.amounts
    merging.merge_details(arrival, posted)
    merging.merge_steps(arrival, posted.steps)
    if posted.steps and arrival.stores_anything and not (escalation or transaction.uses_permits):
        transaction.has_all_steps = True
    actions = posted.paused_actions
    if escalation is None:
        merging.merge_paused(arrival, [action.as_step() for action in actions], approvals_needed(actions))
    else:
        # Pausing a step now would take it out of the plans of the escalations that do not list it.
        merging.merge_approvals(arrival, approvals_needed(actions))
    merging.merge_expectations(arrival, posted.expectations)
    if not arrival.stores_anything and before != (transaction.due_at, transaction.if_silent):
        transaction.save(update_fields=["due_at", "if_silent"])

    if escalation is None:
        arrival.save(size=len(dumps(posted.content())))
        track_progress(work)
        is_unwatched = transaction.status == Status.RUNNING and transaction.due_at is None
        return arrival.warnings + [_UNWATCHED] * is_unwatched
    store(work, arrival, escalation, posted, actor=actor)
    if transaction.amounts != amounts:
        follow_routing(work, work.open_escalations)
    if moves_date and transaction.status == Status.RUNNING:
        _record_agent_is_back(work, actor)
    if arrival.is_new_evidence:
        close_settled(work, aware=None)
    if is_resumed(work):
        track_progress(work)
    return arrival.warnings


def _record_agent_is_back(work: Work, actor: Agent) -> None:
    """Record that an overdue agent is back, and cancel waiting decisions: it may run the same step itself."""
    if silences := [each for each in work.open_escalations if each.origin == Origin.SILENCE]:
        summary = "Is at work on the transaction again, and moved its due time."
        for escalation in silences:
            work.record(escalation, EventKind.EVIDENCE_ADDED, summary, actor=actor)
        raise_revision(work, work.open_escalations)
