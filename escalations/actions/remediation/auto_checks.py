"""Asking the agent for a read-only check, without claiming the escalation."""

from contextlib import suppress
from datetime import timedelta
from random import uniform

from escalations.actions.remediation.decisions import require_plan, submit
from escalations.actions.unit_of_work import Work
from escalations.domain.timing.auto_checks import auto_check_due_at
from escalations.models import Escalation, Remediation
from escalations.schemas.escalations import Decision
from loose_ends.core.refusals import Conflict
from loose_ends_client.rules import Kind

_MINUTE = timedelta(minutes=1)


def request_check_if_due(work: Work, escalation: Escalation) -> None:
    """Submit a `verify` if one is due. It replaces no remediation, and is skipped if it would be refused."""
    due_at, queue = auto_check_due_at(escalation), escalation.queue
    if due_at is None or due_at > work.now:
        return
    recent = Remediation.objects.filter(
        decided_by=None, created_at__gt=work.now - _MINUTE, escalation__queue=queue
    )
    if recent.count() >= queue.looks_per_minute:
        # An outage causes hundreds of handoffs at once, and their checks would all hit the failing system.
        escalation.next_look_at = work.now + _MINUTE * uniform(1, 2)
        return
    escalation.next_look_at = work.now + timedelta(seconds=queue.looks_every_seconds)
    # Evidence is shared, so a check would disturb whoever claimed any escalation of the transaction.
    if work.in_flight or any(each.claimed_at for each in work.open_escalations):
        return
    decision = Decision(kind=Kind.VERIFY, revision=escalation.revision)
    with suppress(Conflict):
        submit(work, escalation, decision, require_plan(work.situation(escalation), decision), actor=None)
        escalation.looks += 1
