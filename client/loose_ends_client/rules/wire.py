"""Build the rules' records from trusted JSON in the API's format. The server has a stricter parser."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from loose_ends_client.rules.records import (
    DEFAULT_SETTLE_SECONDS,
    Attempt,
    Check,
    Expectation,
    Idempotency,
    Observation,
    Step,
)
from loose_ends_client.rules.vocabulary import AttemptOutcome, CheckMethod, CheckResult


def read_step(step: Mapping[str, Any]) -> Step:
    """Build a Step. An attempt with no key or input of its own is assumed to have used the step's."""
    key = step.get("idempotency") or {}
    expires_at = _time(key["expires_at"]) if key.get("expires_at") else None
    settle_seconds = step.get("settle_seconds")
    return Step(
        id=step["id"],
        name=step.get("name") or "",
        system=step.get("system") or "",
        input=step.get("input"),
        editable=tuple(step.get("editable") or ()),
        compensation=step.get("compensation") or "",
        undoes=step.get("undoes"),
        irreversible=bool(step.get("irreversible")),
        commit_point=bool(step.get("commit_point")),
        settle_seconds=DEFAULT_SETTLE_SECONDS if settle_seconds is None else float(settle_seconds),
        idempotency=Idempotency(key["key"], expires_at, bool(key.get("replays_errors")))
        if key.get("key")
        else None,
        attempts=tuple(
            Attempt(
                at=_time(attempt["at"]),
                outcome=AttemptOutcome(attempt["outcome"]),
                idempotency_key=attempt.get("idempotency_key") or key.get("key"),
                input=step.get("input") if attempt.get("input") is None else attempt["input"],
                reference=reference_of(attempt.get("response")),
            )
            for attempt in step.get("attempts") or ()
        ),
        checks=tuple(
            Check(
                at=_time(check["at"]),
                method=CheckMethod(check["method"]),
                result=CheckResult(check["result"]),
                authoritative=check.get("authoritative"),
                lag_seconds=float(check.get("lag_seconds") or 0),
                reference=check.get("reference"),
                duplicate=bool(check.get("duplicate")),
            )
            for check in step.get("checks") or ()
        ),
    )


def read_expectation(expectation: Mapping[str, Any], now: datetime) -> Expectation:
    observed = expectation.get("observed")
    at = _time(expectation.get("observed_at") or now)
    return Expectation(
        id=expectation["id"],
        expected=expectation.get("expected"),
        description=expectation.get("description") or "",
        step=expectation.get("step"),
        observations=() if observed is None else (Observation(at, observed),),
    )


def reference_of(response: Any) -> str | None:
    identifier = response.get("id") if isinstance(response, Mapping) else None
    return str(identifier) if isinstance(identifier, str | int) else None


def _time(value: str | datetime) -> datetime:
    return value if isinstance(value, datetime) else datetime.fromisoformat(value)
