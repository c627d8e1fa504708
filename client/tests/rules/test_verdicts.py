import json
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from client.tests.rules.building import (
    STATES,
    assess,
    at,
    attempt,
    check,
    gained,
    judge,
    key,
    start,
    step,
    step_in,
)
from loose_ends_client import rules

TABLE = json.loads(Path(__file__).with_name("verdicts.json").read_text())


@pytest.mark.parametrize("case", TABLE["cases"], ids=lambda case: case["name"])
def test_the_table_of_verdicts(case):
    expires_at = case.get("authority", {}).get("expires_at")
    now = datetime.fromisoformat(TABLE["now"])
    conditions = rules.Conditions(now, expires_at and datetime.fromisoformat(expires_at))
    found = rules.assess([rules.read_step(case["step"])], conditions)["charge"]
    assert (found.state, found.verdict.retry, found.verdict.reason) == (
        case["state"],
        case["retry"],
        case["reason"],
    )


@pytest.mark.parametrize("state", STATES)
def test_an_expired_authority_blocks_whatever_is_not_blocked_already(state):
    own = {"confirmed": "already_applied", "accepted": "already_applied"}
    own |= {"differs": "differs", "compensated": "compensated"}
    verdict = assess(step_in(state), authority=0)["charge"].verdict
    assert (verdict.retry, verdict.reason, verdict.until) == (
        "blocked",
        own.get(state, "authority_expired"),
        None,
    )


def test_an_undo_needs_no_authority():
    verdict = judge(undoes="other", authority=-5).verdict
    assert (verdict.reason, verdict.until) == ("never_applied", None)


KEYED = attempt(key="k")


@pytest.mark.parametrize(
    ("records", "fields", "until", "then"),
    [
        ([], {"authority": 30}, 30, "authority_expired"),
        ([attempt(), check("absent", -100)], {}, 3500, "not_established"),
        ([attempt(), check("absent", -100)], {"authority": 50}, 50, "authority_expired"),
        ([KEYED, check("absent", -100)], {"idempotency": key()}, 3500, "key_protects"),
        ([KEYED], {"idempotency": key(1000)}, 820, "not_established"),
        ([KEYED], {"idempotency": key(1000), "settle_seconds": 0}, 940, "not_established"),
    ],
)
def test_a_safe_verdict_lapses_exactly_when_it_says(records, fields, until, then):
    verdict = judge(*records, **fields).verdict
    assert verdict.until == at(until)
    assert judge(*records, now=until - 0.001, **fields).verdict.reason == verdict.reason
    assert judge(*records, now=until, **fields).verdict.reason == then


def test_a_queue_sets_how_long_an_absence_lasts():
    assert assess(step_in("absent"), absent_lasts=timedelta(seconds=90))["charge"].verdict.until == at(90)


@pytest.mark.parametrize(
    ("records", "fields", "protects"),
    [
        ([attempt("error", key="k")], {"idempotency": key()}, True),
        ([KEYED], {"idempotency": key(replays_errors=True)}, True),
        ([KEYED, attempt("rejected", key="other")], {"idempotency": key()}, True),
        ([KEYED, attempt()], {"idempotency": key()}, False),
        (
            [attempt(key="k", input={"a": 1.0, "b": 2})],
            {"idempotency": key(), "input": {"b": 2, "a": 1}},
            True,
        ),
        ([attempt(key="k", input={"a": True})], {"idempotency": key(), "input": {"a": 1}}, False),
        ([KEYED], {"idempotency": key(), "input": {"a": 1}}, False),
        ([gained(key="k", start=start(act_before=820))], {"idempotency": key(1000)}, True),
        ([gained(key="k", start=start(act_before=821))], {"idempotency": key(1000)}, False),
    ],
)
def test_when_a_key_protects(records, fields, protects):
    assert judge(*records, **fields).verdict.reason == ("key_protects" if protects else "not_established")


@pytest.mark.parametrize(
    ("records", "fields", "words"),
    [
        ([attempt()], {}, ["11:50:00 UTC timed out", "no duplicate protection"]),
        ([attempt(seconds=-10)], {}, ["show up until 12:01:55"]),
        ([attempt(seconds=-90000)], {}, ["on 1 Mar"]),
        ([gained()], {}, ["did not report"]),
        ([attempt(), check("absent", -590, lag_seconds=600)], {}, ["too early", "show up until 12:02:05"]),
        ([attempt(), check("absent", -700)], {}, ["before the last attempt"]),
        (
            [
                attempt(),
                check("inconclusive"),
                check("absent", 0, "search"),
                check("absent", 0, "self_report"),
            ],
            {},
            ["could not tell", "searches can miss", "not proof"],
        ),
        ([attempt(), check("present", authoritative=False)], {}, ["not reliable"]),
        ([attempt(seconds=-9000), check("absent", -4000)], {}, ["over 1 h ago"]),
        ([gained(start=start(act_before=60)), check("absent", arrival=10)], {}, ["still have been acting"]),
        ([KEYED], {"idempotency": key(None)}, ["how long"]),
        ([KEYED], {"idempotency": key(100)}, ["could run out"]),
        ([gained(key="k", start=start(act_before=900))], {"idempotency": key(1000)}, ["earlier try"]),
        (
            [attempt("error", input=1)],
            {"idempotency": key(-1, replays_errors=True)},
            ["has run out", "sent without", "other details", "the same error"],
        ),
    ],
)
def test_an_explanation_names_each_obstacle_and_the_way_forward(records, fields, words):
    explanation = judge(*records, **fields).verdict.explanation
    assert [each for each in [*words, "check again", "record what you find"] if each not in explanation] == []


@pytest.mark.parametrize(
    ("state", "when", "words"),
    [
        ("confirmed", {}, "A retry would do it twice"),
        ("accepted", {}, "no check has confirmed it"),
        ("differs", {}, "check again, or undo it"),
        ("compensated", {}, "found it undone"),
        ("rejected", {}, "Fix the cause first"),
        ("absent", {}, "holds until 13:00:00 UTC"),
        ("absent", {"zone": ZoneInfo("Asia/Tokyo")}, "holds until 22:00:00 JST"),
        (
            "submitted",
            {"authority": -60},
            "A manager can renew it. Whether it happened is also still unknown",
        ),
    ],
)
def test_the_other_verdicts_say_why(state, when, words):
    assert words in assess(step_in(state), **when)["charge"].verdict.explanation


def test_an_explanation_stays_short_however_much_evidence_there_is():
    checks = [check("inconclusive", -n / 10) for n in range(5000)]
    assert len(assess(step("charge", attempt(), *checks))["charge"].verdict.explanation) < 400
