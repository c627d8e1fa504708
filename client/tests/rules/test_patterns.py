import pytest

from client.tests.rules.building import (
    assess,
    attempt,
    case,
    check,
    expectation,
    gained,
    key,
    start,
    step,
    step_in,
)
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
        ([step("charge", attempt("succeeded"), check("absent")), SENT], True),
        ([step("charge", attempt("succeeded"), check("absent", -590)), SENT], False),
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
        ([attempt("succeeded"), check("absent", -300), attempt("succeeded", -5)], True),
        ([attempt("succeeded"), check("absent", -300, "manual"), attempt("succeeded", -5)], False),
        ([attempt(), attempt("succeeded", -5)], False),
        ([gained("succeeded"), attempt("succeeded", -601)], False),
        ([gained("succeeded", start=start()), attempt("succeeded", -2000)], True),
        ([attempt(), check("present", -300), attempt("succeeded", -5)], True),
        ([attempt(key="a"), check("present", -300), attempt("succeeded", -5, key="a")], False),
        ([attempt(), check("present", -300, "search"), attempt("succeeded", -5)], False),
        ([check("present", -6), attempt("succeeded", -5)], False),
        ([attempt(), check("present", -9, reference="a"), check("present", reference="b")], True),
        ([attempt(), check("present", -9, reference="a"), check("present", reference=" A")], False),
        ([attempt(), check("present", -9, reference="a"), check("present")], False),
        (
            [attempt(), check("present", -9, "record_read", reference="a"), check("present", reference="b")],
            False,
        ),
        ([attempt(), *(check("present", 0, "search", reference=each) for each in "ab")], False),
        ([attempt("succeeded"), check("undone", -300), attempt("succeeded", -5)], False),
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


@pytest.mark.parametrize(("expires", "found"), [(-300, True), (0, False)])
def test_one_key_stops_protecting_when_it_expires(expires, found):
    twice = [attempt("succeeded", key="k"), attempt("succeeded", -5, key="k")]
    assert patterns(step("charge", *twice, idempotency=key(expires))) == ["duplicate_commitment"] * found


def refund(id="refund", *records, **fields):
    return step(id, attempt("succeeded", -300), *records, undoes="charge", **fields)


@pytest.mark.parametrize(
    ("steps", "found"),
    [
        # A write after an undo is one effect, on a step that the records call undone.
        (
            [step("charge", attempt("succeeded"), attempt("succeeded", -5)), refund("r", check("present"))],
            ["split_truth"],
        ),
        (
            [step("charge", attempt("succeeded"), attempt("succeeded", -400)), refund()],
            ["duplicate_commitment"],
        ),
        ([step_in("accepted"), refund("r", check("present"))], []),
        ([step_in("accepted"), refund(), refund("again")], ["duplicate_commitment"]),
        ([step_in("accepted"), refund(input=1), refund("rest", input=2)], []),
        ([step_in("accepted"), refund(idempotency=key()), refund("again", idempotency=key())], []),
        ([step("charge", attempt(), check("present", -400), check("absent")), refund()], []),
        ([step("charge", attempt(), check("present", -400), check("absent"))], ["split_truth"]),
    ],
)
def test_undos(steps, found):
    assert patterns(*steps) == found


def test_what_is_being_undone_is_not_expected_to_be_as_intended():
    assert patterns(step_in("accepted"), refund(), expectations=(expectation("paid", (0, "unpaid")),)) == []


def test_another_escalations_paused_action_is_not_missing():
    assert patterns(step_in("confirmed"), step("refund", paused=True), finished=True) == []
