"""In Pydantic AI a tool can read a price and then ask for approval itself."""

import pytest
from pydantic_ai import ApprovalRequired, RunContext

from loose_ends_client import Budget
from tests.client.runtimes.desks import ledger
from tests.client.runtimes.setups import Agents, refund_of
from tests.client.runtimes.test_shown_arguments import Euros


def start(desk_for, price, *, is_guarded):
    agents = Agents("pydantic", desk_for)

    def pay(ctx: RunContext, order: str):
        quote = price["cents"]
        if not ctx.tool_call_approved:
            raise ApprovalRequired(metadata={"cents": quote, "api_key": "hunter2"})
        return price.get("pay", agents.shop.refund)(order, quote)

    agents.attach(agents.guarded(pay, budget=Budget(seconds=0)) if is_guarded else pay)
    agents.plan("go", [("pay", {"order": "7"})])
    agents.run()
    return agents


@pytest.mark.parametrize("is_guarded", [False, True])
def test_a_quote_that_changes_is_a_new_pause(desk_for, is_guarded):
    agents = start(desk_for, price := {"cents": 100}, is_guarded=is_guarded)
    first = agents.shown()[0].get("consequence", "")
    price["cents"] = 9000
    old = agents.decide("approve")
    assert (old.state, ledger()) == ("open", [])
    assert ("100" in first, "hunter2" in first) == (True, False)
    assert "9000" in agents.shown()[0]["consequence"]
    assert (agents.decide("approve", key=old.key).state, ledger()) == ("open", [])
    assert agents.decide("reject", key=old.key).outcome == "rejected"
    assert (agents.decide("approve").outcome, ledger()) == ("reported", ["refund 7 9000"])
    assert "re_7" in agents.told()


def test_a_retry_does_not_pay_a_changed_quote(desk_for):
    def lose(order, cents):
        raise TimeoutError

    agents = start(desk_for, price := {"cents": 100, "pay": lose}, is_guarded=True)
    agents.decide("approve")
    price.update(cents=9000, pay=agents.shop.refund)
    agents.fake.advance(130)
    agents.fake.check(agents.shown()[0]["id"], "absent")
    assert (agents.decide("approve").state, ledger()) == ("open", [])
    assert "other values" in agents.desk.results[-1]["detail"]


def test_the_guards_own_approval_does_not_answer_the_tools_question(desk_for):
    agents = Agents("pydantic", desk_for)

    def pay(ctx: RunContext, order: str):
        if not ctx.tool_call_approved:
            raise ApprovalRequired(metadata={"cents": 9000})
        return agents.shop.refund(order, 9000)

    agents.attach(agents.guarded(pay, needs_approval=True))
    agents.plan("go", [("pay", {"order": "7"})])
    agents.run()
    agents.decide("approve")
    assert (ledger(), "9000" in agents.shown()[0]["consequence"]) == ([], True)
    assert (agents.decide("approve").outcome, ledger()) == ("reported", ["refund 7 9000"])


@pytest.mark.parametrize("field", ["cents", "fee"])
def test_an_edit_that_changes_the_question_is_kept(desk_for, field):
    agents = Agents("pydantic", desk_for)

    def refund(ctx: RunContext, order: str, cents: Euros):
        if not ctx.tool_call_approved:
            raise ApprovalRequired(metadata={field: cents if field == "cents" else cents // 10})
        return agents.shop.refund(order, cents)

    agents.attach(agents.guarded(refund, editable=["cents"]))
    agents.plan("go", [refund_of("7", 40)])
    agents.run()
    agents.decide("approve", edits={agents.shown()[0]["id"]: {"cents": 3100}})
    if field == "fee":
        assert (ledger(), agents.shown()[0]["input"]["cents"]) == ([], 3100)
        assert agents.decide("approve").outcome == "reported"
    assert (ledger(), "changed this call's arguments" in agents.told()) == (["refund 7 3100"], True)
