"""An export is read against a step's whole history: inferred attempts, earlier keys and edits."""

import pytest
from django.utils import timezone

from escalations.actions.retention.after_restore import put_in_doubt
from escalations.storms.provider_export import known_transactions
from loose_ends_client.rules.records import PROCESS_ENDED
from tests.escalations.storms.exporting import DID_NOT, DIFFERS, HAPPENED, UNKNOWN, press, preview, results
from tests.escalations.storms.storm import charge, charges
from tests.escalations.storms.test_export_rows import balance, deposit, export, order_of, row
from tests.support.world import ago, attempt, check, handoff, step
from transactions.models import Check

AMOUNT = {"amount": {"value": "100.00", "currency": "EUR"}}
ORDER = AMOUNT | {"references": {"order": "1000"}}
UNRELATED = row("2222", "55.00", at="2026-03-02T11:40:00Z")
FROM_TEN = {"complete_from": "2026-03-02T10:00"}


def at(time):
    return f"2026-03-02T{time}:05Z"


def goes_quiet(world, due_in=1800, **fields):
    """Recorded at 11:00, and noticed by 11:30."""
    world.wait(-3600, sweeping=False)
    body = ORDER | {"status": "running", "due_at": ago(-due_in), "steps": [step("charge", system="cards")]}
    world.agent.call("PUT", "/transactions/order", body | fields, 201)
    world.wait(1801)
    world.wait(1799)


def test_a_silent_charge_counts_from_the_first_record(world):
    goes_quiet(world)
    assert results(preview(world, export(UNRELATED), complete_from="2026-03-02T11:20")) == [UNKNOWN]
    assert results(preview(world, export(UNRELATED, row("", at=at("11:00"))), **FROM_TEN)) == [UNKNOWN]
    assert results(preview(world, export(UNRELATED, row("", at=at("10:30"))), **FROM_TEN)) == [DID_NOT]
    assert results(preview(world, export(row("1000", at=at("11:00"))))) == [HAPPENED]
    assert results(preview(world, export(row("1000", at=at("10:30"))))) == [UNKNOWN]


@pytest.mark.parametrize("late", [{"due_in": -60}, {"status": "completed"}])
def test_a_first_record_that_came_after_the_work_dates_nothing(world, late):
    goes_quiet(world, **late)
    page = preview(world, export(UNRELATED), **FROM_TEN)
    assert results(page) == [UNKNOWN]
    assert "did not say when it tried" in page.text(".result")


def test_a_handoff_with_no_attempt_tells_the_reviewer_what_to_do(world):
    world.wait(-600, sweeping=False)
    world.agent.hand_over(handoff(step("charge"), transaction=ORDER))
    world.wait(600)
    page = preview(world, export(UNRELATED), **FROM_TEN)
    assert results(page) == [UNKNOWN]
    assert "Search for it at the provider" in page.text(".result")
    assert "For 1 of these" in page.text("#undated")
    assert results(preview(world, export(row("1000")))) == [HAPPENED]
    older = preview(world, export(row("1000", at=at("09:00"))))
    assert results(older) == [UNKNOWN]
    assert results(press(older, {"None of these references was paid before": "on"})) == [HAPPENED]


def test_a_call_may_have_begun_long_before_it_timed_out(world):
    """The attempt ended at 11:50, and the provider dated the charge when the request arrived."""
    world.agent.hand_over(handoff(step("charge", attempt()), transaction=ORDER))
    assert results(preview(world, export(UNRELATED), complete_from="2026-03-02T11:35")) == [UNKNOWN]
    assert results(preview(world, export(UNRELATED), complete_from="2026-03-02T11:30")) == [DID_NOT]
    assert results(preview(world, export(UNRELATED, row("", at=at("11:38"))), **FROM_TEN)) == [UNKNOWN]
    assert results(preview(world, export(UNRELATED, row("", at=at("11:25"))), **FROM_TEN)) == [DID_NOT]
    page = preview(world, export(row("1000", at=at("11:38"))), **FROM_TEN)
    assert results(page) == [UNKNOWN] and "did not say when its call began" in page.text(".result")


def test_a_run_that_never_reported_counts_from_its_start(world):
    world.wait(-3600, sweeping=False)
    found = world.agent.hand_over(handoff(step("charge", attempt("rejected")), transaction=ORDER))
    world.agent.start(world.reviewer.decide(found, "retry"))
    world.wait(1800)
    world.wait(1800)
    assert results(preview(world, export(UNRELATED), complete_from="2026-03-02T11:10")) == [UNKNOWN]
    assert results(preview(world, export(UNRELATED), complete_from="2026-03-02T10:55")) == [DID_NOT]


@pytest.mark.parametrize(("editable", "other_amount"), [([], DID_NOT), (["amount"], UNKNOWN)])
def test_a_write_that_a_restore_lost_may_be_as_old_as_the_backup(world, editable, other_amount):
    world.wait(-3600, sweeping=False)
    declined = step("charge", attempt("rejected"), input={"amount": 10000}, editable=editable)
    world.agent.hand_over(handoff(declined, transaction=ORDER))
    backup = timezone.now()
    world.wait(1800, sweeping=False)
    put_in_doubt(backup, timezone.now())
    world.wait(1800)
    failed = row("2222", status="failed")
    assert results(preview(world, export(failed), complete_from="2026-03-02T11:20")) == [UNKNOWN]
    assert results(preview(world, export(failed, row("", at=at("11:02"))), **FROM_TEN)) == [UNKNOWN]
    assert results(preview(world, export(failed), **FROM_TEN)) == [DID_NOT]
    assert results(preview(world, export(UNRELATED), **FROM_TEN)) == [other_amount]


@pytest.mark.parametrize(("before", "result"), [(False, UNKNOWN), (True, DID_NOT)])
def test_an_attempt_that_a_crash_cut_off_is_not_dated_by_the_restart(world, before, result):
    reserve = step("reserve", *([attempt("succeeded", 3600)] if before else []), system="stock")
    crashed = step("charge", attempt("unknown", error=PROCESS_ENDED), system="cards")
    world.agent.hand_over(handoff(reserve, crashed, transaction=ORDER, failed_step="charge"))
    assert results(preview(world, export(UNRELATED), complete_from="2026-03-02T11:20")) == [UNKNOWN]
    assert results(preview(world, export(UNRELATED), **FROM_TEN)) == [result]


def test_another_steps_inferred_attempt_could_have_made_an_older_row(world):
    charge(world, 0)
    world.agent.hand_over(handoff(step("deposit", system="cards"), transaction=ORDER))
    page = preview(world, export(row("1000")))
    assert results(page) == [UNKNOWN]
    assert "could belong to another transaction" in page.text(".result")


def test_the_rows_of_every_key_that_a_step_has_had_count(world):
    world.wait(-900, sweeping=False)
    key = {"key": "order-1000", "replays_errors": True}
    tries = attempt("error", 210, idempotency_key="own-7"), attempt("error", 200)
    failed = step("charge", *tries, check("absent"), idempotency=key)
    retry = world.reviewer.decide(world.agent.hand_over(handoff(failed, transaction=AMOUNT)), "retry")
    new_key = world.agent.start(retry)["run"][0]["idempotency_key"]
    world.agent.report(retry, "failed", step("charge", attempt("timeout", 0)))
    world.wait(900)

    def by_key(*rows):
        return preview(world, export(*rows), match_by="Idempotency key", reference="3")

    assert new_key != "order-1000"
    for each in ("order-1000", "own-7", new_key):
        page = by_key(row(each, at=at("11:46")))
        assert (results(page), page.texts(".result tbody th")) == ([HAPPENED], [each])
    assert results(by_key(row("order-1000"), row(new_key))) == [DIFFERS]
    assert results(by_key(row("order-1000", status="pending"), row(new_key, status="failed"))) == [UNKNOWN]
    assert results(by_key(row("order-1000", status="failed"), row(new_key, status="failed"))) == [DID_NOT]


def edited(world, declared, **edit):
    world.wait(-600, sweeping=False)
    declined = step("charge", attempt("rejected", 5), input=declared, editable=list(declared))
    found = world.agent.hand_over(handoff(declined, transaction=ORDER))
    retry = world.reviewer.decide(found, "retry", edits={"charge": edit})
    world.agent.carry_out(retry, "failed", step("charge", attempt("timeout", 0)))
    world.wait(600)


@pytest.mark.parametrize(("old", "new"), [(10000, 3100), (100, 31), ("100.00", "31.00")])
def test_rows_are_compared_with_the_edited_amount(world, old, new):
    edited(world, {"amount": old, "note": "Full"}, amount=new, note="Part")
    page = preview(world, export(row("1000", "31.00")))
    assert results(page) == [HAPPENED]
    assert "31.00 as edited" in page.text(".result")
    assert results(preview(world, export(row("1000", "100.00")))) == [DIFFERS]
    for amount, result in [("31.00", UNKNOWN), ("100.00", UNKNOWN), ("55.00", DID_NOT)]:
        assert results(preview(world, export(row("77", amount)))) == [result]


@pytest.mark.parametrize(
    ("declared", "edit"),
    [
        ({"price": 100, "quantity": 1}, {"quantity": 2}),
        ({"amount": 100, "currency": "EUR"}, {"currency": "USD"}),
        ({"amount": 70}, {"amount": 31}),
        ({"amount": 100, "total": 100}, {"amount": 31}),
        ({"plan": "gold"}, {"plan": "silver"}),
    ],
)
def test_an_edit_that_cannot_be_followed_leaves_the_case_unknown(world, declared, edit):
    edited(world, declared, **edit)
    for each in (row("1000", "100.00"), row("1000", "31.00"), row("77", "55.00")):
        assert results(preview(world, export(each))) == [UNKNOWN]


@pytest.mark.parametrize("system", ["Stripe Checkout", "cards"])
def test_the_deposits_row_is_the_deposits_whatever_its_system_is_called(world, system):
    order_of(world, deposit(system=system), balance(system="stripe"))
    first = row("6001", id="ch_dep")
    assert results(preview(world, export(first))) == [UNKNOWN if system == "cards" else DID_NOT]
    assert results(preview(world, export(first), id="")) == [UNKNOWN]
    assert results(preview(world, export(first, row("6001", id="ch_bal")))) == [HAPPENED]


def test_the_id_of_the_shops_own_order_claims_no_payment(world):
    order_of(world, deposit("6001", system="shop"), balance())
    assert results(preview(world, export(row("6001", id="ch_bal")))) == [HAPPENED]


def test_only_transactions_that_are_near_or_active_are_read(world, monkeypatch):
    def record(order, status):
        body = {"references": {"order": order}, "status": status, "due_at": ago(-3600)}
        world.agent.call("PUT", f"/transactions/{order}", body, 201)

    monkeypatch.setattr(known_transactions, "MOST_NEIGHBOURS", 2)
    record("71", "completed")
    record("72", "running")
    world.agent.do(charge(world, 73, transaction={"references": {"order": "73"}}), "withdraw")
    record("74", "completed")
    charge(world, 0)
    page = preview(world, export(*map(row, ("71", "72", "73", "74"))), match_by="Reference “order”")
    assert page.texts("#strays [data-label=Reference]") == ["71"]


def test_a_duplicate_is_recorded_as_one(world):
    charges(world, 2)
    page = preview(world, export(row("1000"), row("1000"), row("1001", "99.00")))
    press(page, status=302, record="yes")
    recorded = Check.objects.order_by("step").values_list("result", "duplicate")
    assert list(recorded) == [("differs", True), ("differs", False)]
