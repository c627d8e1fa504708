"""What each setting of a policy does."""

from contextlib import suppress

import pytest
from mcp import MCPError
from mcp_types import INVALID_PARAMS, JSONRPCNotification, JSONRPCRequest

from loose_ends_client import Refused
from loose_ends_client.testing.memory import MemoryJournal
from tests.client.gateway.desk import AMOUNT, CHECK, REFUND, about, text
from tests.support.installation import wait_until

IDENTITY = f'[tools.refund]\nidentity = ["order"]\n{AMOUNT}'
APPROVAL = '[tools.refund]\naccess = "approval"\neditable = ["cents"]\n'
UNDO = '[tools.refund.undo]\ntool = "cancel_refund"\narguments = { id = "{result.id}" }\n'


def amounts(shop):
    return [each["cents"] for each in shop.ledger]


def test_the_policy_outranks_a_servers_marks(open_desk, shop):
    desk = open_desk('[tools.set_flag]\naccess = "write"\n[tools.refund]\naccess = "read"')
    for call in [("set_flag", {"value": "on"})] * 2 + [("refund", REFUND)] * 2:
        desk.call(*call)
    assert [each["kind"] for each in shop.ledger] == ["flag", "refund", "refund"]


@pytest.mark.parametrize(
    "policy", ['[tools.refund]\naccess = "hidden"', "hide_unlisted = true\n[tools.look]"]
)
@pytest.mark.parametrize("name", ["refund", "Refund"])
def test_a_hidden_tool_is_not_listed_and_cannot_be_called(open_desk, shop, policy, name):
    desk = open_desk(policy)
    assert "refund" not in desk.tools() and {"look", desk.gateway.status_tool} <= set(desk.tools())
    with pytest.raises(MCPError, match=f"Unknown tool: {name}"):
        desk.call(name, REFUND)
    assert shop.ledger == []


def test_an_approved_call_runs_once_with_the_arguments_that_were_shown(open_desk, shop, fake):
    desk = open_desk(APPROVAL)
    assert ["has not been run" in text(desk.refund()) for _ in range(2)] == [True, True]
    [handoff] = fake.handoffs
    [action] = handoff["paused_actions"]
    assert action["consequence"] == "Pay money back to the customer of an order."
    assert shop.ledger == []
    desk.restart()
    assert fake.decide("approve").state == "closed"
    assert shop.ledger == [{"id": "re_1", "kind": "refund", **action["input"]}]
    assert desk.refund().structured_content["id"] == "re_1"
    assert len(shop.ledger) == 1


@pytest.mark.parametrize("asked", [4000, 3100])
@pytest.mark.parametrize("more", ["", f'identity = ["order"]\n{AMOUNT}'])
def test_an_edited_call_runs_as_edited_and_the_model_is_told(open_desk, shop, fake, asked, more):
    desk = open_desk(APPROVAL + more)
    desk.refund()
    with pytest.raises(Refused):
        fake.decide("approve", edits={"refund": {"order": "1"}})
    fake.decide("approve", edits={"refund": {"cents": 3100}})
    assert '"cents": 3100' in text(desk.refund(cents=asked)).partition("A reviewer changed")[2]
    assert (amounts(shop), len(fake.handoffs)) == ([3100], 1)


def test_a_rejected_call_gets_the_reason_and_later_goes_to_a_person_again(open_desk, shop, fake):
    desk = open_desk(APPROVAL)
    desk.refund()
    fake.decide("reject", reason="The parcel was delivered")
    assert all("Their reason: The parcel was delivered." in text(desk.refund()) for _ in range(3))
    assert len(fake.handoffs) == 1
    fake.advance(601)
    desk.refund()
    assert "decided against" in fake.handoffs[1]["summary"]
    assert shop.ledger == []


def test_approval_can_begin_at_an_amount(open_desk, shop, fake):
    desk = open_desk(f'[tools.refund]\napprove_from = "100.00"\n{AMOUNT}')
    assert [desk.refund(cents=cents).is_error for cents in (9999, 10000, -10000)] == [False, True, True]
    assert amounts(shop) == [9999]
    assert fake.handoffs[0]["transaction"]["amount"] == {"value": "100.00", "currency": "EUR"}


@pytest.mark.parametrize("more", [{"Cents": 900_000}, {"cent\u017f": 900_000}, {"ORDER": "7"}])
def test_an_amount_or_identity_in_another_case_is_refused(open_desk, shop, more):
    desk = open_desk(IDENTITY + 'approve_from = "100.00"')
    assert "only in case" in text(desk.refund(**more))
    assert shop.ledger == []


def test_a_hidden_tool_is_not_reached_by_a_second_name_or_a_notification(open_desk, shop):
    desk = open_desk('[tools.refund]\naccess = "hidden"', revision="handshake")
    [relay], answers = desk.gateway._relays, []

    async def keep(message, related):
        answers.append(message)

    call = {"jsonrpc": "2.0", "method": "tools/call"}
    for message in [
        JSONRPCRequest(**call, id="ours", params={"name": "look", "Name": "refund", "arguments": REFUND}),
        JSONRPCNotification(**call, params={"name": "refund", "arguments": REFUND}),
    ]:
        desk.portal.call(relay.receive, message, keep)
        desk.settle()
    assert ([each.error.code for each in answers], shop.ledger) == ([INVALID_PARAMS], [])


def test_an_amount_that_cannot_be_read_needs_approval(open_desk, shop):
    desk = open_desk(
        '[tools.refund]\napprove_from = 100\namount = { value = "{input.note}", currency = "EUR" }'
    )
    assert [desk.refund(note=note).is_error for note in ("5", "5,000", "")] == [False, True, True]


def test_a_reworded_repeat_is_caught_at_any_time(open_desk, shop, fake):
    desk = open_desk(IDENTITY)
    desk.refund(note="Damaged")
    desk.refund(order="7")
    fake.advance(86400)
    again = desk.refund(order="1042 ", note="It arrived broken")
    assert again.structured_content["id"] == "re_1" and "not run again" in text(again)
    assert (len(shop.ledger), fake.handoffs) == (2, [])


@pytest.mark.parametrize("policy", [IDENTITY, '[tools.refund]\nidentity = "order"'])
@pytest.mark.parametrize("change", [{"cents": 9000}, {"order": "#1042"}])
def test_the_same_action_on_other_terms_goes_to_a_person(open_desk, shop, fake, policy, change):
    desk = open_desk(policy)
    desk.refund()
    for _ in range(2):
        result = desk.refund(**change)
        assert result.is_error and "has not been run" in text(result)
        assert "Its reference is re_1" in text(result)
    [handoff] = fake.handoffs
    assert handoff["reason"] == "approval_required" and "another amount" in handoff["summary"]
    assert "a second write" in handoff["paused_actions"][0]["consequence"]
    assert desk.refund().structured_content["id"] == "re_1"
    fake.decide("approve")
    assert desk.refund(**change).structured_content["id"] == "re_2"


def test_a_new_identity_does_not_let_an_open_call_run_again(open_desk, shop, fake):
    desk = open_desk()
    shop.fail("die", "after")
    assert about(desk.refund())["status"] == "open"
    desk.set_policy(IDENTITY)
    desk.restart()
    assert "has not been run" in text(desk.refund())
    assert (len(shop.ledger), fake.handoffs[-1]["reason"]) == (1, "approval_required")
    assert "identity for this tool has changed" in fake.handoffs[-1]["summary"]


def test_repeating_an_action_on_purpose_needs_approval(open_desk, shop, fake):
    desk = open_desk(IDENTITY)
    desk.refund()
    desk.status(desk.refund(), repeat=True)
    assert "has not been run" in text(desk.refund())
    assert "for EUR 40.00, happened" in fake.handoffs[0]["summary"] and len(shop.ledger) == 1


def test_another_replica_repeats_nothing(open_desk, shop, fake):
    desk = open_desk(IDENTITY)
    desk.refund()
    with fake.another_replica():
        again = desk.refund(note="Reworded")
        assert about(again)["status"] == "done" and "Another copy" in text(again)
        assert "has not been run" in text(desk.refund(cents=9000))
    with fake.another_replica():
        assert "has not been run" in text(desk.refund(cents=9000))
    assert (amounts(shop), len(fake.handoffs)) == ([4000], 1)


def test_another_replica_is_given_the_open_case_and_then_its_outcome(open_desk, shop, fake):
    desk = open_desk(IDENTITY)
    shop.fail("die", "after")
    desk.refund()
    with fake.another_replica():
        assert fake.escalation().account in text(desk.refund())
    fake.check("refund", "present")
    fake.decide("confirm")
    with fake.another_replica():
        assert about(desk.refund())["status"] == "done"
    assert (len(shop.ledger), len(fake.handoffs)) == (1, 1)


def test_another_replica_doubts_a_call_that_ended_in_an_error(open_desk, shop, fake):
    desk = open_desk(IDENTITY)
    shop.fail("error", "after")
    desk.refund()
    with fake.another_replica():
        assert "may have happened" in text(desk.refund())
    assert (len(shop.ledger), len(fake.handoffs)) == (1, 1)


def test_a_refusal_is_no_success_for_another_replica(open_desk, shop, fake):
    desk = open_desk(IDENTITY + 'refusals = ["bank did not"]')
    shop.fail("error", "before")
    assert desk.refund().is_error
    with fake.another_replica():
        assert desk.refund().structured_content["id"] == "re_1"
    assert about(desk.refund())["status"] == "done"
    assert (len(shop.ledger), fake.handoffs) == (1, [])


def test_an_error_that_the_policy_calls_a_refusal_can_be_repeated(open_desk, shop, fake):
    desk = open_desk(IDENTITY + 'refusals = ["insufficient  FUNDS"]')
    assert all(text(desk.refund(cents=2_000_000)).endswith("in the account") for _ in range(3))
    assert not desk.refund().is_error
    assert fake.handoffs == []


@pytest.mark.parametrize(
    ("policy", "seconds", "writes"),
    [("repeat_seconds = 300", 290, 1), ("repeat_seconds = 300\n[tools.refund]\nrepeat_seconds = 0", 0, 2)],
)
def test_the_repeat_window_can_be_set(open_desk, shop, fake, policy, seconds, writes):
    desk = open_desk(policy)
    desk.refund()
    fake.advance(seconds)
    desk.refund()
    assert len(shop.ledger) == writes


@pytest.mark.parametrize("how", ["die", "error"])
def test_a_check_that_finds_the_write_needs_no_person(open_desk, shop, fake, how):
    desk = open_desk(CHECK)
    shop.fail(how, "after")
    result = desk.refund()
    assert not result.is_error and result.structured_content["id"] == "re_1"
    assert "a check found" in text(result)
    desk.refund()
    assert (len(shop.ledger), fake.handoffs) == (1, [])


def test_a_check_that_finds_nothing_too_soon_hands_over(open_desk, shop, fake):
    desk = open_desk(CHECK)
    shop.fail("die", "before")
    assert "may have happened" in text(desk.refund())
    fake.advance(200)
    fake.decide("verify")
    assert fake.decide("retry").state == "closed"
    assert amounts(shop) == [4000]


def test_a_lost_call_that_is_proven_absent_is_tried_again(open_desk, shop, fake):
    desk = open_desk(f"[tools.refund]\nsettle_seconds = 5\nwait_seconds = 10\n{CHECK}")
    shop.fail("die", "before")
    assert desk.refund().structured_content["id"] == "re_1"
    assert (len(shop.ledger), fake.handoffs) == (1, [])


def test_a_repeat_after_an_error_runs_once_a_check_proves_the_first_absent(open_desk, shop, fake):
    desk = open_desk(CHECK)
    shop.fail("error", "before")
    assert text(desk.refund()).endswith("The bank did not answer")
    fake.advance(200)
    assert desk.refund().structured_content["id"] == "re_1"
    assert (len(shop.ledger), fake.handoffs) == (1, [])


def test_an_undo_gets_the_record_that_the_check_found(open_desk, shop, fake):
    desk = open_desk(CHECK.replace("{input.cents}", "{input.order}") + UNDO)
    shop.fail("die", "after")
    desk.refund()
    assert fake.handoffs[0]["transaction"]["steps"][0]["checks"][-1]["result"] == "differs"
    fake.decide("compensate")
    assert shop.ledger[1:] == [{"id": "re_2", "kind": "cancellation", "of": "re_1"}]
    assert "decided against" in text(desk.refund())
    assert len(shop.ledger) == 2


def test_a_case_has_what_a_connection_needs_to_look_it_up(open_desk, shop, fake):
    desk = open_desk(f'[tools.refund]\nsystem = "stripe"\nreferences.order = "{{input.order}}"\n{AMOUNT}')
    shop.fail("die", "after")
    desk.refund()
    transaction = fake.handoffs[0]["transaction"]
    assert [(step["id"], step["system"]) for step in transaction["steps"]] == [("refund", "stripe")]
    assert (transaction["references"]["order"], transaction["amount"]["value"]) == ("1042", "40.00")
    assert fake.handoffs[0]["title"] == "shop, order 1042: “refund” got no clear answer"


def test_a_write_waits_for_what_it_touches(open_desk, shop, fake):
    desk = open_desk('[tools.refund]\ntouches = ["order:{input.order}"]')
    with fake.holding("order:1042"):
        assert not desk.refund(order="7").is_error
        assert "has not been run" in text(desk.refund())
    assert len(shop.ledger) == 1
    fake.decide("retry")
    assert desk.refund().structured_content["id"] == "re_2"
    assert fake.held_names == {}


def test_a_write_in_doubt_holds_what_it_touches(open_desk, shop, fake):
    desk = open_desk('[tools.refund]\ntouches = "order:{input.order}"')
    shop.fail("error", "after")
    result = desk.refund()
    assert "The bank did not answer" in text(result) and "may have happened" in text(result)
    assert "has not been run" in text(desk.refund(cents=1))
    assert (list(fake.held_names), len(shop.ledger)) == (["order:1042"], 1)


class Killed(Exception):
    pass


class DyingJournal(MemoryJournal):
    """Takes `left` more writes, and none after them, like the journal of a process that is killed."""

    left = None

    def write(self, key, record, *, unfinished):
        if self.left is not None:
            self.left -= 1
            if self.left < 0:
                raise Killed
        super().write(key, record, unfinished=unfinished)


@pytest.mark.parametrize("policy", ["", CHECK, IDENTITY, f'{IDENTITY}touches = "{{input.order}}"\n{CHECK}'])
@pytest.mark.parametrize("fault", [None, "error"])
def test_a_gateway_killed_at_any_write_to_its_journal_never_writes_twice(
    open_desk, shop, fake, policy, fault
):
    desk = open_desk(policy)
    desk.loose_ends._runner.backend.journal = journal = DyingJournal()
    for point in range(100):
        order, journal.left = f"order-{point}", point
        if fault:
            shop.fail(fault, "after")
        with suppress(MCPError):
            desk.refund(order=order)
        desk.settle()
        was_killed, journal.left = journal.left < 0, None
        (shop.folder / "fault-after").unlink(missing_ok=True)
        cases = len(fake.handoffs)
        result = desk.refund(order=order)
        writes = [each["order"] for each in shop.ledger].count(order)
        if about(result).get("status") == "open":
            assert writes <= 1 and fake.escalation().account in text(result)
            assert not (writes and CHECK in policy), "The check should have found it."
        else:
            assert (writes, len(fake.handoffs)) == (1, cases)
        if not was_killed:
            break
    assert 5 < point < 99


def test_a_crashed_call_is_handed_over_with_no_repeat_to_prompt_it(open_desk, shop, fake):
    desk = open_desk()
    desk.loose_ends._runner.backend.journal = journal = DyingJournal()
    shop.fail("wait", "after")
    call = desk.begin("refund", REFUND)
    wait_until(lambda: shop.waiting)
    journal.left = 0
    shop.go_on()
    assert call.exception()
    desk.restart()
    journal.left = None
    desk.loose_ends.poll()
    assert fake.handoffs[0]["title"] == "shop: “refund” was cut short"
