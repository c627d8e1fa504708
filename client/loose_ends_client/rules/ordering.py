"""Whether a check or an observation was made after a write."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from loose_ends_client.rules.records import CLOCK_TOLERANCE, Attempt, Check
from loose_ends_client.rules.vocabulary import AttemptOutcome, CheckResult

SETTLE_MARGIN = timedelta(seconds=5)


def ended_by(attempt: Attempt) -> datetime:
    """When the attempt was surely over. A runner that never said what it did may act until `act_before`."""
    if attempt.gained and attempt.start and attempt.outcome == AttemptOutcome.UNKNOWN:
        return max(attempt.at, attempt.start.act_before)
    return attempt.at


class Writes:
    """Some attempts, reduced to what "made after all of them" needs, so that each test is quick."""

    def __init__(self, attempts: Iterable[Attempt]) -> None:
        attempts = list(attempts)
        self.last = max(attempts, key=ended_by, default=None)
        self._gained = [attempt for attempt in attempts if attempt.gained]
        self._newest_reported = max((a.at for a in attempts if not a.gained), default=None)
        self._first_arrival = max(map(_first_arrival_after, attempts), default=0)

    def precede(self, at: datetime, arrival: int) -> bool:
        if arrival < self._first_arrival:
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
        return self.precede(check.at, check.arrival)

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
        return self.precede(check.at, check.arrival)


def _first_arrival_after(attempt: Attempt) -> int:
    # Whatever its date says, a record that was stored before a start cannot know what that start ran.
    if attempt.start:
        return attempt.start.arrival + 1
    return attempt.arrival if attempt.gained else 0
