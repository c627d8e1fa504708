"""Every kind of decision, on the real server and on the fake, which must agree."""

from datetime import UTC, date, datetime, timedelta
from uuid import uuid4

import pytest

from loose_ends_client import Budget, LooseEnds, Refused, Rejected, UsageError
from tests.client.shop import STEPS


class Desk:
    """An agent's checkout and the person who decides on it."""

    def __init__(self, client, person, shop, order):
        self.client, self.person, self.shop, self.order, self.key = (
            client,
            person,
            shop,
            order,
            f"order-{order}",
        )

    def hand_over(self, adjust=lambda tx: None, **options):
        def impatient(tx):
            tx.budget = Budget(tries=1, seconds=0)
            adjust(tx)

        self.checkout = self.shop.checkout(self.client, impatient, **options)
        outcome = self.checkout(self.order)
        assert (outcome.status, outcome.escalation.state) == ("escalated", "open")
        assert not outcome.escalation.data.get("warnings")
        return outcome.escalation

    def lose_the_charge(self, *, applied, **options):
        self.shop.fail("charge", TimeoutError("no answer"), applied=applied)
        self.shop.blind.add("charge")
        return self.hand_over(charge=options)

    def decide(self, kind, **more):
        self.person.decide(kind, key=self.key, **more)
        self.client.poll()
        escalation = self.client.escalation(self.key)
        assert not escalation.data.get("warnings")
        return escalation


@pytest.fixture(params=["fake", "server"])
def desk(request, shop, order):
    names = ["client", "fake"] if request.param == "fake" else ["live_client", "reviewer"]
    return Desk(*map(request.getfixturevalue, names), shop, order)


def states(escalation):
    return {step["id"]: step["state"] for step in escalation.data["transaction"]["steps"]}


def test_verify_then_confirm(desk, shop):
    desk.lose_the_charge(applied=True)
    with pytest.raises(Refused, match="unsafe"):
        desk.decide("retry")
    shop.blind.clear()
    assert states(desk.decide("verify")) == {
        "reserve": "confirmed",
        "charge": "confirmed",
        "email": "prepared",
    }
    assert shop.effects == ["reserve", "charge"]
    assert desk.decide("confirm").outcome == "verified"
    assert desk.checkout(desk.order).status == "completed"
    assert shop.effects == STEPS


def test_a_retry_under_the_key_keeps_it(desk, shop):
    desk.lose_the_charge(applied=False, key_seconds=86400)
    first = shop.call_to("charge").idempotency_key
    shop.blind.clear()
    assert desk.decide("retry").outcome == "verified"
    assert (shop.effects, shop.call_to("charge").idempotency_key) == (STEPS, first)


def test_a_persons_check_lets_it_go_on_while_the_agents_own_is_down(desk, shop):
    desk.lose_the_charge(applied=True)
    desk.person.check("charge", "present", key=desk.key, reference="ch_9")
    assert desk.decide("confirm").outcome == "verified"
    assert shop.effects == STEPS


def test_compensate_runs_the_undos_that_the_server_adds(desk, shop):
    desk.lose_the_charge(applied=True, key_seconds=86400)
    desk.person.check("charge", "present", key=desk.key, reference="ch_9")
    assert desk.decide("compensate").outcome == "compensated"
    assert shop.effects == ["reserve", "charge", "refund", "release"]
    assert shop.call_to("charge:undo").reference == "ch_9"
    assert desk.checkout(desk.order).status == "compensated"


def test_a_record_that_differs_is_compensated(desk, shop):
    shop.differing.add("charge")
    assert desk.hand_over().data["verdict"]["reason"] == "differs"
    assert desk.decide("compensate").outcome == "compensated"


def test_a_failed_undo_is_finished_by_a_person(desk, shop):
    shop.fail("charge", Rejected())
    shop.fail("release", Rejected())
    assert desk.hand_over().data["reason"] == "compensation_failed"
    assert desk.decide("compensate").outcome == "compensated"
    assert shop.effects == ["reserve", "release"]


def test_approval_with_an_edit_and_a_dropped_action(desk, shop):
    escalation = desk.hand_over(charge={"needs_approval": True, "key_seconds": 86400})
    assert [action["id"] for action in escalation.data["paused_actions"]] == ["charge", "email"]
    assert (
        desk.decide("approve", edits={"charge": {"cents": 40, "rate": 0.25}, "email": False}).outcome
        == "verified"
    )
    assert shop.effects == ["reserve", "charge"]
    assert repr(shop.call_to("charge").input) == "{'cents': 40, 'rate': 0.25}"


def test_an_edited_retry_gets_a_new_key(desk, shop):
    shop.fail("charge", Rejected("Over the limit"))
    desk.hand_over(lambda tx: setattr(tx, "compensates", False), charge={"key_seconds": 86400})
    first = shop.call_to("charge").idempotency_key
    assert desk.decide("retry", edits={"charge": {"cents": 40}}).outcome == "verified"
    assert shop.call_to("charge").idempotency_key != first


@pytest.mark.parametrize(
    ("kind", "outcome", "effects"),
    [("skip", "skipped", ["reserve", "email"]), ("abort", "aborted", ["reserve"])],
)
def test_skip_and_abort(desk, shop, kind, outcome, effects):
    shop.fail("charge", Rejected())
    desk.hand_over(lambda tx: setattr(tx, "compensates", False))
    assert desk.decide(kind, reason="Paid by transfer").outcome == outcome
    assert (desk.checkout(desk.order).status, shop.effects) == ("closed", effects)


def test_a_rejected_action_stays_rejected_when_asked_for_again(desk, shop):
    desk.hand_over(charge={"needs_approval": True})
    assert desk.decide("reject", reason="Too much").outcome == "rejected"
    assert (desk.checkout(desk.order).status, shop.effects) == ("closed", ["reserve"])


def test_an_expired_authority_goes_on_after_a_renewal(desk, shop):
    now = datetime.now(UTC)
    desk.hand_over(lambda tx: tx.authority("policy 7", expires_at=now - timedelta(minutes=1)))
    with pytest.raises(Refused, match="permission expired"):
        desk.decide("retry")
    assert shop.effects == []
    desk.person.renew(now + timedelta(hours=1), key=desk.key)
    assert (desk.decide("retry").outcome, shop.effects) == ("verified", STEPS)


def test_an_approval_does_not_outrank_a_precondition(desk, shop):
    in_stock = [True]
    desk.hand_over(lambda tx: tx.require("In stock", lambda: in_stock), charge={"needs_approval": True})
    in_stock.clear()
    returned = desk.decide("approve")
    assert (returned.state, states(returned)["charge"], shop.effects) == ("open", "prepared", ["reserve"])
    in_stock.append(True)
    assert desk.decide("approve").outcome == "verified"


def test_going_on_stops_if_an_earlier_step_changed_meanwhile(desk, shop):
    desk.hand_over(charge={"needs_approval": True})
    shop.differing.add("reserve")
    assert states(desk.decide("approve")) == {"reserve": "differs", "charge": "prepared", "email": "prepared"}


def test_an_answer_lost_in_a_remediation_returns_it_with_later_steps_not_run(desk, shop):
    desk.hand_over(charge={"needs_approval": True})
    shop.fail("charge", TimeoutError(), applied=True)
    shop.blind.add("charge")
    returned = desk.decide("approve")
    assert (returned.state, states(returned)["charge"], states(returned)["email"]) == (
        "open",
        "unresolved",
        "prepared",
    )
    assert shop.effects == ["reserve", "charge"]


def test_closing_by_hand_ends_the_wait_and_runs_nothing(desk, shop):
    desk.lose_the_charge(applied=True)
    with pytest.raises(TimeoutError, match="still open"):
        desk.client.wait(desk.key, timeout=0)
    desk.person.close("attested", key=desk.key)
    assert desk.client.wait(desk.key).outcome == "attested"
    assert (desk.checkout(desk.order).status, shop.effects) == ("closed", ["reserve", "charge"])


def test_the_plain_api(desk):
    client, key, seen = desk.client, desk.key, []

    @client.on_remediation
    async def handle(instruction):
        seen.append((instruction.kind, instruction.resume, [item["step"] for item in instruction.run]))
        return "succeeded"

    first, again = (client.escalate(key, "The sync stopped", resume={"token": "t-1"}) for _ in range(2))
    assert first.id == again.id
    with pytest.raises(Refused, match="key_reused"):
        client.escalate(key, "Something else")
    check = {"at": client.now(), "method": "record_read", "result": "present"}
    assert states(client.add_evidence(key, steps=[{"id": "main", "checks": [check]}])) == {
        "main": "confirmed"
    }
    assert desk.decide("confirm").outcome == "reported"
    assert seen == [("confirm", {"token": "t-1"}, [])]


@pytest.mark.parametrize("handler", [lambda _: 1 / 0, lambda _: None], ids=["raises", "returns nothing"])
def test_a_handler_that_goes_wrong_leaves_its_steps_in_doubt(desk, handler):
    desk.client.on_remediation(handler)
    desk.client.escalate(desk.key, "Refund?", reason="approval_required", paused_actions=[{"id": "refund"}])
    assert states(desk.decide("approve")) == {"refund": "submitted"}


def test_withdrawing(desk):
    with pytest.raises(UsageError, match="Call escalate first"):
        desk.client.withdraw(desk.key)
    desk.client.escalate(desk.key, "No access", reason="rejected")
    assert [desk.client.withdraw(desk.key).outcome for _ in range(2)] == ["withdrawn"] * 2


def test_a_process_with_another_journal_leaves_the_decision_to_the_right_one(
    live_client, reviewer, shop, order, installation, agent, tmp_path
):
    desk = Desk(live_client, reviewer, shop, order)
    desk.hand_over(charge={"needs_approval": True})
    stranger = LooseEnds(installation.url, agent["token"], journal=tmp_path / "other.db")
    shop.checkout(stranger)
    reviewer.decide("approve", key=desk.key)
    assert stranger.poll() == 0
    assert live_client.wait(desk.key, timeout=60).outcome == "verified"


def test_an_old_success_that_a_person_disproved_does_not_vouch_for_its_retry(client, fake, shop, order):
    desk = Desk(client, fake, shop, order)
    desk.hand_over(charge={"check": None}, email={"needs_approval": True})
    fake.advance(200)
    fake.check("charge", "absent")
    shop.fail("charge", TimeoutError())
    assert states(desk.decide("approve"))["email"] == "prepared"


def test_the_server_takes_whatever_a_step_produces(live_client, order):
    def fail(call):
        raise OSError("cut \x00 \ud83d " * 50_000)

    @live_client.transaction("{order}")
    def odd(tx, order):
        tx.state_snapshot = {"score": float("nan"), "seen": {1, 2}, 3: b"\xff"}
        tx.step(
            "read", lambda _: {"id": "r\x00" * 300, "text": "x" * 3_000_000}, check=lambda call: call.result
        )
        tx.step("write", fail, name="é" * 2000, input={"id": 2**53 + 1})

    escalation = odd(order).escalation
    assert escalation.state == "open"
    assert escalation.data["transaction"]["steps"][1]["input"] == {"id": 2**53 + 1}


def test_paused_actions_arrive_whole_in_one_request(desk):
    escalation = desk.hand_over(charge={"needs_approval": True, "key_seconds": 86400, "settle_seconds": 7})
    assert list(states(escalation)) == STEPS
    if hasattr(desk.person, "handoffs"):
        charge = desk.person.handoffs[0]["transaction"]["steps"][1]
    else:
        read = desk.person.read(desk.key)
        charge = read["transaction"]["steps"][1]
        events = desk.person.request("GET", f"/escalations/{read['id']}/events")["items"]
        assert [event["kind"] for event in events] == ["handed_over"]
    assert (charge["system"], charge["compensation"], charge["settle_seconds"]) == ("charge", "refund", 7)
    assert charge["commit_point"] and charge["idempotency"]["key"]


def test_a_retry_looks_once_more_before_it_writes(desk, shop):
    desk.lose_the_charge(applied=True, key_seconds=86400)
    shop.blind.clear()
    escalation = desk.decide("retry")
    assert (shop.effects, states(escalation)["charge"]) == (["reserve", "charge"], "confirmed")
    assert (desk.decide("confirm").outcome, shop.effects) == ("verified", STEPS)


def test_an_approved_first_step_waits_on_its_preconditions(desk, shop):
    quote = ["valid"]
    desk.hand_over(lambda tx: tx.require("The quote stands", lambda: quote), reserve={"needs_approval": True})
    quote.clear()
    assert (desk.decide("approve").state, shop.effects) == ("open", [])


def test_an_edit_keeps_its_types(desk, shop):
    given = {"on": date(2030, 1, 1), "payee": uuid4(), "bank": {"name": "A"}}
    desk.hand_over(charge={"needs_approval": True, "input": given, "editable": list(given)})
    payee = uuid4()
    edits = {"on": "2030-02-02", "payee": str(payee), "bank": {"name": "B"}}
    desk.decide("approve", edits={"charge": edits})
    wanted = {"on": date(2030, 2, 2), "payee": payee, "bank": {"name": "B"}}
    assert shop.call_to("charge").input == wanted


def test_an_edit_that_cannot_be_used_runs_nothing(client, fake, shop, order):
    desk, given = Desk(client, fake, shop, order), {"on": date(2030, 1, 1)}
    desk.hand_over(charge={"needs_approval": True, "input": given, "editable": list(given)})
    assert (desk.decide("approve", edits={"charge": {"on": "soon"}}).state, shop.effects) == (
        "open",
        ["reserve"],
    )
