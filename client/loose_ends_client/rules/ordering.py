"""Decide whether a check or an observation was made after a write."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

from loose_ends_client.rules.records import CLOCK_TOLERANCE, Attempt, Check
from loose_ends_client.rules.vocabulary import AttemptOutcome, CheckResult

SETTLE_MARGIN = timedelta(seconds=5)


def dated(at: datetime, now: datetime) -> dict[str, Any]:
    """Return `at` and `stated_at` for a record that arrives now. A future `at` is clamped to now."""
    return {"at": min(at, now), "stated_at": at if at > now else None}


def recency(check: Check) -> tuple[datetime, bool, datetime]:
    """Return a sort key for checks by time. A future-dated check sorts before others of that instant."""
    return check.at, check.stated_at is None, check.stated_at or check.at


def follows(check: Check, other: Attempt | Check) -> bool:
    """Return whether the check came after the other record, so that its author could have known of it."""
    if check.at < other.at or check.arrival < other.arrival:
        return False
    return (check.at, check.arrival) != (other.at, other.arrival)


def ended_by(attempt: Attempt) -> datetime:
    """Return when the attempt was surely over. A runner that never reported may act until `act_before`."""
    if (
        attempt.gained
        and attempt.start
        and attempt.outcome == AttemptOutcome.UNKNOWN
        and not attempt.stated_at
    ):
        return max(attempt.at, attempt.start.act_before)
    # A fast clock dates its checks ahead too, so count the wait for them from the time that it stated.
    return attempt.stated_at or attempt.at


class Writes:
    """A summary of some attempts, for testing quickly whether a record was made after all of them."""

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
        """Return the earliest time at which finding nothing proves that these writes had no effect."""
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
    """Return whether a check that found nothing proves that this attempt had no effect.

    Only a person's check disproves a success, because the agent's may be reading the wrong place.
    """
    if absence is None or not Writes([attempt]).could_be_decided_by(absence, settle_seconds):
        return False
    return attempt.outcome != AttemptOutcome.SUCCEEDED or (
        absence.is_by_a_person and follows(absence, attempt)
    )


def _first_arrival_after(attempt: Attempt) -> int:
    # Whatever its timestamp, a record that was stored before a start cannot reflect what that start ran.
    if attempt.start:
        return attempt.start.arrival + 1
    return attempt.arrival if attempt.gained else 0
