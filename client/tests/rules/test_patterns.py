import pytest

from client.tests.rules.building import assess, attempt, case, check, expectation, gained, step, step_in
from loose_ends_client import rules

SENT = step("mail", attempt("succeeded", -300), irreversible=True)


def patterns(*steps, finished=False, **fields):
    return list(rules.find_patterns(case(*steps, **fields), assess(*steps), finished=finished))


@pytest.mark.parametrize(
    ("steps", "found"),
    [
        ([step_in("submitted"), SENT], True),
        ([step("charge", attempt(), check("present", -299)), SENT], True),
        ([step("charge", attempt(), check("present", -400, "self_report")), SENT], True),
        ([SENT, step("charge", commit_point=True)], True),
        ([step("charge", attempt(), check("present", -300)), SENT], False),
        ([step_in("accepted"), SENT], False),
        ([SENT, step("charge")], False),
        ([step_in("submitted"), step_in("accepted", "mail")], False),
        ([step_in("submitted"), step_in("rejected", "mail", irreversible=True)], False),
        ([step("charge", set_aside=rules.SetAside.SKIPPED), SENT], False),
    ],
)
def test_premature_commitment(steps, found):
    assert patterns(*steps) == ["premature_commitment"] * found


@pytest.mark.parametrize(
    ("records", "found"),
    [
        ([attempt("succeeded"), attempt("succeeded", -5)], True),
        ([attempt("succeeded", key="a"), attempt("succeeded", -5, key="b")], True),
        ([attempt("succeeded"), check("absent", -590), attempt("succeeded", -5)], True),
        ([attempt("succeeded", key="a"), attempt("succeeded", -5, key="a")], False),
        ([attempt("succeeded"), check("absent", -300), attempt("succeeded", -5)], False),
        ([attempt(), attempt("succeeded", -5)], False),
        ([gained("succeeded"), attempt("succeeded", -601)], False),
    ],
)
def test_duplicate_commitment(records, found):
    assert patterns(step("charge", *records)) == ["duplicate_commitment"] * found


@pytest.mark.parametrize(
    ("state", "observations", "found"),
    [
        ("differs", [], True),
        ("confirmed", [(0, "unpaid")], True),
        ("confirmed", [(0, "paid")], False),
        ("confirmed", [(-700, "unpaid")], False),
        ("confirmed", [], False),
        ("absent", [(0, "unpaid")], False),
    ],
)
def test_split_truth(state, observations, found):
    assert (
        patterns(step_in(state), expectations=(expectation("paid", *observations),))
        == ["split_truth"] * found
    )


@pytest.mark.parametrize(
    ("ship", "finished", "found"),
    [
        (step("ship"), True, True),
        (step_in("submitted", "ship"), True, True),
        (step("ship"), False, False),
        (step_in("accepted", "ship"), True, False),
        (step_in("compensated", "ship"), True, False),
        (step("ship", undoes="charge"), True, False),
        (step("ship", set_aside=rules.SetAside.DROPPED), True, False),
    ],
)
def test_silent_incompletion(ship, finished, found):
    assert patterns(step_in("confirmed"), ship, finished=finished) == ["silent_incompletion"] * found
