import pytest

from client.tests.rules.building import at, attempt, check, gained, start, step
from loose_ends_client import rules

RUN = start(-100, act_before=800, arrival=5)
RESULT = 9


def gains(outcome, *records):
    found = rules.gained_attempts(
        rules.ResultOutcome(outcome), [step("charge", *records), step("ship")], RUN, RESULT
    )
    return found.get("charge"), found.get("ship")


@pytest.mark.parametrize(
    ("seconds", "arrival", "new"), [(-110, 6, True), (-110.001, 6, False), (0, 5, False), (0, 4, False)]
)
def test_what_is_new_to_a_run(seconds, arrival, new):
    assert rules.is_new_to(RUN, at(seconds), arrival) == new


@pytest.mark.parametrize(
    ("outcome", "reported", "expected"),
    [
        ("succeeded", None, ("succeeded", "succeeded")),
        ("succeeded", "succeeded", (None, "succeeded")),
        ("succeeded", "timeout", (None, "succeeded")),
        ("failed", None, ("unknown", "unknown")),
        ("failed", "not_sent", (None, None)),
        ("failed", "timeout", (None, None)),
        ("unknown", None, ("unknown", "unknown")),
        ("unknown", "rejected", ("unknown", "unknown")),
        ("unknown", "succeeded", (None, "unknown")),
    ],
)
def test_what_the_steps_of_a_run_gain(outcome, reported, expected):
    assert gains(outcome, *([attempt(reported, 0, arrival=RESULT)] if reported else [])) == expected


@pytest.mark.parametrize("outcome", rules.ResultOutcome)
def test_an_old_attempt_sent_again_says_nothing_of_the_run(outcome):
    assert gains(outcome, attempt("succeeded", -600, arrival=RESULT)) == gains(outcome)


@pytest.mark.parametrize("failure", ["rejected", "not_sent", "timeout"])
def test_a_failure_posted_earlier_is_not_the_last_word_of_a_run_that_succeeded(failure):
    earlier = attempt(failure, -50, arrival=6)
    assert gains("succeeded", earlier)[0] == "unknown"
    assert gains("succeeded", earlier, check("present", -40, arrival=7))[0] is None
    assert gains("failed", earlier)[0] is None


@pytest.mark.parametrize("outcome", rules.ResultOutcome)
def test_what_a_silent_earlier_runner_may_have_done_says_nothing_of_the_run(outcome):
    silent = gained(seconds=-200, arrival=3, start=start(-300, act_before=-60, arrival=2))
    assert gains(outcome, silent, attempt("succeeded", -70, arrival=6)) == gains(outcome)
    assert gains(outcome, silent, attempt("succeeded", -70, arrival=RESULT))[0] is None
    assert gains(outcome, silent, attempt("succeeded", -49, arrival=6))[0] is None
