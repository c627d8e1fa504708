"""Working out when Loose Ends should automatically ask the agent for another check."""

from datetime import datetime

from escalations.domain.situation import Situation
from escalations.models import Escalation
from escalations.models.choices import State
from loose_ends_client.rules import CLOCK_TOLERANCE, Kind, StepState


def check_useful_from(situation: Situation) -> datetime | None:
    """Return the earliest time at which a check could settle something, or None if nothing needs one."""
    times = [situation.escalation.created_at] if situation.escalation.retest else []
    for each in situation.assessments.values():
        lag = max((check.lag_seconds for check in each.step.checks if check.is_authoritative), default=0)
        if each.state.in_doubt and (settled_at := each.settled_at(lag)):
            # An earlier check that found nothing would prove nothing, and the agent's clock may be slow.
            times.append(settled_at + CLOCK_TOLERANCE)
        elif each.state == StepState.ABSENT and (check := each.finding.deciding_check):
            times.append(check.at + situation.conditions.absent_lasts)
    return min(times, default=None)


def auto_check_due_at(escalation: Escalation) -> datetime | None:
    """Return when the next automatic check is due, or None if there should be none.

    A claimed escalation gets none, because new evidence would make the reviewer's page stale.
    """
    queue = escalation.queue
    if (
        escalation.look_from is None
        or escalation.looks >= queue.looks_per_escalation
        or escalation.claimed_at
        or escalation.state != State.OPEN
        or Kind.VERIFY not in escalation.offered
        or Kind.VERIFY in queue.second_approval_kinds
    ):
        return None
    return max(escalation.look_from, escalation.next_look_at or escalation.look_from)
