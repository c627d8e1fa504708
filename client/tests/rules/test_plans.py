from decimal import Decimal

import pytest

from client.tests.rules.building import STATES, at, attempt, case, check, key, plan, ran, step, step_in
from loose_ends_client import rules

DONE, SAFE = ("confirmed", "accepted"), ("prepared", "rejected", "absent")
GOING_ON = ("retry", "confirm", "approve", "skip")


@pytest.mark.parametrize("state", STATES)
def test_what_each_kind_needs_of_the_failed_step(state):
    order = case(step_in(state), step("ship"))
    both = ["charge", "ship"] if state in SAFE else None
    rest = ["ship"] if state in DONE else None
    assert {kind: ran(plan(kind, order)) for kind in (*GOING_ON, "verify", "reject", "abort")} == {
        "retry": both,
        "confirm": rest,
        "approve": both or rest,
        "skip": ["ship"],
        "verify": [],
        "reject": [],
        "abort": [],
    }


@pytest.mark.parametrize("kind", GOING_ON)
@pytest.mark.parametrize("state", STATES)
def test_going_on_needs_every_other_live_step_done_or_safe(kind, state):
    found = plan(kind, case(step_in("confirmed" if kind == "confirm" else "absent"), step_in(state, "ship")))
    assert found.allowed == (state in DONE + SAFE)
    assert found.allowed or "“ship” stands in the way" in found.obstacles[0]
    assert ("ship" in (ran(found) or [])) == (state in SAFE)


@pytest.mark.parametrize("kind", GOING_ON)
def test_going_on_needs_authority_and_no_undo_or_abort(kind):
    charge = step_in("confirmed" if kind == "confirm" else "absent")
    assert plan(kind, case(charge, step("refund", undoes="charge")), authority=1).allowed
    tried = step("refund", attempt("not_sent"), undoes="charge")
    obstacles = plan(kind, case(charge, tried, aborted=True), authority=0).obstacles
    assert [sum(word in each for each in obstacles) for word in ("renew", "Undoing", "stop")] == [1, 1, 1]


def test_which_steps_are_live():
    order = case(
        step("named", paused=True),
        step("listed", paused=True),
        step("anothers", paused=True),
        step("undo", undoes="named"),
        *(step_in("submitted", how, set_aside=how) for how in rules.SetAside),
        step("plain"),
        paused=["listed"],
    )
    assert ran(plan("approve", order)) == ["named", "listed", "plain"]


@pytest.mark.parametrize("fields", [{"undoes": "other"}, {"set_aside": rules.SetAside.SKIPPED}])
def test_a_step_that_is_not_live_cannot_be_retried(fields):
    assert not plan("retry", case(step("charge", **fields), step("other"))).allowed


def test_what_each_kind_sets_aside():
    order = case(step("charge"), step("mail", paused=True), step("other", paused=True), paused=["mail"])
    assert plan("skip", order).set_aside == {"charge": "skipped"}
    assert plan("reject", order).set_aside == {"mail": "rejected"}
    assert plan("approve", order, {"mail": False}).set_aside == {"mail": "dropped"}
    assert plan("abort", order).set_aside == {}


def test_a_disputed_action_may_be_dropped_but_not_run():
    order = case(step("pay", paused=True), paused=["pay"], disputed=frozenset({"pay"}))
    assert "two different actions" in plan("approve", order).obstacles[0]
    assert ran(plan("approve", order, {"pay": False})) == []


def test_a_plan_lapses_with_its_first_verdict_or_the_authority():
    order = case(step_in("absent"), step("ship", attempt(key="k"), idempotency=key(1000)))
    assert plan("retry", order).until == at(820)
    assert plan("confirm", case(step_in("confirmed")), authority=7).until == at(7)
    assert plan("abort", order, authority=7).until is None


FORTY = {"amount": 40}


@pytest.mark.parametrize(
    ("outcome", "checked", "replays", "edit", "new_key"),
    [
        ("timeout", True, True, None, False),
        ("error", True, False, None, False),
        ("error", True, True, None, True),
        ("rejected", False, True, None, True),
        ("rejected", False, False, None, False),
        ("timeout", False, True, None, False),
        ("timeout", True, False, 30, True),
        ("timeout", True, False, 40, False),
        ("rejected", False, False, 30, True),
        ("not_sent", False, True, 30, False),
    ],
)
def test_a_key_is_replaced_only_when_it_would_replay_an_error_or_refuse_the_input(
    outcome, checked, replays, edit, new_key
):
    records = [attempt(outcome, key="k", input=FORTY), *[check("absent")] * checked]
    charge = step("charge", *records, input=FORTY, editable=("amount",), idempotency=key(86400, replays))
    (planned,) = plan("retry", case(charge), edit and {"charge": {"amount": edit}}).run
    assert planned.needs_new_key == new_key


def test_a_key_that_is_the_only_protection_is_never_replaced():
    records = attempt(key="k"), attempt("rejected", key="k")
    (planned,) = plan("retry", case(step("charge", *records, idempotency=key(replays_errors=True)))).run
    assert (planned.verdict.reason, planned.needs_new_key) == ("key_protects", False)


def test_compensating_undoes_last_first_and_says_what_stays_done():
    order = case(
        step_in("confirmed", compensation="Refund", system="psp", settle_seconds=30, idempotency=key()),
        step_in("accepted", "mail"),
        step_in("differs", "stock", compensation="Release"),
        step_in("absent", "ship", compensation="Recall"),
        step_in("compensated", "hold", compensation="Free"),
    )
    found = plan("compensate", order, authority=-1)
    assert ran(found) == ["stock:undo", "charge:undo"]
    assert [each.id for each in found.stays_done] == ["mail"]
    undo = found.run[1].step
    assert (undo.undoes, undo.system, undo.settle_seconds, found.run[1].added) == ("charge", "psp", 30, True)
    assert undo.idempotency == rules.Idempotency("k:undo")


@pytest.mark.parametrize("state", STATES)
def test_a_declared_undo_runs_only_while_it_is_safe(state):
    order = case(step_in("confirmed"), step_in(state, "refund", undoes="charge"))
    assert ran(plan("compensate", order)) == (["refund"] if state in SAFE else None)


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (step("ship", attempt(key="k"), idempotency=key()), "whether “ship” happened"),
        (step_in("submitted", "ship", set_aside=rules.SetAside.SKIPPED), "whether “ship” happened"),
        (
            step("refund", attempt(seconds=-9000), check("absent", -4000), undoes="charge"),
            "stands in the way",
        ),
        (step_in("accepted", "refund", undoes="charge"), "able to undo"),
    ],
)
def test_what_stops_a_compensation(other, words):
    (obstacle,) = plan("compensate", case(step_in("confirmed", compensation="Refund"), other)).obstacles
    assert words in obstacle


def test_an_added_undo_never_takes_another_steps_id():
    order = case(step_in("confirmed", compensation="Refund"), step("charge:undo"))
    assert ran(plan("compensate", order)) == ["charge:undo:undo"]


@pytest.mark.parametrize(
    ("old", "new", "raises"),
    [
        (40, 41, True),
        (40, Decimal("40.0"), False),
        (40, 39, False),
        (2**53, 2**53 + 1, True),
        (-40, -900, True),
        (40, -900, True),
        ("40", "900", True),
        ("40", "9,000", True),
        ("40", "5", False),
        ("40,00", "9000,00", True),
        ("€40.00", "€900.00", True),
        ("40,00", "40,00", False),
        ("Sorry about order 12", "Very sorry about order 13", False),
        (False, True, False),
        ({"lines": [{"n": 1}]}, {"lines": [{"n": 2}]}, True),
        ([5], [5, 1], True),
        ([5, 1], [5], False),
    ],
)
def test_what_counts_as_raising_a_number(old, new, raises):
    assert rules.raises_a_number({"field": old}, {"field": new}) == raises
