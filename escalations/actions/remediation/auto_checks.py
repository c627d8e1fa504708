"""Asking the agent for a read-only check, without claiming the escalation."""

from contextlib import suppress
from datetime import timedelta
from random import uniform

from escalations.actions.remediation.decisions import require_plan, submit
from escalations.actions.unit_of_work import Work, require_open
from escalations.domain.timing.auto_checks import auto_check_due_at
from escalations.models import Escalation, Remediation
from escalations.schemas.escalations import Decision
from loose_ends.core.refusals import Conflict
from loose_ends_client.rules import Kind
from reviewers.models import Reviewer

_MINUTE = timedelta(minutes=1)


def request_check(
    work: Work, escalation: Escalation, *, actor: Reviewer | None, reason: str = ""
) -> Remediation:
    """Submit a `verify` that leaves any claim or hold as it is, and replaces no other remediation.

    The caller has authorised `actor` through `working_on`. With no actor, Loose Ends itself is asking. Raises
    Conflict before changing anything: `closed`, `in_flight`, `not_offered` or, with no actor,
    `second_person`.
    """
    require_open(escalation)
    if earlier := work.in_flight:
        detail = f"A {earlier.kind} is already under way on this transaction."
        raise Conflict("in_flight", detail, remediation_id=str(earlier.pk))
    decision = Decision(kind=Kind.VERIFY, revision=escalation.revision, reason=reason)
    return submit(work, escalation, decision, require_plan(work.situation(escalation), decision), actor=actor)


def request_check_if_due(work: Work, escalation: Escalation) -> None:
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
    # Evidence is shared, so a check would also disturb whoever claimed another of the transaction's
    # escalations.
    if not any(each.claimed_at for each in work.open_escalations):
        with suppress(Conflict):
            request_check(work, escalation, actor=None)
            escalation.looks += 1
