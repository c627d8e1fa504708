"""A write that an undo did not cover, or that a decision left out, lets nothing close on a falsehood."""

import pytest

from client.tests.rules.building import assess, attempt, case, check, plan, ran, step
from loose_ends_client import rules
from loose_ends_client.rules import Kind, SetAside, Unapproved

REFUND = step("refund", attempt("succeeded", -300), check("present", -290), undoes="charge")


def test_nothing_is_undone_while_an_earlier_attempt_can_still_land():
    twice = case(step("charge", attempt("timeout", -6), attempt("succeeded", -3), compensation="Refund"))
    assert plan("compensate", twice).obstacles == (
        "“charge” was sent more than once, and one attempt can still show up after the undo. "
        "Wait until 12:01:59 UTC.",
    )
    assert ran(plan("compensate", twice, now=119)) == ["charge:undo"]


def test_attempts_that_share_a_key_are_undone_at_once():
    attempts = attempt("timeout", -6, "k"), attempt("succeeded", -3, "k")
    assert ran(plan("compensate", case(step("charge", *attempts, compensation="Refund")))) == ["charge:undo"]


@pytest.mark.parametrize(
    "again", [attempt("succeeded", -200), attempt("timeout", -200, unapproved=Unapproved.STEP)]
)
def test_an_undo_does_not_cover_a_later_write(again):
    def judged(found):
        charge = step("charge", attempt("succeeded"), again, check(found, method="manual"))
        assessments = assess(charge, REFUND)
        return assessments["charge"].state, rules.compensation(assessments)

    state, reckoning = judged("present")
    assert (state, reckoning.outcome) == ("confirmed", None)
    assert reckoning.gaps[0].startswith("“charge” was run again after its undo.")
    assert judged("undone") == ("compensated", rules.Reckoning(rules.Outcome.COMPENSATED))


@pytest.mark.parametrize(("kind", "how"), [(Kind.SKIP, SetAside.SKIPPED), (Kind.REJECT, SetAside.REJECTED)])
def test_finding_a_step_that_was_left_out_does_not_excuse_running_it(kind, how):
    def judged(found):
        anyway = attempt("succeeded", unapproved=Unapproved.STEP)
        payout = step("payout", anyway, check(found, method="manual"), set_aside=how)
        return rules.closing_test(kind, case(payout), assess(payout))

    assert judged("present").gaps == (
        f"“payout” was {how}, yet it happened. Undo it, or close this by hand.",
    )
    assert judged("undone").outcome == how.value


def test_a_check_that_misses_a_known_record_excuses_no_later_write():
    anyway = attempt("timeout", -300, unapproved=Unapproved.STEP)
    records = attempt("succeeded"), check("present", -400), anyway, check("absent")
    charge = step("charge", *records, set_aside=SetAside.SKIPPED)
    assert rules.closing_test(Kind.SKIP, case(charge), assess(charge)).outcome is None
