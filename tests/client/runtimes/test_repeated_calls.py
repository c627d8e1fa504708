"""A model that repeats a rejected call, and a job that is delivered twice."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from loose_ends_client import UsageError
from tests.client.runtimes.desks import ledger
from tests.client.runtimes.setups import OWN_APPROVALS, SETUPS, Agents, charge_of, refund_of


def billing(setup, desk_for):
    agents = Agents(setup, desk_for)

    def charge(order: str, cents: int):
        agents.shop._record(f"charge {order} {cents}")
        return f"ch_{order}"

    def refund(order: str, cents: int):
        return agents.shop.refund(order, cents)

    agents.attach(agents.guarded(charge), agents.for_approval(refund))
    return agents


@pytest.fixture(params=["middleware", "tool_node", "openai", "pydantic", *OWN_APPROVALS])
def asking(request, desk_for):
    return billing(request.param, desk_for)


@pytest.fixture(params=[each for each in SETUPS if "async" not in each])
def agents(request, desk_for):
    return billing(request.param, desk_for)


def test_a_rejection_is_shown_when_the_call_comes_again_and_a_second_is_final(asking):
    asking.plan("go", *[[refund_of("7", 9000)]] * 6)
    asking.run()
    asking.fake.decide("reject", reason="Already refunded by hand")
    assert "this same call. Their reason: Already refunded by hand." in asking.fake.handoffs[1]["summary"]
    assert asking.fake.decide("reject", reason="Still no").outcome == "rejected"
    assert (asking.told().count("Still no"), len(asking.fake.handoffs), ledger()) == (5, 2, [])


def test_a_model_that_never_gives_up_is_stopped(asking):
    asking.plan("go", *[[refund_of("7", 9000)]] * 50)
    asking.run()
    asking.decide("reject")
    assert asking.decide("reject").outcome == "rejected"
    assert (asking.desk.resumed[-1].status, len(asking.fake.handoffs), ledger()) == ("stopped", 2, [])


def test_a_rejection_of_other_arguments_is_shown_and_ends_nothing(agents):
    agents.plan("go", *[[refund_of("7", cents)] for cents in (9000, 8999, 8998)])
    agents.run()
    agents.decide("reject")
    agents.decide("reject")
    assert "with other arguments. Their reason: Because" in agents.fake.handoffs[2]["summary"]
    assert (agents.decide("approve").outcome, ledger()) == ("reported", ["refund 7 8998"])


def test_new_input_may_ask_for_a_rejected_call_again(agents):
    agents.plan("go", *[[refund_of("7", 40)]] * 2)
    agents.run()
    agents.decide("reject")
    agents.decide("reject")
    assert agents.run().status == "escalated"
    assert "this same call" in agents.fake.handoffs[2]["summary"]
    assert (agents.decide("approve").outcome, ledger()) == ("reported", ["refund 7 40"])


def test_a_repeated_request_returns_the_run_as_it_stands(agents):
    agents.plan("go", [charge_of("7", 500)], [refund_of("7", 40)])
    first, again = agents.run(request_id="job-1"), agents.run(request_id="job-1")
    assert (again.status, again.is_repeat, first.is_repeat) == ("escalated", True, False)
    assert [each.key for each in again.escalations] == [each.key for each in first.escalations]
    assert agents.decide("approve").outcome == "reported"
    again = agents.run(request_id="job-1")
    assert (again.status, again.output) == ("finished", agents.told())
    assert (ledger(), len(agents.fake.handoffs)) == (["charge 7 500", "refund 7 40"], 1)


def test_each_request_is_taken_once_in_any_order_and_at_once(agents):
    agents.plan("go", [charge_of("7", 500)])
    with ThreadPoolExecutor(2) as pool:
        runs = list(pool.map(lambda id: agents.run(request_id=id), [1, 1, 2, 1]))
    assert (sum(run.is_repeat for run in runs), ledger()) == (2, ["charge 7 500"] * 2)


@pytest.mark.parametrize("turns_before_error", [0, 1])
def test_a_request_that_failed_midway_is_carried_on(agents, turns_before_error):
    agents.plan("go", *[[charge_of("7", 500)]][:turns_before_error], None)
    with pytest.raises(TypeError):
        agents.run(request_id="job-1")
    agents.plan("go", [charge_of("7", 500)], [charge_of("8", 1)])
    run = agents.run(request_id="job-1")
    assert (run.status, "ch_8" in run.output, ledger()) == ("finished", True, ["charge 7 500", "charge 8 1"])


def test_a_request_id_with_other_input_is_refused(agents):
    agents.plan("go", [charge_of("7", 500)])
    agents.run(request_id="job-1")
    with pytest.raises(UsageError, match="other input"):
        agents.run("something else", request_id="job-1")
    with pytest.raises(UsageError, match="empty"):
        agents.run(request_id=" ")
    assert ledger() == ["charge 7 500"]
