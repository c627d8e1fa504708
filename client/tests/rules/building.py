"""Records for tables of cases. Times are in seconds from noon, which is now unless a case says otherwise."""

from datetime import UTC, datetime, timedelta

from loose_ends_client import rules

NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)


def at(seconds):
    return None if seconds is None else NOON + timedelta(seconds=seconds)


def start(seconds=-1000, act_before=-100, arrival=5):
    return rules.Start(arrival, at(seconds), at(act_before))


def attempt(outcome="timeout", seconds=-600, key=None, **fields):
    return rules.Attempt(at(seconds), rules.AttemptOutcome(outcome), key, **fields)


def gained(outcome="unknown", seconds=-600, arrival=9, **fields):
    return attempt(outcome, seconds, gained=True, arrival=arrival, **fields)


def check(result, seconds=0, method="status_endpoint", **fields):
    return rules.Check(at(seconds), rules.CheckMethod(method), rules.CheckResult(result), **fields)


def key(expires=86400, replays_errors=False):
    return rules.Idempotency("k", at(expires), replays_errors)


def step(id="charge", *records, **fields):
    attempts = tuple(record for record in records if isinstance(record, rules.Attempt))
    checks = tuple(record for record in records if isinstance(record, rules.Check))
    return rules.Step(id, attempts=attempts, checks=checks, **fields)


_EVIDENCE = {
    "prepared": [],
    "rejected": [attempt("rejected")],
    "submitted": [attempt()],
    "unresolved": [attempt(), check("inconclusive")],
    "accepted": [attempt("succeeded")],
    "confirmed": [attempt(), check("present")],
    "absent": [attempt(), check("absent")],
    "differs": [attempt(), check("differs")],
    "compensated": [attempt(), check("undone")],
}
STATES = list(_EVIDENCE)


def step_in(state, id="charge", **fields):
    return step(id, *_EVIDENCE[state], **fields)


def expectation(expected, *observations, step="charge"):
    """Each observation is `(seconds, value)` or `(seconds, value, arrival)`."""
    seen = tuple(rules.Observation(at(seconds), *rest) for seconds, *rest in observations)
    return rules.Expectation("total", expected, step=step, observations=seen)


def conditions(now=0, authority=None, **fields):
    return rules.Conditions(at(now), at(authority), **fields)


def assess(*steps, **when):
    return rules.assess(steps, conditions(**when))


def judge(*records, now=0, authority=None, **fields):
    return assess(step("charge", *records, **fields), now=now, authority=authority)["charge"]


def case(*steps, failed=None, paused=(), **fields):
    return rules.Case(steps, failed or steps[0].id, frozenset(paused), **fields)


def plan(kind, case, edits=None, **when):
    return rules.plan(rules.Kind(kind), case, conditions(**when), edits)


def ran(plan):
    return [planned.step.id for planned in plan.run] if plan.allowed else None
