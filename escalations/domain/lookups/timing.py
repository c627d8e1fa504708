"""When a connection looks for a step again."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from loose_ends_client.rules import Assessment, AttemptOutcome, StepState
from transactions.evidence import StepEvidence

# While a case is open, the most looks since the step was last sent.
MOST_LOOKS = 30
FIRST_GAP, LONGEST_GAP = timedelta(seconds=30), timedelta(hours=4)
# A retry does not start on a look that is older than this.
FRESH_FOR = timedelta(seconds=60)
_WHILE_FAILING = timedelta(seconds=10)
_DOUBTFUL = (AttemptOutcome.TIMEOUT, AttemptOutcome.ERROR, AttemptOutcome.UNKNOWN)


def was_sent(step: StepEvidence) -> bool:
    return any(attempt.outcome != AttemptOutcome.NOT_SENT for attempt in step.attempts)


def was_ever_in_doubt(step: StepEvidence) -> bool:
    return any(attempt.outcome in _DOUBTFUL for attempt in step.attempts)


@dataclass(frozen=True)
class LastLook:
    """`number` counts the looks since the step was last sent. `is_to_repeat` means after a short wait."""

    number: int
    began_at: datetime
    could_tell: bool
    is_to_repeat: bool


@dataclass(frozen=True)
class Need:
    """What a step's looks are for.

    absent_from: when finding nothing starts to count.
    may_land_late: a write whose outcome was never learnt could still add a record.
    watch_until: the end of the watch, or None while a case is open.
    """

    assessment: Assessment
    absent_from: datetime | None
    absent_lasts: timedelta
    may_land_late: bool
    watch_until: datetime | None


def next_look_at(need: Need, last: LastLook, now: datetime) -> datetime | None:
    state, is_open = need.assessment.state, need.watch_until is None
    is_over = last.number >= MOST_LOOKS if need.watch_until is None else last.began_at >= need.watch_until
    gap = min(FIRST_GAP * 2 ** min(last.number - 1, 20), LONGEST_GAP)
    if last.is_to_repeat and not (is_over and not is_open):
        return now + _WHILE_FAILING
    is_sure = state == StepState.CONFIRMED and not need.may_land_late
    if need.absent_from and last.began_at < need.absent_from and not is_sure:
        # An earlier look could find the write. That is worth a request only if the wait is long.
        early = now + max(gap, 4 * FIRST_GAP)
        return early if early + FIRST_GAP < need.absent_from else need.absent_from
    is_unsettled = state.in_doubt or (is_open and state == StepState.DIFFERS)
    if is_over or not (need.may_land_late or is_unsettled or not (last.could_tell or is_sure)):
        return None
    if is_open and state == StepState.ABSENT:
        # Renew the absence before it lapses.
        gap = min(gap, max(need.absent_lasts * 0.8, FIRST_GAP))
    return min(now + gap, need.watch_until or now + gap)
