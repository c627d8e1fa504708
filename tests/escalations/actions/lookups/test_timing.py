"""When a connection looks: on arrival, as time passes, when a person asks, and after closing."""

import threading
from types import SimpleNamespace

import pytest

from escalations.actions.batches.pacing import advance
from escalations.actions.lookups import reading, rounds, trials
from escalations.domain.lookups.timing import MOST_LOOKS
from tests.escalations.storms.storm import send
from tests.support.connections import charge_step
from tests.support.world import attempt, step

DAY = 86_400


def close(world, case, outcome):
    world.reviewer.do(
        case, "close", outcome=outcome, revision=world.reviewer.read(case)["revision"], reason="Seen"
    )


def test_it_looks_on_arrival_at_the_settle_time_and_then_with_growing_gaps_within_a_budget(proven):
    case = proven.hand_over(1, charge_step(attempt(seconds_ago=0)))
    assert proven.look_for(124) == [0]
    assert proven.step_of(case)["state"] == "unresolved"
    assert proven.look_for(500) == [1, 61, 181, 421]
    assert proven.step_of(case)["state"] == "absent"
    assert len(proven.look_for(30 * DAY)) == MOST_LOOKS - 5


def test_a_page_read_before_the_settle_time_proves_nothing_however_late_it_is_stored(proven, world):
    case = proven.hand_over(1, charge_step(attempt(seconds_ago=120)))
    proven.stripe.before_get = lambda: world.clock.shift(30)
    proven.look()
    assert proven.step_of(case)["state"] == "unresolved"


def test_an_outage_of_the_provider_is_shown_uses_no_looks_and_ends_by_itself(proven):
    proven.stripe.faults = [503] * 40
    case = proven.hand_over(1)
    assert len(proven.look_for(3600)) < 20
    assert proven.read()["health"]["error"] == "The provider answered 503."
    assert [each["result"] for each in proven.step_of(case)["checks"]] == ["inconclusive"]
    proven.stripe.faults = []
    proven.look_for(300)
    assert (proven.step_of(case)["state"], proven.read()["health"]["failing_since"]) == ("absent", None)


def test_nothing_is_sent_before_a_retry_after_has_passed_whoever_asks(proven, world):
    proven.stripe.faults = [429]
    case = proven.hand_over(1)
    proven.look()
    world.reviewer.decide(case, "verify")
    proven.look(29)
    assert proven.try_on(case)["cause"] == "rate_limited"
    assert "asked for a pause" in proven.step_of(case)["checks"][-1]["detail"]
    assert len(proven.stripe.requests) == 1
    proven.look_for(15)
    assert proven.step_of(case)["state"] == "absent"


def test_every_request_takes_its_turn_under_the_connections_rate(connected, monkeypatch):
    connected.save(per_second=0.1)
    case, waits = connected.hand_over(1), []
    monkeypatch.setattr(reading, "time", SimpleNamespace(monotonic=lambda: 0, sleep=waits.append))
    monkeypatch.setattr(trials, "_SECONDS", 25)
    # The turns go by the database's clock, so stop that too.
    monkeypatch.setattr(reading, "_TAKE_TURN", reading._TAKE_TURN.replace("clock_timestamp()", "now()"))
    details = [connected.try_on(case)["detail"] for _ in range(5)]
    assert (waits, len(connected.stripe.requests)) == ([10, 20], 3)
    assert details[3:] == [reading.OUT_OF_TIME] * 2


def test_check_again_says_so_when_its_connection_has_been_deleted(proven, world):
    case = proven.hand_over(1, remediations=["retry"])
    proven.admin.call("DELETE", "/connections/stripe")
    assert world.reviewer.decide(case, "verify")["state"] == "failed"
    assert world.reviewer.read(case)["remediations"] == ["retry"]


def test_a_round_takes_no_thread_beyond_its_share(proven, monkeypatch):
    proven.hand_over(1)
    monkeypatch.setattr(rounds, "_threads", threading.Semaphore(0))
    proven.look()
    assert proven.stripe.requests == []
    assert rounds.due_connections().exists()


@pytest.mark.parametrize("agent", ["gone", "cannot check", "retired"])
def test_check_again_needs_no_agent(proven, world, agent):
    case = proven.hand_over(1, remediations=["retry"] if agent == "cannot check" else ["verify", "retry"])
    proven.look()
    if agent == "retired":
        type(world.agent.record).objects.update(retired_at="2026-01-01T00:00Z")
    proven.stripe.add(order=1)
    address = f"/escalations/{case['id']}/decide/verify"
    browser = world.reviewer.browser()
    assert address in browser.get(f"/escalations/{case['id']}").text
    world.reviewer.decide(case, "verify")
    proven.look()
    after = world.reviewer.read(case)
    assert (after["state"], after["remediation"]["state"]) == ("open", "succeeded")
    assert proven.step_of(case)["state"] == "confirmed"


def test_a_living_agent_is_still_asked_when_the_connection_cannot_tell(connected, world):
    case = connected.hand_over(1)
    world.agent.get("/remediations")
    asked = world.reviewer.decide(case, "verify")
    connected.look()
    assert world.agent.start(asked)["kind"] == "verify"


def test_a_group_is_checked_with_shared_pages_and_no_agent(proven, world):
    cases = [proven.hand_over(order, remediations=["confirm"]) for order in range(12)]
    proven.look()
    for order in range(6):
        proven.stripe.add(order=order)
    world.wait(1)
    batch = send(world.reviewer, "verify", [world.reviewer.read(each) for each in cases], per_second=1)
    advance(batch["id"])
    proven.look()
    for _ in range(len(cases) + 1):
        advance(batch["id"])
    batch = world.reviewer.get(f"/batches/{batch['id']}")
    assert (batch["state"], batch["counts"]["succeeded"]) == ("done", 12)
    assert [proven.step_of(each)["state"] for each in cases] == ["confirmed"] * 6 + ["absent"] * 6
    assert len(proven.stripe.requests) == 2


def test_cases_that_keep_arriving_wait_to_share_their_pages(proven):
    for order in range(30):
        proven.hand_over(order)
        proven.look(1)
    assert len(proven.stripe.requests) <= 5


def test_a_retry_is_confirmed_afterwards_and_a_late_landing_opens_a_case(proven, world):
    case = proven.hand_over(1, charge_step(attempt("error", status_code=500)))
    proven.look()
    retry = world.reviewer.decide(case, "retry")
    world.agent.start(retry)
    charge = proven.stripe.add(order=1)
    world.wait(1)
    world.agent.report(retry, "succeeded", step("charge", attempt("succeeded", 0, response=charge)))
    proven.look_for(DAY)
    assert (proven.step_of(case)["state"], len(proven.cases_of(case))) == ("confirmed", 1)

    proven.stripe.add(order=1)
    proven.look_for(DAY)
    closed, opened = proven.cases_of(case)
    assert (opened["origin"], opened["follows"], opened["state"]) == ("late_evidence", closed["id"], "open")
    assert "duplicate_commitment" in opened["patterns"]


@pytest.mark.parametrize("outcome", ["did_not_happen", "unknown"])
def test_a_charge_that_lands_after_closing_opens_a_case(connected, world, outcome):
    if outcome == "did_not_happen":
        connected.prove()
    case = connected.hand_over(1)
    connected.look()
    close(world, case, outcome)
    revision = world.reviewer.read(case)["revision"]
    connected.look_for(2 * DAY)
    assert world.reviewer.read(case)["revision"] == revision
    connected.stripe.add(order=1)
    connected.look_for(DAY / 2)
    assert [each["origin"] for each in connected.cases_of(case)] == ["handoff", "late_evidence"]


def test_the_watch_ends_and_takes_an_ordinary_refund_for_no_news(proven, world):
    charge = proven.stripe.add(order=1)
    case = proven.hand_over(1)
    proven.look()
    close(world, case, "happened")
    charge["refunded"] = True
    assert proven.look_for(30 * DAY)[-1] == 3 * DAY
    assert len(proven.cases_of(case)) == len(proven.step_of(case)["checks"]) == 1


def test_a_second_charge_beside_a_refunded_one_opens_a_case(proven, world):
    proven.stripe.add(order=1, refunded=True)
    case = proven.hand_over(1)
    proven.look()
    close(world, case, "attested")
    proven.stripe.add(order=1)
    proven.look_for(600)
    assert len(proven.cases_of(case)) == 2


def test_watching_does_not_prolong_retention(proven, world, settings):
    settings.RETENTION_DAYS = 1
    case = proven.hand_over(1)
    proven.look()
    close(world, case, "did_not_happen")
    proven.look_for(DAY)
    world.wait(1)
    assert world.reviewer.read(case)["erased_at"]
    proven.stripe.requests.clear()
    proven.look_for(DAY)
    assert proven.stripe.requests == []
