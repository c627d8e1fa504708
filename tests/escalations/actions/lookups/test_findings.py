"""What a connection's finding is stored as, and when it settles nothing."""

from datetime import timedelta

import pytest
from django.utils import timezone

from tests.escalations.actions.retention.planting import columns_holding
from tests.support.connections import CHARGE, charge_step
from tests.support.permits import ask
from tests.support.world import attempt, check, step


def earlier(**span):
    return timezone.now() - timedelta(**span)


def test_each_finding_is_stored_as_a_check_and_all_share_one_page(proven):
    table = [
        ([{}], "present", "confirmed"),
        ([{"amount": 4000}], "differs", "differs"),
        ([{"captured": False}], "differs", "differs"),
        ([{}, {}], "differs", "differs"),
        ([{"refunded": True}], "undone", "compensated"),
        ([], "absent", "absent"),
        ([{"status": "failed"}], "absent", "absent"),
        ([{"at": earlier(days=7)}], "absent", "absent"),
        ([{"status": "pending"}], "present", "unresolved"),
    ]
    cases = [proven.hand_over(order) for order in range(len(table))]
    for order, (records, *_) in enumerate(table):
        for fields in records:
            proven.stripe.add(order=order, **fields)
    proven.look()
    steps = [proven.step_of(case) for case in cases]
    assert [(each["checks"][0]["result"], each["state"]) for each in steps] == [row[1:] for row in table]
    assert [each["checks"][0]["duplicate"] for each in steps].index(True) == 3
    assert len(proven.stripe.requests) == 1


def test_the_connection_is_named_and_only_the_compared_fields_are_kept(connected, world):
    charge = connected.stripe.add(order=1, receipt_email="ann@example.com")
    case = connected.hand_over(1, charge_step(system=" Stripe"))
    connected.look()
    [stored] = connected.step_of(case)["checks"]
    assert (stored["by"], stored["reference"]) == ("stripe connection", charge["id"])
    assert stored["link"].endswith(f"/payments/{charge['id']}")
    assert stored["found"] == {"metadata.order": "1", "amount": 5000, "status": "succeeded"}
    assert columns_holding("ann@example.com") == set()
    event = world.viewer.events(case)[-1]
    assert (event["actor"], event["summary"]) == ("stripe connection", "Looked, and found it.")
    assert "the stripe connection at" in world.viewer.read(case)["verdict"]["explanation"]
    assert "stripe connection" in world.viewer.browser().get(f"/escalations/{case['id']}/record").text

    world.manager.do(case, "erase", reason="The customer asked.", even_if_open=True)
    assert columns_holding(charge["id"]) == set()
    world.reviewer.decide(case, "verify")
    connected.look_for(86_400)
    assert "erased" in connected.step_of(case)["checks"][-1]["detail"]
    assert len(connected.stripe.requests) == 1


def test_only_its_queues_steps_and_system_are_looked_up(connected, world):
    connected.hand_over(1, charge_step(system="adyen"))
    connected.hand_over(2, step("refund", attempt(), system="stripe"))
    connected.hand_over(3, charge_step(attempt("not_sent")))
    elsewhere = connected.hand_over(4, agent=world.other_agent)
    connected.look()
    assert connected.stripe.requests == []

    connected.admin.do(elsewhere, "transfer", queue="payments", reason="Theirs")
    connected.look()
    assert len(connected.step_of(elsewhere)["checks"]) == 1


def test_a_new_connection_looks_for_the_cases_that_were_waiting(connected):
    connected.admin.call("DELETE", "/connections/stripe")
    connected.stripe.add(order=1)
    case = connected.hand_over(1)
    connected.save()
    connected.look()
    assert connected.step_of(case)["state"] == "confirmed"


def test_absent_counts_only_once_the_lookup_has_found_a_record_for_that_agent_and_workflow(connected, world):
    waiting = connected.hand_over(1)
    other_workflow = connected.hand_over(2, transaction={"workflow": "renewal"})
    other_agent = connected.hand_over(3, agent=world.add_agent("kiosk"))
    connected.look()
    assert connected.step_of(waiting)["state"] == "unresolved"
    assert "never found a record" in connected.step_of(waiting)["checks"][0]["detail"]

    connected.stripe.add(order=4)
    connected.hand_over(4)
    connected.look(6)
    connected.look(2)
    assert connected.step_of(waiting)["state"] == "absent"
    connected.look_for(600)
    assert [connected.step_of(each)["state"] for each in (other_workflow, other_agent)] == ["unresolved"] * 2


def test_a_misspelt_match_never_gives_absent(proven):
    proven.save(lookups=[CHARGE | {"match": {"metadata.ordre": "{references.order}"}}])
    proven.stripe.add(order=1)
    case = proven.hand_over(1)
    proven.look_for(600)
    assert proven.step_of(case)["state"] == "unresolved"


@pytest.mark.parametrize("order", [None, "[redacted]", "[erased]"])
def test_an_unusable_value_is_inconclusive_and_sends_nothing(proven, order):
    case = proven.hand_over(order, transaction={"references": {"order": order} if order else {}})
    proven.look()
    [stored] = proven.step_of(case)["checks"]
    assert (stored["result"], proven.stripe.requests) == ("inconclusive", [])
    assert "references.order" in stored["detail"]


def test_a_pending_record_voids_an_absence_until_it_fails(proven, world):
    case = proven.hand_over(1)
    proven.look()
    retry = world.reviewer.decide(case, "retry")
    charge = proven.stripe.add(order=1, status="pending")
    proven.look(30)
    assert world.agent.start(retry, status=409)["state"] == "cancelled"
    world.wait(1)
    world.agent.add_evidence(case, step("charge", check("absent")))
    assert proven.step_of(case)["state"] == "unresolved"

    charge["status"] = "failed"
    proven.look(60)
    assert proven.step_of(case)["verdict"]["reason"] == "proven_absent"


def test_a_pending_record_that_vanishes_needs_a_person(proven):
    charge = proven.stripe.add(order=1, status="pending")
    case = proven.hand_over(1)
    proven.look()
    proven.stripe.records.remove(charge)
    proven.look(60)
    assert proven.step_of(case)["state"] == "unresolved"


@pytest.mark.parametrize("record", [{}, {"refunded": True}, None])
def test_a_persons_differs_is_never_overruled(proven, world, record):
    case = proven.hand_over(1)
    world.reviewer.add_evidence(case, step("charge", check("differs", method="manual", detail="Wrong card")))
    if record is not None:
        proven.stripe.add(order=1, **record)
    proven.look(5)
    found = proven.step_of(case)
    assert (found["state"], found["checks"][-1]["result"]) == ("differs", "inconclusive")


def test_a_look_that_changes_no_state_raises_no_revision_and_cancels_nothing(proven, world):
    case = proven.hand_over(1)
    proven.look()
    retry = world.reviewer.decide(case, "retry")
    before, events = world.reviewer.read(case), world.reviewer.events(case)
    assert len(proven.look_for(500)) > 2
    assert world.reviewer.events(case) == events
    proven.stripe.faults = [500]
    proven.look_for(500)
    after = world.reviewer.read(case)
    assert after["revision"] == before["revision"]
    assert after["verdict"]["until"] > before["verdict"]["until"]
    assert world.agent.start(retry)["run"]


@pytest.mark.parametrize("first_is_settled", [False, True])
def test_two_transactions_that_match_one_record_stay_in_doubt(connected, world, first_is_settled):
    connected.save(queues=["payments", "support"])
    connected.stripe.add(order=1)
    first = connected.hand_over(1)
    if first_is_settled:
        connected.look()
        confirm = world.reviewer.decide(first, "confirm")
    hidden = connected.hand_over(1, agent=world.other_agent)
    connected.look_for(600)
    assert [connected.step_of(each)["state"] for each in (first, hidden)] == ["unresolved"] * 2
    page = world.viewer.browser().get(f"/escalations/{first['id']}").text
    assert "another step matches the same record" in page.lower()
    assert hidden["id"] not in page and hidden["key"] not in page
    if first_is_settled:
        assert world.agent.start(confirm, status=409)["state"] == "cancelled"

    world.reviewer.add_evidence(first, step("charge", check("present", method="manual", detail="Ours")))
    connected.look_for(600)
    assert [connected.step_of(each)["state"] for each in (first, hidden)] == ["confirmed", "unresolved"]


def test_a_record_that_another_transaction_was_answered_with_settles_nothing(proven, world):
    charge = proven.stripe.add(order=1)
    permit = ask(world.agent, {"id": "charge", "system": "stripe"})
    world.agent.post(f"/permits/{permit['id']}/result", {"outcome": "succeeded", "response": charge})
    case = proven.hand_over(1)
    proven.look()
    assert proven.step_of(case)["state"] == "unresolved"


def test_any_number_of_steps_may_change_one_record(connected):
    connected.save(lookups=[CHARGE | {"changes": True, "expect": {"captured": True}}])
    connected.stripe.add(order=1, at=earlier(days=2))
    cases = [connected.hand_over(1), connected.hand_over(1)]
    connected.look()
    assert [connected.step_of(each)["state"] for each in cases] == ["confirmed"] * 2


@pytest.mark.parametrize("attempts", [[], [attempt("unknown", 0)]])
def test_an_attempt_that_nobody_could_date_is_not_absent_beside_an_older_record(proven, attempts):
    attempts = [each | {"at": timezone.now()} for each in attempts]
    proven.stripe.add(order=1, at=earlier(days=2))
    cases = [proven.hand_over(order, charge_step() | {"attempts": attempts}) for order in (1, 2)]
    proven.look_for(200)
    assert [proven.step_of(each)["state"] for each in cases] == ["unresolved", "absent"]


def test_a_record_made_with_an_earlier_input_is_not_overlooked(connected):
    connected.save(lookups=[CHARGE | {"match": {"metadata.order": "{input.order}"}}])
    connected.stripe.add(order=1)
    sent = attempt(input={"order": 1, "amount": 5000})
    case = connected.hand_over(1, charge_step(sent, input={"order": 2, "amount": 5000}))
    connected.look()
    assert connected.read()["proven"]
    assert connected.step_of(case)["state"] == "unresolved"


def test_a_record_made_at_the_start_of_a_long_call_is_not_overlooked(proven):
    """The attempts ended ten minutes ago, and nothing says when they began."""
    proven.stripe.add(order=1, at=earlier(minutes=25))
    proven.stripe.add(order=2, at=earlier(minutes=35))
    cases = [proven.hand_over(order) for order in (1, 2)]
    proven.look()
    assert [proven.step_of(each)["state"] for each in cases] == ["unresolved", "absent"]
