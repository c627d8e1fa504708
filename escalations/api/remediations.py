"""The routes under /remediations."""

from uuid import UUID

from django.utils import timezone
from typing_extensions import TypedDict

from escalations.actions.remediation import cannot_start, decisions, results
from escalations.actions.remediation.start import Instruction
from escalations.actions.remediation.start import start as start_remediation
from escalations.api.decorators import route
from escalations.http.paging import Limit, page
from escalations.http.permissions import AGENT, AGENT_OR_VIEWER, REVIEWER
from escalations.http.serializers import RemediationForm, show_remediation
from escalations.models.choices import RemediationState
from escalations.schemas import escalations
from escalations.selectors.access import Actor, get_remediation, remediations_to_show
from reviewers.models import Reviewer
from transactions.agents import note_poll
from transactions.models import Agent


class RemediationPage(TypedDict):
    items: list[RemediationForm]
    next: str | None


class Noted(TypedDict):
    is_recorded: bool


@route("GET", "/remediations", AGENT)
def poll(actor: Agent, cursor: str = "", limit: Limit = 100) -> RemediationPage:
    """List the agent's pending remediations

    For agents with no callback address. Reading one gives no right to act: call `start`.
    """
    now = timezone.now()
    note_poll(actor, now)
    rows = remediations_to_show().filter(agent=actor, state=RemediationState.PENDING, expires_at__gt=now)
    items, next_cursor = page(rows, cursor, limit, lambda pending: list(map(show_remediation, pending)))
    return {"items": items, "next": next_cursor}


@route("GET", "/remediations/{remediation_id}", AGENT_OR_VIEWER)
def read_remediation(actor: Actor, remediation_id: UUID) -> RemediationForm:
    """Read a remediation"""
    return show_remediation(get_remediation(remediation_id, actor=actor))


@route("POST", "/remediations/{remediation_id}/approve", REVIEWER)
def approve(actor: Reviewer, remediation_id: UUID) -> RemediationForm:
    """Approve another person's proposal"""
    return show_remediation(decisions.approve(remediation_id, actor=actor))


@route("POST", "/remediations/{remediation_id}/cancel", REVIEWER)
def cancel(actor: Reviewer, body: escalations.Remark, remediation_id: UUID) -> RemediationForm:
    """Cancel a remediation before it starts"""
    return show_remediation(decisions.cancel(remediation_id, body, actor=actor))


@route("POST", "/remediations/{remediation_id}/start", AGENT)
def start(actor: Agent, body: escalations.Starting, remediation_id: UUID) -> Instruction:
    """Start a remediation, and get the steps to run

    It succeeds for one runner, which may repeat the call. On any 409 (`already_started`, `not_pending`,
    `unsafe`), run nothing. After `in_progress`, a connection must look first, and it stays pending.
    """
    return start_remediation(remediation_id, body, actor=actor)


@route("POST", "/remediations/{remediation_id}/cannot-start", AGENT)
def report_cannot_start(actor: Agent, body: escalations.CannotStart, remediation_id: UUID) -> Noted:
    """Say that this process cannot carry a remediation out

    It stays pending, for any process that can. Once it has waited 10 seconds, the timeline says so, once.
    """
    return {"is_recorded": cannot_start.report_cannot_start(remediation_id, body, actor=actor)}


@route("POST", "/remediations/{remediation_id}/result", AGENT)
def report_result(actor: Agent, body: escalations.Result, remediation_id: UUID) -> RemediationForm:
    """Report a remediation's result

    The first one fixes the outcome; a later one only adds its evidence. Before a start it is 409
    `not_started`.
    """
    return show_remediation(results.report_result(remediation_id, body, actor=actor))
