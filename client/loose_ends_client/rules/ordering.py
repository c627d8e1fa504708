"""Whether a check or an observation was made after a write."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

from loose_ends_client.rules.records import CLOCK_TOLERANCE, Attempt, Check
from loose_ends_client.rules.vocabulary import AttemptOutcome, CheckResult

SETTLE_MARGIN = timedelta(seconds=5)


def dated(at: datetime, now: datetime) -> dict[str, Any]:
    """The `at` and `stated_at` of a record that arrives now."""
    return {"at": min(at, now), "stated_at": at if at > now else None}


def recency(check: Check) -> tuple[datetime, bool, datetime]:
    """Orders checks by time. One that was dated ahead was made no later than any other of that instant."""
    return check.at, check.stated_at is None, check.stated_at or check.at


def follows(check: Check, other: Attempt | Check) -> bool:
    """Whether whoever made the check could have known of the other record."""
    if check.at < other.at or check.arrival < other.arrival:
        return False
    return (check.at, check.arrival) != (other.at, other.arrival)


def ended_by(attempt: Attempt) -> datetime:
    """When the attempt was surely over. A runner that never said what it did may act until `act_before`."""
    if attempt.gained and attempt.start and attempt.outcome == AttemptOutcome.UNKNOWN:
        return max(attempt.at, attempt.start.act_before)
    # A clock that is ahead dates its checks ahead too, so the wait for them counts from the date it gave.
    return attempt.stated_at or attempt.at


class Writes:
    """Some attempts, reduced to what "made after all of them" needs, so that each test is quick."""

    def __init__(self, attempts: Iterable[Attempt]) -> None:
        attempts = list(attempts)
        self.last = max(attempts, key=ended_by, default=None)
        self._gained = [attempt for attempt in attempts if attempt.gained]
        reported = [attempt for attempt in attempts if not attempt.gained]
        self._newest_reported = max((attempt.at for attempt in reported), default=None)
        self._newest_stated = max((a.stated_at for a in reported if a.stated_at), default=None)
        self._first_arrival = max(map(_first_arrival_after, attempts), default=0)

    def precede(self, at: datetime, arrival: int, stated_at: datetime | None = None) -> bool:
        if arrival < self._first_arrival:
            return False
        if stated_at and self._newest_stated and stated_at < self._newest_stated:
            return False
        if self._newest_reported is not None and at < self._newest_reported:
            return False
        return all(
            arrival == attempt.arrival or at >= (attempt.start or attempt).at - CLOCK_TOLERANCE
            for attempt in self._gained
        )

    def precede_check(self, check: Check) -> bool:
        if check.result == CheckResult.ABSENT and self.last and check.at < ended_by(self.last):
            return False
        return self.precede(check.at, check.arrival, check.stated_at)

    def settled_at(self, settle_seconds: float, lag_seconds: float = 0) -> datetime | None:
        """The earliest time at which finding nothing proves that nothing will land."""
        if self.last is None:
            return None
        return ended_by(self.last) + timedelta(seconds=settle_seconds + lag_seconds) + SETTLE_MARGIN

    def could_be_decided_by(self, check: Check, settle_seconds: float) -> bool:
        if not check.is_authoritative or check.result == CheckResult.INCONCLUSIVE:
            return False
        if check.result == CheckResult.ABSENT:
            settled_at = self.settled_at(settle_seconds, check.lag_seconds)
            if settled_at is not None and check.at < settled_at:
                return False
        return self.precede(check.at, check.arrival, check.stated_at)


def disproves(absence: Check | None, attempt: Attempt, settle_seconds: float) -> bool:
    """Whether a check that found nothing shows that this attempt left nothing.

    Against a success only a person's check does, because the agent's may be looking in the wrong place.
    """
    if absence is None or not Writes([attempt]).could_be_decided_by(absence, settle_seconds):
        return False
    return attempt.outcome != AttemptOutcome.SUCCEEDED or (
        absence.is_by_a_person and follows(absence, attempt)
    )


def _first_arrival_after(attempt: Attempt) -> int:
    # Whatever its date says, a record that was stored before a start cannot know what that start ran.
    if attempt.start:
        return attempt.start.arrival + 1
    return attempt.arrival if attempt.gained else 0
