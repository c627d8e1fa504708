"""Decide when an idempotency key makes a retry safe, and when the key must be replaced."""

from datetime import datetime, timedelta
from enum import Enum, auto
from typing import Any
from uuid import NAMESPACE_URL, uuid5

from loose_ends_client.rules.ordering import ended_by
from loose_ends_client.rules.records import Attempt, Step
from loose_ends_client.rules.vocabulary import AttemptOutcome
from loose_ends_client.shortened import digest

KEY_MARGIN = timedelta(seconds=60)


class KeyFlaw(Enum):
    NO_KEY = auto()
    LIFETIME_UNKNOWN = auto()
    LAPSED = auto()
    LAPSES_TOO_SOON = auto()
    OUTLIVED_BY_RUNNER = auto()
    OTHER_KEY = auto()
    OTHER_INPUT = auto()
    REPLAYS_ERROR = auto()


def default_key(workflow: str, transaction_id: str, step_id: str, agent: str = "") -> str:
    """Derive a step's idempotency key. It is not random, so it still protects if the journal is lost.

    Without `agent` this is the key of version 0.1.0, which transactions begun by that version must keep.
    """
    parts = [workflow, transaction_id, step_id]
    return str(uuid5(NAMESPACE_URL, ascii([agent, *parts] if agent else parts)))


def protects_until(step: Step) -> datetime | None:
    """Return the last time at which a retry would still arrive before the provider forgets the key."""
    if step.idempotency is None or step.idempotency.expires_at is None:
        return None
    return step.idempotency.expires_at - timedelta(seconds=step.settle_seconds) - KEY_MARGIN


def key_flaws(step: Step, now: datetime) -> list[KeyFlaw]:
    """Return every reason why the step's key would not protect a retry. An empty list means it would."""
    key = step.idempotency
    if key is None:
        return [KeyFlaw.NO_KEY]
    flaws = []
    until, writes = protects_until(step), step.writes
    if until is None or key.expires_at is None:
        flaws.append(KeyFlaw.LIFETIME_UNKNOWN)
    elif until <= now:
        flaws.append(KeyFlaw.LAPSED if key.expires_at <= now else KeyFlaw.LAPSES_TOO_SOON)
    elif any(ended_by(attempt) > until for attempt in writes):
        # The retry would arrive in time, but the earlier runner could still write after the key expires.
        flaws.append(KeyFlaw.OUTLIVED_BY_RUNNER)
    if any(attempt.idempotency_key != key.key for attempt in writes):
        flaws.append(KeyFlaw.OTHER_KEY)
    if _any_other_input(writes, step.input):
        flaws.append(KeyFlaw.OTHER_INPUT)
    if key.replays_errors and any(attempt.outcome == AttemptOutcome.ERROR for attempt in writes):
        flaws.append(KeyFlaw.REPLAYS_ERROR)
    return flaws


def key_is_spent(step: Step, next_input: Any) -> bool:
    """Return whether the provider would replay an old error for this key, or refuse this input with it."""
    key = step.idempotency
    if key is None:
        return False
    seen = [a for a in step.attempts if a.idempotency_key == key.key and a.outcome != AttemptOutcome.NOT_SENT]
    failures = (AttemptOutcome.ERROR, AttemptOutcome.REJECTED)
    if key.replays_errors and any(attempt.outcome in failures for attempt in seen):
        return True
    return _any_other_input(seen, next_input)


def may_complete_later(step: Step) -> bool:
    """Return whether the provider may still complete a failed attempt, as Stripe can after a 500.

    No check can rule that out, and a retry needs a new key, so such a step is never retried automatically.
    """
    replays_errors = step.idempotency is not None and step.idempotency.replays_errors
    return replays_errors and any(attempt.outcome == AttemptOutcome.ERROR for attempt in step.attempts)


def _any_other_input(attempts: list[Attempt], wanted: Any) -> bool:
    # Thousands of attempts usually share one input object, which need be compared only once.
    others = {id(attempt.input): attempt.input for attempt in attempts if attempt.input is not wanted}
    return bool(others) and {digest(value) for value in others.values()} != {digest(wanted)}
