"""What the gateway does with a write when it has no policy."""

import pytest
from mcp import MCPError

from loose_ends_client import Refused
from tests.client.gateway.desk import REFUND, about, text
from tests.support.installation import wait_until
from tests.support.sizes import size


def waiting_for(desk, count):
    return lambda: sum(len(each.callers) for each in list(desk.gateway._flights.values())) == count


def lose_the_answer(desk, when="after"):
    desk.shop.fail("die", when)
    return desk.refund()


def test_an_answer_is_passed_on_as_it_is(desk, shop, fake):
    result = desk.refund()
    assert result.structured_content == {"id": "re_1", **REFUND}
    assert (len(result.content), about(result), result.is_error) == (1, {}, False)
    assert (len(shop.ledger), fake.handoffs) == (1, [])


def test_tools_marked_as_reads_or_idempotent_are_never_held_back(desk, shop):
    assert [text(desk.call("set_flag", {"value": "on"})) for _ in range(2)] == ["Set", "Set"]
    assert len(shop.ledger) == 2


def test_the_same_call_under_way_gets_the_first_ones_answer(desk, shop):
    shop.fail("wait", "after")
    first = desk.begin("refund", REFUND)
    wait_until(lambda: shop.waiting)
    second = desk.begin("refund", {"note": "", "cents": 4000, "order": "1042"})
    wait_until(waiting_for(desk, 2))
    shop.go_on()
    assert first.result().structured_content == second.result().structured_content
    assert "not run again" in text(second.result()) and "not run again" not in text(first.result())
    assert len(shop.ledger) == 1


def test_a_repeat_gets_the_first_answer_for_thirty_seconds(desk, shop, fake):
    first = desk.refund()
    fake.advance(20)
    again = desk.refund()
    assert (again.structured_content, again.is_error) == (first.structured_content, False)
    assert "not run again" in text(again) and desk.gateway.status_tool in text(again)
    fake.advance(11)
    assert desk.refund().structured_content["id"] == "re_2"
    assert (len(shop.ledger), fake.handoffs) == (2, [])


def test_a_repeat_is_known_after_a_restart(desk, shop):
    desk.refund()
    desk.restart()
    assert "not run again" in text(desk.refund())
    assert len(shop.ledger) == 1


def test_the_model_can_repeat_a_call_on_purpose_once(desk, shop):
    desk.refund()
    desk.status(desk.refund(), repeat=True)
    assert [desk.refund().structured_content["id"] for _ in range(2)] == ["re_2", "re_2"]


@pytest.mark.parametrize(("seconds", "writes"), [(590, 1), (601, 2)])
def test_a_client_that_gave_up_has_ten_minutes(desk, shop, fake, seconds, writes):
    shop.fail("wait", "after")
    call = desk.begin("refund", REFUND)
    wait_until(lambda: shop.waiting)
    call.cancel()
    wait_until(lambda: all(each.callers[0].has_left for each in desk.gateway._flights.values()))
    shop.go_on()
    desk.settle()
    fake.advance(seconds)
    assert not desk.refund().is_error
    assert (len(shop.ledger), fake.handoffs) == (writes, [])


@pytest.mark.parametrize("between", [("refund", REFUND | {"cents": 1}), ("set_flag", {"value": "on"})])
def test_calls_a_b_a_run_all_three(desk, shop, between):
    for call in [("refund", REFUND), between, ("refund", REFUND)]:
        assert about(desk.call(*call)) == {}
    assert len(shop.ledger) == 3


def test_a_read_between_two_calls_does_not_make_the_second_new(desk, shop):
    desk.refund()
    desk.call("list_refunds", {"order": "1042"})
    desk.refund()
    assert len(shop.ledger) == 1


def test_calls_made_side_by_side_can_both_be_sent_again(desk, shop):
    shop.fail("wait", "after")
    slow = desk.begin("refund", REFUND)
    wait_until(lambda: shop.waiting)
    desk.begin("send_mail", {"to": "ann"}).result()
    shop.go_on()
    slow.result()
    desk.refund()
    desk.call("send_mail", {"to": "ann"})
    assert len(shop.ledger) == 2


@pytest.mark.parametrize(("when", "writes"), [("before", 0), ("after", 1)])
def test_a_server_that_dies_is_restarted_and_the_call_handed_over(desk, shop, fake, when, writes):
    result = lose_the_answer(desk, when)
    assert result.is_error
    assert all(words in text(result) for words in ("may have happened", "a person", "Do not try again"))
    [handoff] = fake.handoffs
    [step] = handoff["transaction"]["steps"]
    assert (step["id"], step["system"], step["input"]) == ("refund", "shop", REFUND | {"note": ""})
    assert (handoff["title"], handoff["reason"]) == ("shop: “refund” got no clear answer", "unknown_outcome")
    assert "verify" not in handoff["remediations"], "There is no check that it could run."
    assert desk.server.starts == 2
    assert len(desk.call("list_refunds", {"order": "1042"}).structured_content["refunds"]) == writes


def test_a_server_that_hangs_is_replaced_and_the_call_handed_over(open_desk, shop, fake):
    desk = open_desk("[tools.refund]\ntimeout = 0.2")
    shop.fail("wait", "after")
    assert "may have happened" in text(desk.refund())
    assert fake.handoffs[0]["title"] == "shop: “refund” timed out"
    assert text(desk.call("look", {"text": "up"})) == "up"
    assert desk.server.starts == 2


def test_the_same_call_runs_nothing_while_its_case_is_open(desk, shop, fake):
    lose_the_answer(desk)
    desk.call("send_mail", {"to": "ann"})
    fake.advance(86400)
    desk.restart()
    again = desk.refund()
    assert again.is_error and fake.escalation().account in text(again)
    assert about(again)["id"] in text(desk.status())
    assert (len(shop.ledger), len(fake.handoffs)) == (2, 1)
    with pytest.raises(Refused):
        fake.decide("retry")


def test_an_error_is_passed_on_and_only_its_repeat_is_in_doubt(desk, shop, fake, client):
    shop.fail("error", "after")
    result = desk.refund()
    assert (result.is_error, text(result)) == (True, "Error executing tool refund: The bank did not answer")
    client.poll()
    assert fake.handoffs == []
    desk.restart()
    assert "may have happened" in text(desk.refund())
    [handoff] = fake.handoffs
    assert "The bank did not answer" in handoff["summary"] and "same call again" in handoff["summary"]
    assert len(shop.ledger) == 1


@pytest.mark.parametrize(
    ("tool", "arguments", "says"),
    [
        ("refund", {"order": "1042"}, "'cents' is a required property"),
        ("refund", {"order": "1042", "cents": "a lot"}, "cents: 'a lot' is not of type 'integer'"),
        ("refund", REFUND | {"more": eval("[" * 40 + "]" * 40)}, "nested at most 32 levels"),
        ("refnud", REFUND, "Unknown tool"),
    ],
)
def test_invalid_arguments_and_unknown_tools_are_plain_refusals(open_desk, shop, fake, tool, arguments, says):
    desk = open_desk()
    for _ in range(3):
        result = desk.call(tool, arguments)
        assert result.is_error and says in text(result)
    desk.loose_ends.poll()
    assert (shop.ledger, fake.handoffs) == ([], [])


def test_many_successful_writes_open_no_escalation(open_desk, shop, fake):
    desk, count = open_desk(), size(small=100, full=1000)
    assert not any(desk.refund(order=str(number)).is_error for number in range(count))
    desk.loose_ends.poll()
    assert (len(shop.ledger), fake.handoffs) == (count, [])
    assert list(desk.loose_ends._runner.backend.unfinished()) == []


@pytest.mark.parametrize("asks", ["again", "for the status"])
def test_a_retry_is_carried_out_once_after_a_restart(desk, shop, fake, asks):
    waiting = lose_the_answer(desk, "before")
    desk.restart()
    fake.advance(200)
    fake.check("refund", "absent")
    assert fake.decide("retry").state == "closed"
    desk.loose_ends.poll()
    desk.call("send_mail", {"to": "ann"})
    fake.advance(3600)
    result = desk.refund() if asks == "again" else desk.status(waiting)
    assert "re_1" in text(result) and not result.is_error
    assert [each["kind"] for each in shop.ledger] == ["refund", "mail"]
    # Once the model has been told, the usual window applies.
    fake.advance(31)
    assert desk.refund().structured_content["id"] == "re_3"


def test_a_confirmed_call_is_reported_as_having_happened(open_desk, shop, fake):
    desk = open_desk()
    shop.fail("die", "after")
    desk.call("send_mail", {"to": "ann"})
    fake.check("send_mail", "present", reference="re_1")
    fake.decide("confirm")
    result = desk.call("send_mail", {"to": "ann"})
    assert not result.is_error and "Its reference is re_1" in text(result)
    assert len(shop.ledger) == 1


def test_a_success_with_no_result_still_reaches_a_client_that_demands_one(desk, shop, fake):
    lose_the_answer(desk)
    fake.check("refund", "present")
    fake.decide("confirm")
    result = desk.refund()
    assert "The earlier call succeeded" in text(result) and about(result)["status"] == "done"
    assert len(shop.ledger) == 1


@pytest.mark.parametrize("ending", ["unknown", "attested", "abort"])
def test_after_a_closing_in_doubt_a_repeat_needs_approval(desk, shop, fake, ending):
    lose_the_answer(desk)
    fake.decide("abort", reason="Too late") if ending == "abort" else fake.close(ending)
    fake.advance(86400)
    assert "has not been run" in text(desk.refund())
    assert fake.handoffs[1]["reason"] == "approval_required"
    assert "may have happened" in fake.handoffs[1]["summary"]
    assert len(shop.ledger) == 1
    fake.decide("approve")
    assert desk.refund().structured_content["id"] == "re_2"


def test_after_a_closing_as_not_having_happened_a_repeat_runs(open_desk, shop, fake):
    desk = open_desk()
    lose_the_answer(desk, "before")
    fake.advance(200)
    fake.check("refund", "absent")
    fake.close("did_not_happen")
    assert desk.refund().structured_content["id"] == "re_1"
    assert len(fake.handoffs) == 1


def test_a_request_for_input_goes_on_with_the_call(desk, shop, fake):
    assert text(desk.call("ship", {"order": "7"})) == "Shipped re_1"
    assert "not run again" in text(desk.call("ship", {"order": "7"}))
    assert ([each["to"] for each in shop.ledger], fake.handoffs) == (["1 High Street"], [])


def test_a_write_reports_its_progress(desk):
    seen = []

    async def note(progress, total, message):
        seen.append((progress, total))

    desk.call("send_mail", {"to": "ann"}, progress_callback=note)
    assert wait_until(lambda: seen) == [(1, 2)]


def test_a_handoff_waits_in_the_journal_while_loose_ends_is_down(open_desk, shop, fake):
    desk = open_desk()
    with fake.outage():
        assert not desk.call("send_mail", {"to": "ann"}).is_error
        assert "has not reached Loose Ends yet" in text(lose_the_answer(desk))
        desk.restart()
        assert "may have happened" in text(desk.refund())
    assert fake.handoffs == []
    desk.loose_ends.poll()
    assert (len(fake.handoffs), len(shop.ledger)) == (1, 2)


def test_an_answer_past_the_limit_is_a_clear_error_and_a_write_still_counts(open_desk, shop, fake):
    desk, too_many = open_desk(), 17 * 1024 * 1024
    with pytest.raises(MCPError, match="answer is larger than the gateway's limit of 16 MiB"):
        desk.begin("look", {"text": "x", "times": too_many}).result()
    for _ in range(2):
        result = desk.call("send_mail", {"to": "ann", "padding": too_many})
        assert "succeeded" in text(result) and "16 MiB" in text(result)
    assert (len(shop.ledger), fake.handoffs) == (1, [])
