"""A restore takes away what the agent sent after the backup, and the agent sends it again."""

from contextlib import suppress

import pytest

from loose_ends_client import Budget, Refused, UsageError
from tests.client.machines import Killed, Machine, die, lost_in_a_restore
from tests.client.shop import STEPS
from tests.support.world import attempt, check, states, step

KEY = "order-1"


@pytest.fixture
def machine(world):
    return Machine(world)


def escalations(world):
    return world.agent.get("/escalations")["items"]


def only(world):
    [escalation] = escalations(world)
    return escalation


def impatient(tx):
    tx.budget = Budget(seconds=0)


def by_hand(world, step_id, result):
    world.wait(10)
    world.reviewer.add_evidence(
        only(world), step(step_id, check(result, method="manual", detail="Dashboard"))
    )


def wait_a_moment(client):
    with suppress(TimeoutError):
        client.wait(KEY, timeout=0)


CALLS = {
    "escalation": lambda client: client.escalation(KEY),
    "wait": wait_a_moment,
    "poll": lambda client: client.poll(),
    "recover": lambda client: client.recover(),
    "add_evidence": lambda client: client.add_evidence(KEY, steps=[step("charge", check("inconclusive"))]),
}


@pytest.mark.parametrize("call", [*CALLS, "the transaction"])
def test_whichever_call_finds_out_sends_the_guards_handoff_again(world, machine, shop, call):
    shop.fail("charge", TimeoutError(), applied=True)
    shop.blind.add("charge")
    with lost_in_a_restore():
        shop.checkout(machine.start(), impatient)(1)
    assert escalations(world) == []
    client = machine.start()
    checkout = shop.checkout(client, impatient)
    CALLS.get(call, lambda _: checkout(1))(client)
    assert states(only(world)) == {"reserve": "confirmed", "charge": "unresolved", "email": "prepared"}
    assert checkout(1).escalation.id == only(world)["id"]
    by_hand(world, "charge", "present")
    shop.blind.clear()
    world.reviewer.decide(only(world), "confirm")
    assert (client.wait(KEY).outcome, shop.effects) == ("verified", STEPS)


@pytest.mark.parametrize("call", [*CALLS, "escalate"])
def test_a_plain_handoff_goes_again_with_its_evidence(world, machine, call):
    fields = {"resume": {"cursor": 41}, "transaction": {"steps": [step("charge", attempt())]}}
    with lost_in_a_restore():
        machine.start().escalate(KEY, "Timed out", **fields)
        machine.start().add_evidence(KEY, steps=[step("charge", check("present"))])
    CALLS.get(call, lambda client: client.escalate(KEY, "Timed out", **fields))(machine.start())
    assert states(only(world)) == {"charge": "confirmed"}
    assert machine.start().escalate(KEY, "Timed out", **fields).id == only(world)["id"]
    assert world.agent.start(world.reviewer.decide(only(world), "confirm"))["resume"] == {"cursor": 41}


@pytest.mark.parametrize(("outcome", "state"), [("succeeded", "accepted"), ("unknown", "submitted")])
def test_what_a_handler_did_since_cannot_be_retried(world, machine, outcome, state):
    client = machine.start()
    client.on_remediation(lambda instruction: outcome)
    transaction = {
        "steps": [step("charge", attempt(), check("absent"))],
        "expectations": [{"id": "paid", "expected": 1}],
    }
    with lost_in_a_restore():
        client.escalate(KEY, "Timed out", transaction=transaction)
        world.wait(10)
        world.reviewer.decide(only(world), "retry")
        assert client.poll() == 1
    client.poll()
    assert states(only(world)) == {"charge": state}
    assert world.reviewer.decide(only(world), "retry", status=409)["code"] == "unsafe"


@pytest.mark.parametrize("backup_has_it", [False, True])
@pytest.mark.parametrize("is_guarded", [False, True])
def test_a_result_finds_out_and_its_undos_are_not_offered_again(
    world, machine, shop, is_guarded, backup_has_it
):
    client = machine.start()
    checkout = shop.checkout(client, email={"needs_approval": True})

    @client.on_remediation
    def refund(instruction):
        machine.is_cut_off = True
        return "succeeded"

    def hand_over():
        if is_guarded:
            checkout(1)
        else:
            charge = step("charge", attempt("succeeded"), compensation="Refund")
            client.escalate(KEY, "Unwanted", transaction={"steps": [charge]})

    def write_and_lose_the_line(name, call, write=shop.write):
        machine.is_cut_off |= name == "release"
        return write(name, call)

    shop.write = write_and_lose_the_line
    if backup_has_it:
        hand_over()
    with lost_in_a_restore():
        if not backup_has_it:
            hand_over()
        world.reviewer.decide(only(world), "compensate")
        assert client.poll() == 1
    machine.is_cut_off = False
    client.recover()
    [undo] = [each for each in only(world)["transaction"]["steps"] if each["undoes"] == "charge"]
    assert [each["outcome"] for each in undo["attempts"]] == ["succeeded"]
    world.reviewer.decide(only(world), "compensate", status=409)
    assert client._runner.backend.read(KEY).refusals == []


def test_a_handler_is_not_asked_for_an_undo_whose_result_a_restore_took_away(world, machine):
    client, kinds = machine.start(), []
    client.on_remediation(lambda instruction: kinds.append(instruction.kind) or "succeeded")
    charge = step("charge", attempt("succeeded"), compensation="Refund")
    client.escalate(KEY, "Unwanted", transaction={"steps": [charge]})
    with lost_in_a_restore():
        world.reviewer.decide(only(world), "compensate")
        client.poll()
    by_hand(world, "charge", "present")
    world.reviewer.decide(only(world), "compensate")
    client.poll()
    assert (kinds, only(world)["remediation"]["state"]) == (["compensate"], "cancelled")


def test_a_run_that_a_crash_cut_short_is_not_dated_by_a_slow_clock(world, machine):
    client = machine.start()
    client.on_remediation(lambda instruction: die())
    with lost_in_a_restore():
        client.escalate(KEY, "Timed out", transaction={"steps": [step("charge", attempt(), check("absent"))]})
        world.reviewer.decide(only(world), "retry")
        with pytest.raises(Killed):
            client.poll()
    machine.wall_error = -240
    machine.start().recover()
    assert states(only(world)) == {"charge": "submitted"}


def test_a_result_that_the_server_has_is_not_told_again(world, machine):
    client = machine.start()
    client.on_remediation(lambda instruction: "succeeded")
    transaction = {
        "steps": [step("charge", attempt("rejected"))],
        "expectations": [{"id": "paid", "expected": 1}],
    }
    client.escalate(KEY, "Declined", transaction=transaction)
    for kind in "retry", "verify":
        world.reviewer.decide(only(world), kind)
        assert client.poll() == 1
    assert len(only(world)["transaction"]["steps"][0]["attempts"]) == 2


def test_a_write_that_a_crash_cut_short_is_in_the_handoff(world, machine, shop):
    options = {"charge": {"needs_approval": True, "check": None}}
    with lost_in_a_restore():
        client = machine.start()
        shop.checkout(client, **options)(1)
        world.reviewer.decide(only(world), "approve")
        shop.fail("charge", Killed(), applied=True)
        with pytest.raises(Killed):
            client.poll()
    client = machine.start()
    assert (client.escalation(KEY).state, escalations(world)) == ("unsent", [])
    shop.checkout(client, **options)
    client.recover()
    assert states(only(world))["charge"] == "submitted"
    assert "The last decision was approve" in only(world)["summary"]
    world.reviewer.decide(only(world), "approve", status=409)


def test_a_write_that_a_person_found_is_not_absent_again(world, machine):
    client = machine.start()
    with lost_in_a_restore():
        client.escalate(KEY, "Timed out", transaction={"steps": [step("charge", attempt(), check("absent"))]})
        by_hand(world, "charge", "present")
        client.escalation(KEY)
    client.poll()
    assert world.reviewer.decide(only(world), "retry", status=409)["code"] == "unsafe"


def test_it_does_not_say_that_a_lost_handoff_waits_in_the_queue(world, machine, shop):
    client = machine.start()
    checkout = shop.checkout(client, charge={"needs_approval": True})
    with lost_in_a_restore():
        assert "waiting in the queue" in checkout(1).account
    machine.is_cut_off = True
    for account in client.escalation(KEY).account, checkout(1).account:
        assert ("waiting in the queue" in account, "could not be asked" in account) == (False, True)
    machine.is_cut_off = False
    line = client._runner.backend.transport

    def one_request_only(*arguments, request=line.request):
        try:
            return request(*arguments)
        finally:
            machine.is_cut_off = True

    line.request = one_request_only
    for outcome in checkout(1), checkout(1):
        assert (outcome.status, outcome.escalation.state) == ("escalated", "unsent")
        assert "waiting in the queue" not in outcome.account
    machine.is_cut_off = False
    machine.start().recover()
    assert only(world)["key"] == KEY


def test_one_that_had_closed_is_not_sent_again_and_nothing_runs_again(world, machine, shop):
    client = machine.start()
    checkout = shop.checkout(client, charge={"needs_approval": True})
    with lost_in_a_restore():
        checkout(1)
        world.reviewer.decide(only(world), "approve")
        client.poll()
    client.poll()
    assert (checkout(1).status, client.escalation(KEY).outcome) == ("completed", "verified")
    assert (escalations(world), shop.effects) == ([], STEPS)


def test_a_withdrawal_finds_out(world, machine):
    with lost_in_a_restore():
        machine.start().escalate(KEY, "No access", reason="rejected")
    assert machine.start().withdraw(KEY).outcome == only(world)["outcome"] == "withdrawn"


def test_an_escalation_for_silence_goes_again_as_a_handoff(world, machine, shop):
    def start():
        return shop.checkout(machine.start(), lambda tx: setattr(tx, "silence_seconds", 30))

    shop.fail("charge", Killed(), applied=True)
    with lost_in_a_restore():
        with pytest.raises(Killed):
            start()(1)
        world.wait(100)
        assert start()(1).status == "escalated"
    assert start()(1).escalation.id == only(world)["id"]
    assert states(only(world)) == {"reserve": "confirmed", "charge": "submitted", "email": "prepared"}


def test_progress_that_was_lost_is_recorded_again(world, machine, shop):
    def start():
        return shop.checkout(machine.start(), lambda tx: setattr(tx, "silence_seconds", 300))

    shop.fail("charge", TimeoutError())
    machine.once_asleep(die)
    with lost_in_a_restore(), pytest.raises(Killed):
        start()(1)
    assert start()(1)
    world.wait(86400)
    recorded = world.agent.get(f"/transactions/{KEY}")
    assert [(each["id"], each["state"]) for each in recorded["steps"]] == [(s, "confirmed") for s in STEPS]
    assert escalations(world) == []


def test_polling_costs_one_request_for_all_open_escalations_and_none_once_they_close(world, machine):
    client = machine.start()
    for number in range(5):
        client.escalate(f"stop-{number}", "No access", reason="rejected")

    def requests_in_a_poll():
        machine.requests.clear()
        client.poll()
        return len(machine.requests)

    assert requests_in_a_poll() == 2
    for escalation in escalations(world):
        world.reviewer.do(escalation, "close", outcome="attested", reason="By hand", revision=1)
    client.poll()
    assert requests_in_a_poll() == 1


def test_states_are_told_to_their_own_agent_only(world, machine):
    escalation = machine.start().escalate(KEY, "Stopped")
    path = f"/agent/escalations?ids={escalation.id}"
    assert world.agent.get(path) == {"states": {escalation.id: "open"}}
    assert world.other_agent.get(path) == {"states": {}}
    assert "commas" in world.agent.get(f"{path},7", 422)["detail"]
    assert "100" in world.agent.get(path + f",{escalation.id}" * 100, 422)["detail"]


def test_asking_after_a_transaction_whose_progress_alone_was_refused_names_the_cause(machine, shop):
    client = machine.start()
    line = client._runner.backend.transport

    def refuse_the_ending(method, path, body=None, request=line.request):
        if method == "PUT" and body.get("status"):
            raise Refused(422, {"code": "invalid", "detail": "No."})
        return request(method, path, body)

    line.request = refuse_the_ending
    assert shop.checkout(client, lambda tx: setattr(tx, "silence_seconds", 30))(1)
    with pytest.raises(UsageError, match="is completed and has not been handed over"):
        client.escalation(KEY)


@pytest.mark.parametrize("call", ["poll", "escalate"])
def test_a_handoff_that_goes_again_never_shows_a_step_that_ran_as_not_run(world, machine, call):
    client = machine.start()
    client.on_remediation(lambda instruction: "succeeded")
    transaction = {"expectations": [{"id": "paid", "expected": 1}]}
    fields = {"reason": "approval_required", "paused_actions": [{"id": "payout"}], "transaction": transaction}
    with lost_in_a_restore():
        client.escalate(KEY, "Pay out?", **fields)
        world.reviewer.decide(only(world), "approve")
        assert client.poll() == 1
    write = machine.journal.write

    def die_once_it_has_arrived(*arguments, **options):
        if escalations(world):
            raise Killed
        write(*arguments, **options)

    machine.journal.write = die_once_it_has_arrived
    with pytest.raises(Killed):
        CALLS.get(call, lambda client: client.escalate(KEY, "Pay out?", **fields))(machine.start())
    assert states(only(world)) == {"payout": "accepted"}
