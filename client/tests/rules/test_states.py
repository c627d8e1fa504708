import pytest

from client.tests.rules.building import STATES, assess, attempt, check, gained, judge, start, step, step_in


@pytest.mark.parametrize("state", STATES)
def test_each_state_can_be_reached(state):
    found = assess(step_in(state))["charge"].state
    assert found == state
    assert found.applied == (state in ("confirmed", "accepted", "differs"))
    assert found.in_doubt == (state in ("submitted", "unresolved"))


@pytest.mark.parametrize(
    ("method", "unmarked", "marked"),
    [
        *(
            (method, True, True)
            for method in ("status_endpoint", "client_reference", "record_read", "manual")
        ),
        ("search", False, True),
        ("self_report", False, False),
    ],
)
def test_which_checks_are_authoritative(method, unmarked, marked):
    for mark, decides in ((None, unmarked), (True, marked), (False, False)):
        found = judge(attempt(), check("present", method=method, authoritative=mark))
        assert found.state == ("confirmed" if decides else "unresolved")


@pytest.mark.parametrize(
    ("results", "state"),
    [
        (("absent", "present"), "confirmed"),
        (("absent", "present", "undone"), "compensated"),
        (("absent", "present", "undone", "differs"), "differs"),
        (("absent", "inconclusive"), "absent"),
    ],
)
@pytest.mark.parametrize("direction", [1, -1])
def test_a_tie_goes_to_the_check_that_allows_least(results, state, direction):
    assert judge(attempt(), *map(check, results[::direction])).state == state


@pytest.mark.parametrize(
    ("settle", "lag", "needed"), [(120, 0, 125), (0, 0, 5), (120, 300, 425), (0.5, 0.25, 5.75)]
)
def test_absence_needs_the_settle_time_the_lag_and_five_seconds(settle, lag, needed):
    for after, state in ((needed, "absent"), (needed - 0.001, "unresolved")):
        assert (
            judge(attempt(), check("absent", after - 600, lag_seconds=lag), settle_seconds=settle).state
            == state
        )


RUN = start(-1000, act_before=-300, arrival=5)
CASES = {
    "the newest check by date decides, not the last to arrive": (
        [attempt(), check("present", -10, arrival=1), check("differs", -20, arrival=2)],
        "confirmed",
    ),
    "a check at the instant of the write counts": ([attempt(), check("present", -600)], "confirmed"),
    "a check before the write does not": ([attempt(), check("present", -600.001)], "submitted"),
    "a refusal is no write": ([attempt(), check("present", -500), attempt("rejected", -5)], "confirmed"),
    "an unsent attempt is no write": ([attempt(), check("absent", -9), attempt("not_sent", -5)], "absent"),
    "only unsent attempts": ([attempt("not_sent")], "prepared"),
    "found without any attempt": ([check("present")], "confirmed"),
    "an early absence leaves a finding standing": (
        [attempt(), check("present", -590), check("absent", -580)],
        "confirmed",
    ),
    "present before the last write, absent after": (
        [check("present", -700), attempt(), check("absent")],
        "differs",
    ),
    "a success outlasts a later timeout": ([attempt("succeeded"), attempt(seconds=-5)], "accepted"),
    "a success outlasts an early absence": ([attempt("succeeded"), check("absent", -590)], "accepted"),
    "a success outlasts a search": ([attempt("succeeded"), check("absent", 0, "search")], "accepted"),
    "a disproved success does not vouch for a retry": (
        [attempt("succeeded"), check("absent", -300), attempt(seconds=-5)],
        "submitted",
    ),
    "a new success after a disproved one": (
        [attempt("succeeded"), check("absent", -300), attempt("succeeded", -5)],
        "accepted",
    ),
    "gained at a handoff: a finding that came with it counts": (
        [gained(), check("present", -5000, arrival=9)],
        "confirmed",
    ),
    "gained at a handoff: one stored earlier does not": (
        [gained(), check("present", arrival=8)],
        "submitted",
    ),
    "gained at a handoff: an old absence that came with it does not": (
        [gained(), check("absent", -700, arrival=9)],
        "submitted",
    ),
    "gained at a handoff: absence counts from its arrival": (
        [gained(), check("absent", -475, arrival=10)],
        "absent",
    ),
    "gained unknown: absence counts from act_before": (
        [gained(start=RUN), check("absent", -175, arrival=10)],
        "absent",
    ),
    "gained unknown: not a moment sooner": (
        [gained(start=RUN), check("absent", -175.001, arrival=10)],
        "unresolved",
    ),
    "gained unknown after act_before: absence counts from its arrival": (
        [gained(seconds=-100, start=RUN), check("absent", 0, arrival=10)],
        "unresolved",
    ),
    "gained success: absence counts from its arrival": (
        [gained("succeeded", start=RUN), check("absent", -475, "manual", arrival=10)],
        "absent",
    ),
    "new to the run: ten seconds before its start": (
        [gained(start=RUN), check("present", -1010, arrival=6)],
        "confirmed",
    ),
    "old news sent during the run": (
        [gained(start=RUN), check("present", -1010.001, arrival=6)],
        "submitted",
    ),
    "stored before the start, whatever its date": (
        [attempt(start=RUN, arrival=6), check("absent", 0, arrival=4)],
        "submitted",
    ),
    "stored after the start": ([attempt(start=RUN, arrival=7), check("absent", 0, arrival=6)], "absent"),
}


@pytest.mark.parametrize(("records", "state"), CASES.values(), ids=CASES)
def test_what_counts_as_after_the_last_write(records, state):
    assert judge(*records).state == state


@pytest.mark.parametrize("undo", STATES)
def test_only_a_confirmed_undo_compensates(undo):
    found = assess(step_in("confirmed"), step_in(undo, "refund", undoes="charge"))
    assert found["charge"].state == ("compensated" if undo == "confirmed" else "confirmed")


@pytest.mark.parametrize("length", [2, 3, 4, 200])
def test_an_undo_that_was_undone_no_longer_counts(length):
    chain = [step_in("confirmed", str(n), undoes=str(n - 1) if n else None) for n in range(length)]
    assert assess(*chain)["0"].state == ("confirmed" if length % 2 else "compensated")


def test_steps_that_undo_each_other_are_never_safe():
    found = assess(step("a", check("present"), undoes="b"), step("b", check("present"), undoes="a"))
    assert [each.verdict.retry for each in found.values()] == ["blocked", "blocked"]
