"""What the guard does on its own, before any person is involved."""

import asyncio
import inspect
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loose_ends_client import Budget, Check, Found, LooseEnds, NotSent, Rejected, UsageError, exact_json
from loose_ends_client.testing import Interruption, fake_loose_ends, interrupt_everywhere
from tests.client.shop import STEPS, Shop

pytestmark = pytest.mark.usefixtures("fake")
DAY = 86400


def stop_of(fake):
    [handoff] = fake.handoffs
    return handoff["reason"], handoff["failed_step"]


def test_a_transaction_runs_once_however_often_it_is_called(client, fake, shop):
    checkout = shop.checkout(client)
    outcomes = [checkout(1), checkout(order=1, cents=124000)]
    assert [outcome.status for outcome in outcomes] == ["completed"] * 2
    assert outcomes[1].results["charge"] == {"id": "charge-1"}
    assert (shop.effects, fake.handoffs) == (STEPS, [])
    assert list(inspect.signature(checkout).parameters) == ["order", "cents"]
    with pytest.raises(UsageError, match="another value of cents"):
        checkout(1, 9000)


def test_a_lost_answer_is_settled_by_the_check_whose_record_later_steps_get(client, shop):
    shop.fail("charge", TimeoutError(), applied=True)
    assert shop.checkout(client)(1)
    assert shop.effects == STEPS
    assert shop.call_to("email").results["charge"] == {"id": "charge-1"}


@pytest.mark.parametrize(("options", "waits"), [({}, True), ({"key_seconds": DAY}, False)])
def test_a_retry_waits_for_proof_unless_a_key_protects_it(client, shop, options, waits):
    shop.fail("charge", TimeoutError())
    began = client.now()
    assert shop.checkout(client, charge=options)(1)
    assert shop.effects == STEPS
    assert (client.now() - began >= timedelta(seconds=125)) == waits
    assert len({call.idempotency_key for call in shop.calls if call.step == "charge"}) == 1


def test_a_write_that_lands_late_is_not_repeated(client, shop):
    lands_at = client.now() + timedelta(seconds=100)
    shop.fail("charge", TimeoutError(), applied=True)
    assert shop.checkout(client, charge={"check": lambda _: client.now() > lands_at})(1)
    assert shop.effects == STEPS


def test_a_key_that_would_replay_an_error_is_replaced_once_absence_is_proven(client, shop):
    shop.fail("charge", Rejected(retry_after=1))
    assert shop.checkout(client, charge={"key_seconds": DAY, "replays_errors": True})(1)
    assert len({call.idempotency_key for call in shop.calls if call.step == "charge"}) == 2


@pytest.mark.parametrize(
    "check",
    [None, Check(lambda _: None, method="search"), lambda _: 1 / 0, Check(lambda _: None, lag_seconds=600)],
    ids=["none", "search", "broken", "lagging"],
)
def test_without_proof_it_hands_over_and_does_not_retry(client, fake, shop, check):
    shop.fail("charge", TimeoutError("no answer"))
    checkout = shop.checkout(client, charge={"check": check})
    assert [checkout(1).status, checkout(1).status] == ["escalated"] * 2
    assert not checkout(1)
    assert [call.step for call in shop.calls] == ["reserve", "charge"]
    assert stop_of(fake) == ("unknown_outcome", "charge")
    assert [action["destination"] for action in fake.handoffs[0]["paused_actions"]] == ["buyer@example.com"]


def test_retry_after_is_honoured(client, shop):
    shop.fail("charge", Rejected(retry_after=40))
    began = client.now()
    assert shop.checkout(client)(1)
    assert client.now() - began >= timedelta(seconds=40)


@pytest.mark.parametrize(("errors", "tries"), [([NotSent()] * 9, 3), ([Rejected(retry_after=3600)], 1)])
def test_the_budget_bounds_tries_and_time(client, fake, shop, errors, tries):
    shop.fail("reserve", *errors)
    assert shop.checkout(client)(1).status == "escalated"
    assert (len(shop.calls), stop_of(fake)) == (tries, ("retries_exhausted", "reserve"))


def test_a_success_that_the_check_denies_is_never_retried(client, fake, shop):
    assert shop.checkout(client, reserve={"check": lambda _: None})(1).status == "escalated"
    assert (shop.effects, stop_of(fake)) == (["reserve"], ("reconciliation_failed", "reserve"))


def test_the_commit_is_held_until_the_reservation_is_confirmed(client, fake, shop):
    shop.blind.add("reserve")
    assert shop.checkout(client)(1).status == "escalated"
    assert shop.effects == ["reserve"]
    assert "“charge” is held" in fake.handoffs[0]["summary"]


def test_a_precondition_is_tested_again_at_the_commit_point(client, shop):
    outcome = shop.checkout(client, lambda tx: tx.require("The price stands", lambda: not shop.effects))(1)
    assert (outcome.status, shop.effects) == ("compensated", ["reserve", "release"])
    assert "The price stands" in outcome.account


@pytest.mark.parametrize(("test", "status"), [(lambda: False, "compensated"), (lambda: 1 / 0, "escalated")])
def test_nothing_runs_unless_the_preconditions_hold(client, shop, test, status):
    assert shop.checkout(client, lambda tx: tx.require("In stock", test))(1).status == status
    assert shop.calls == []


def test_the_authority_is_tested_again_at_the_commit_point(client, fake, shop):
    def adjust(tx):
        tx.authority("policy 7", expires_at=client.now() + timedelta(seconds=60))
        tx.require("Slow to test", lambda: not (shop.effects and fake.advance(61)))

    outcome = shop.checkout(client, adjust)(1)
    assert (shop.effects, outcome.escalation.data["verdict"]["reason"]) == (["reserve"], "authority_expired")


def test_a_definite_failure_is_compensated_last_step_first(client, shop):
    shop.fail("email", Rejected("No such address"))
    shop.fail("refund", TimeoutError(), applied=True)
    assert shop.checkout(client, charge={"commit_point": False})(1).status == "compensated"
    assert shop.effects == ["reserve", "charge", "refund", "release"]
    assert shop.call_to("charge:undo").reference == "charge-1"


@pytest.mark.parametrize(
    ("failing", "options", "compensates"),
    [("email", {}, True), ("charge", {"undo": None}, True), ("charge", {}, False)],
    ids=["past the commit point", "no undo", "turned off"],
)
def test_some_definite_failures_are_for_a_person(client, fake, shop, failing, options, compensates):
    shop.fail(failing, Rejected())
    shop.checkout(client, lambda tx: setattr(tx, "compensates", compensates), reserve=options)(1)
    assert (stop_of(fake), shop.effects) == (("rejected", failing), STEPS[: STEPS.index(failing)])


def test_an_undo_without_a_check_is_judged_by_its_steps_check_and_not_repeated(client, fake, shop):
    def release(call):
        shop.effects.append("release")
        raise TimeoutError

    shop.fail("charge", Rejected(), Rejected())
    assert shop.checkout(client, reserve={"undo": release})(1).status == "escalated"
    assert (shop.effects, stop_of(fake)) == (["reserve", "release"], ("compensation_failed", "reserve:undo"))

    shop.effects.clear()
    gone = {"undo": release, "check": lambda _: "release" not in shop.effects}
    assert shop.checkout(client, reserve=gone)(2).status == "compensated"


def test_an_unmet_expectation_is_handed_over(client, fake, shop):
    shop.checkout(client, lambda tx: tx.expect("billing", "active", lambda: "pending", step="charge"))(1)
    assert stop_of(fake) == ("reconciliation_failed", "charge")
    assert fake.handoffs[0]["transaction"]["expectations"][1]["observed"] == "pending"


def test_a_handoff_is_exact_small_enough_and_free_of_secrets():
    client, secret, seen = LooseEnds(secret_fields=["tax_id"]), "hunter" + "2Zq", []
    loop = {"text": "x" * 3_000_000, "when": object()}
    loop["self"] = loop

    def fail(call):
        seen.append(call.input)
        raise OSError(f"postgres://app:{secret}@db.test refused \x00\ud83d")

    @client.transaction("{order}")
    def pay(tx, order, rate):
        tx.state_snapshot = {"headers": {"Authorization": secret}, "score": float("nan")}
        tx.step("read", lambda _: loop)
        tx.step("pay", fail, input={"password": secret, "tax_id": secret, "rate": rate, "id": 2**53 + 1})

    with fake_loose_ends(client) as fake:
        outcome = pay("1", Decimal("0.10"))
    text = exact_json.dumps(fake.handoffs[0])
    assert secret not in text + outcome.account
    assert '"rate": 0.10, "id": 9007199254740993' in text
    assert len(text) < 2 * 1024 * 1024
    assert json.loads(text)["state_snapshot"]["score"] == "NaN"
    assert (seen[0]["password"], seen[0]["rate"]) == (secret, Decimal("0.10"))


def test_nothing_proceeds_during_an_outage_and_the_handoff_follows(client, fake, shop):
    checkout = shop.checkout(client, charge={"needs_approval": True})
    with fake.outage():
        assert [checkout(1).escalation.state, checkout(1).status] == ["unsent", "escalated"]
    assert (shop.effects, fake.handoffs) == (["reserve"], [])
    client.recover()
    assert stop_of(fake) == ("approval_required", "charge")


def test_concurrent_callers_share_one_run(client, shop):
    checkout = shop.checkout(client)
    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(checkout, [1] * 6))
    assert shop.effects == STEPS


def test_async_steps_run_on_their_callers_loop_or_on_one_shared_loop(client, fake):
    loops = []

    async def write(call):
        loops.append(asyncio.get_running_loop())
        await asyncio.sleep(call.input)

    @client.transaction("{order}")
    async def pay(tx, order, seconds=0):
        tx.step("async", write, input=seconds, timeout=0.05 if seconds else 60)
        tx.step("sync", lambda _: threading.current_thread().name)

    async def main():
        return await pay.run_async("a"), pay("blocking"), asyncio.get_running_loop()

    awaited, blocking, loop = asyncio.run(main())
    assert awaited and blocking and pay("b")
    assert loops[0] is loop and loops[1] is loops[2] is not loop
    assert awaited.results["sync"] != threading.current_thread().name
    assert pay("slow", 60).status == "escalated"
    assert fake.handoffs[0]["transaction"]["steps"][0]["attempts"][0]["outcome"] == "timeout"


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        (lambda tx: tx.step("charge", print), "declared twice"),
        (lambda tx: tx.step("x", "already called"), "without calling it"),
        (lambda tx: tx.step("x", print, input={"at": object()}), "cannot be written to the journal"),
        (lambda tx: tx.step("x", print, editable=["cents"]), "no such field"),
        (lambda tx: tx.step("x", print, commit_point=True), "already commits"),
        (lambda tx: tx.step("x", print, key_seconds=timedelta(1)), "number of seconds"),
        (lambda tx: tx.step("x", print, check=Check(print, method="manual")), "one of"),
        (lambda tx: tx.expect("x", 1, print, step="nope"), "Declare that step first"),
        (lambda tx: tx.authority("me", expires_at="tomorrow"), "time zone"),
        (lambda tx: setattr(tx, "amount", 12), "value and a currency"),
        (lambda tx: setattr(tx, "severity", "urgent"), "low, normal"),
    ],
)
def test_a_mistaken_declaration_is_refused_before_any_write(client, shop, declare, words):
    with pytest.raises(UsageError, match=words):
        shop.checkout(client, declare)(1)
    assert shop.calls == []


def test_interrupting_finds_a_lying_check_and_a_missing_one(client, shop):
    def search(**options):
        checkout = shop.checkout(client, **options)
        return interrupt_everywhere(
            client, lambda: checkout(1), reset=shop.effects.clear, effects=lambda: shop.effects
        )

    assert search() == []
    assert search(email={"check": None}) == [
        Interruption("before email", "escalated", (), ("email",)),
        Interruption("after email", "escalated", (), ()),
    ]
    by_the_answers_id = {"check": lambda call: call.reference and shop.find("email")}
    assert search(email=by_the_answers_id) == [Interruption("after email", "completed", ("email",), ())]


faults = st.sampled_from(
    [(TimeoutError(), True), (TimeoutError(), False), (NotSent(), False), (Rejected(), False)]
)
writes = st.sampled_from([*STEPS, "release", "refund"])


@given(st.dictionaries(writes, st.lists(faults, max_size=3)), st.sets(writes, max_size=2), st.booleans())
def test_whatever_fails_no_effect_is_made_twice_and_the_status_is_true(faults, blind, commit_point):
    client, shop = LooseEnds(), Shop()
    shop.faults.update({name: list(errors) for name, errors in faults.items()})
    shop.blind = blind
    with fake_loose_ends(client) as fake:
        budget = Budget(seconds=30)
        options = {name: {"settle_seconds": 1} for name in STEPS}
        options["charge"]["commit_point"] = commit_point
        status = shop.checkout(client, lambda tx: setattr(tx, "budget", budget), **options)(1).status
    assert len(set(shop.effects)) == len(shop.effects)
    assert len(fake.handoffs) == (status == "escalated")
    if status == "completed":
        assert shop.effects == STEPS
    if status == "compensated":
        assert shop.effects in ([], ["reserve", "release"], ["reserve", "charge", "refund", "release"])


def test_a_checks_word_for_what_it_found_is_validated():
    with pytest.raises(UsageError, match="present, absent"):
        Found("missing")
