"""A person's request to check again, where connections can look instead of the agent or as well as it."""

from datetime import timedelta

from django.conf import settings

from escalations.actions.transitions import move_remediation
from escalations.actions.unit_of_work import Work
from escalations.models import Escalation, Remediation
from escalations.models.choices import EventKind, RemediationState
from escalations.models.remediation import BY_CONNECTION
from loose_ends_client.rules import Kind, StepState
from transactions.agents import is_polling


def ask_connections(work: Work, check: Remediation, *, has_looked: bool) -> None:
    """Have the connections look, for a `verify` that is pending. A batch `has_looked` for all its cases."""
    if not has_looked:
        work.lookups.ask()
    finish_check(work)
    if check.in_flight and not _agent_can_check(check.escalation):
        check.runner, check.started_at = BY_CONNECTION, work.now
        check.result_due_at = check.act_before = work.now + timedelta(seconds=settings.RESULT_TIMEOUT)
        move_remediation(work, check, RemediationState.STARTED)


def finish_check(work: Work, connection: str = "") -> None:
    """End the `verify` that is under way if the connections have looked, and the agent could add nothing."""
    check = work.in_flight
    if not check or check.kind != Kind.VERIFY:
        return
    if any(row.asked_at for row in work.lookups.rows.values()):
        return
    is_pending = check.state == RemediationState.PENDING
    if check.runner != BY_CONNECTION and (not is_pending or _is_for_the_agent(work, check.escalation)):
        return
    if served := work.lookups.served:
        state, summary = RemediationState.SUCCEEDED, "Made the check."
        connection = connection or next(iter(served.values())).name
    else:
        state, summary = RemediationState.FAILED, "Nothing was checked: no connection serves this any more."
        connection = ""
    move_remediation(work, check, state)
    fields = {"remediation": check, "connection": connection, "data": {"outcome": state}}
    work.record(check.escalation, EventKind.RESULT, summary, actor=None, **fields)


def _agent_can_check(escalation: Escalation) -> bool:
    return Kind.VERIFY in escalation.offered and not escalation.agent.retired_at


def _is_for_the_agent(work: Work, escalation: Escalation) -> bool:
    if not _agent_can_check(escalation):
        return False
    looked = work.lookups.rows
    unsettled = {
        step_id
        for step_id, each in work.situation(escalation).assessments.items()
        if each.state.in_doubt
        or (each.state in (StepState.DIFFERS, StepState.ABSENT) and step_id not in looked)
    }
    if escalation.retest or not looked or unsettled - looked.keys():
        return True
    agent = escalation.agent
    return bool(unsettled) and bool(agent.sealed_callback_url or is_polling(agent, work.now))
