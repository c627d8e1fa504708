from decimal import Decimal

import pytest

from client.tests.rules.building import (
    STATES,
    assess,
    attempt,
    case,
    expectation,
    gained,
    start,
    step,
    step_in,
)
from loose_ends_client import rules

DONE = ("confirmed", "accepted")


def reconcile(*steps, expects=None):
    return rules.reconcile(case(*steps, expectations=(expects,) if expects else ()), assess(*steps))


@pytest.mark.parametrize("state", STATES)
def test_reconciling_needs_every_live_step_done(state):
    steps = step_in("confirmed"), step_in(state, "ship")
    bare, observed = reconcile(*steps), reconcile(*steps, expects=expectation(1, (0, 1)))
    assert (bare.outcome, observed.outcome) == (("reported", "verified") if state in DONE else (None, None))
    assert ["“ship”" in gap for gap in bare.gaps] == [True] * (state not in DONE)


def test_an_attempted_undo_stops_reconciling():
    found = reconcile(step_in("confirmed"), step_in("rejected", "refund", undoes="charge"))
    assert found.gaps == ("An undo was attempted.",)


@pytest.mark.parametrize(
    ("expected", "observed", "matches"),
    [
        (40, Decimal("40.00"), True),
        ({"a": 1, "b": [2]}, {"b": [2.0], "a": 1}, True),
        (40, "40", False),
        (1, True, False),
        (0, False, False),
        ([1, 2], [2, 1], False),
        ("paid", "Paid", False),
        (2**53, 2**53 + 1, False),
        ({"a": 1}, {"a": 1, "b": 2}, False),
        ({"card": "ends [redacted]"}, {"card": "ends [redacted]"}, False),
    ],
)
def test_matching_is_json_equality(expected, observed, matches):
    found = reconcile(step_in("confirmed"), expects=expectation(expected, (0, observed)))
    assert found.outcome == ("verified" if matches else None)


@pytest.mark.parametrize(
    ("observations", "about", "gap"),
    [
        ([], "charge", "has not been checked."),
        ([(-600, 1)], "charge", None),
        ([(-600.001, 1)], "charge", "since the last change."),
        ([(-5, 1, 1), (-9, 2, 2)], "charge", None),
        ([(-5, 2, 1), (-9, 1, 2)], "charge", "is not as expected."),
        ([(-200, 1)], None, "since the last change."),
        ([(-200, 1)], "no such step", "since the last change."),
        ([(-100, 1)], None, None),
    ],
)
def test_the_newest_observation_must_follow_the_write(observations, about, gap):
    steps = step_in("confirmed"), step("ship", attempt("succeeded", -100))
    found = reconcile(*steps, expects=expectation(1, *observations, step=about))
    assert [each.endswith(gap) for each in found.gaps] == ([True] if gap else [])


@pytest.mark.parametrize(
    ("seconds", "arrival", "fresh"),
    [(-1001, 4, False), (-1001, 6, True), (-1011, 6, False), (-1011, 9, True)],
)
def test_an_observation_must_be_new_to_a_run_that_gained_its_attempt(seconds, arrival, fresh):
    charge = step("charge", gained("succeeded", start=start(-1000, arrival=5), arrival=9))
    found = reconcile(charge, expects=expectation(1, (seconds, 1, arrival)))
    assert found.outcome == ("verified" if fresh else None)


def test_an_expectation_of_a_step_that_is_not_live_verifies_nothing():
    steps = step_in("confirmed"), step("ship", set_aside=rules.SetAside.DROPPED)
    assert reconcile(*steps, expects=expectation(1, (0, 2), step="ship")).outcome == "reported"


@pytest.mark.parametrize("undo", STATES)
@pytest.mark.parametrize("mailed", [False, True])
def test_the_outcome_of_a_compensation(undo, mailed):
    mail = step_in("accepted" if mailed else "prepared", "mail")
    found = rules.compensation(assess(step_in("confirmed"), mail, step_in(undo, "refund", undoes="charge")))
    outcomes = {
        "confirmed": "partly_compensated" if mailed else "compensated",
        "accepted": "compensation_reported",
    }
    assert (found.outcome, len(found.gaps)) == (outcomes.get(undo), undo not in DONE)


@pytest.mark.parametrize(("first", "outcome"), [("rejected", "compensated"), ("submitted", None)])
def test_a_second_undo_makes_up_only_for_a_first_that_did_nothing(first, outcome):
    undos = step_in(first, "refund", undoes="charge"), step_in("confirmed", "again", undoes="charge")
    assert rules.compensation(assess(step_in("confirmed"), *undos)).outcome == outcome


def test_a_step_that_turns_up_late_keeps_a_compensation_open():
    steps = step_in("compensated"), step_in("confirmed", "stock", compensation="Release")
    assert rules.compensation(assess(*steps)).gaps == ("“stock” has not been undone.",)


@pytest.mark.parametrize("outcome", rules.Outcome)
def test_doubt_makes_every_closing_unknown_but_an_attested_one(outcome):
    assert rules.closing_outcome(outcome, assess(step_in("absent"))) == outcome
    doubtful = assess(step_in("unresolved", set_aside=rules.SetAside.SKIPPED))
    assert rules.closing_outcome(outcome, doubtful) == ("attested" if outcome == "attested" else "unknown")


@pytest.mark.parametrize("state", STATES)
def test_committed_follows_the_commit_point_or_else_the_last_step(state):
    expected = (
        "yes" if state in DONE else "unknown" if state in ("submitted", "unresolved", "differs") else "no"
    )
    assert rules.committed(assess(step_in(state, commit_point=True), step("mail"))) == expected
    unmarked = assess(step_in("confirmed", "hold"), step_in(state), step("free", undoes="hold"))
    assert rules.committed(unmarked) == expected
