"""Deadlines, the chain, lapsing claims, warnings and automatic looks."""

from datetime import datetime, timedelta

import pytest
import time_machine

from escalations.actions.sweep import sweep
from escalations.models import Escalation, Remediation
from reviewers.models import Reviewer
from tests.escalations.storms.storm import run, send
from tests.support.threads import at_once
from tests.support.world import NOON, World, ago, attempt, check, handoff, step

MINUTE, HOUR = 60, 3600


def configure(world, status=200, **changes):
    return world.manager.call("PATCH", "/queues/payments", changes, status)


def recorded(world, escalation, kind):
    return [event for event in world.manager.events(escalation) if event["kind"] == kind]


def steps(world, escalation):
    missed = (event["data"] for event in recorded(world, escalation, "deadline_missed"))
    return [(each["deadline"], each["step"], *(to.split("@")[0] for to in each["to"])) for each in missed]


def critical(world):
    configure(world, chain=[world.colleague.email, world.viewer.email])
    return world.agent.hand_over(handoff(severity="critical"))


def test_the_default_deadlines(world):
    allowed = {"critical": (5 / 60, 1), "high": (1 / 4, 4), "normal": (4, 48), "low": (24, 120)}
    for severity, hours in allowed.items():
        found = world.agent.hand_over(handoff(severity=severity))
        due = [datetime.fromisoformat(found[name]) for name in ("claim_due_at", "close_due_at")]
        assert due == [NOON + timedelta(hours=each) for each in hours]


def test_an_ignored_escalation_climbs_to_the_owner_who_hears_again_and_again(world):
    escalation = critical(world)
    world.wait(5 * MINUTE - 1)
    assert steps(world, escalation) == []
    world.wait(1)
    for _ in range(11):
        world.wait(5 * MINUTE)
    assert steps(world, escalation) == [
        ("claim", 1, "colleague"),
        ("claim", 2, "viewer"),
        *(("claim", step, "manager") for step in range(3, 8)),
        ("close", 8, "manager"),
    ]
    world.wait(HOUR)
    assert steps(world, escalation)[-1] == ("close", 9, "manager")
    after = world.manager.read(escalation)
    assert (after["state"], after["revision"], after["remediation"]) == ("open", 1, None)


def test_a_claim_stops_the_chain_until_the_time_to_close_and_acting_stands_it_down(world):
    escalation = critical(world)
    world.wait(5 * MINUTE)
    world.reviewer.do(escalation, "claim")
    world.wait(55 * MINUTE - 1)
    assert len(steps(world, escalation)) == 1
    world.wait(1)
    world.colleague.do(escalation, "notes", text="Anyone?")
    world.wait(5 * MINUTE)
    assert steps(world, escalation)[1:] == [
        ("close", 1, "colleague", "reviewer"),
        ("close", 2, "viewer", "reviewer"),
    ]
    world.reviewer.do(escalation, "notes", text="On the phone to the bank")
    world.wait(HOUR - 1)
    assert len(steps(world, escalation)) == 3
    world.wait(1)
    assert steps(world, escalation)[3:] == [("close", 1, "colleague", "reviewer")]
    row = Escalation.objects.get()
    assert (row.first_claimed_at, row.claim_missed, row.close_missed) == (
        NOON + timedelta(minutes=5),
        True,
        True,
    )


def test_after_downtime_nobody_is_skipped_or_told_twice(world):
    escalation = critical(world)
    world.wait(3 * 86400)
    sweep()
    assert steps(world, escalation) == [("close", 1, "colleague")]
    world.wait(5 * MINUTE)
    assert steps(world, escalation)[1:] == [("close", 2, "viewer")]


@pytest.mark.django_db(transaction=True)
def test_two_schedulers_fire_each_step_once():
    with time_machine.travel(NOON, tick=False) as clock:
        world = World(clock)
        escalations = [critical(world) for _ in range(4)]
        for _ in range(3):
            clock.shift(5 * MINUTE)
            at_once(2, lambda _: sweep())
        for escalation in escalations:
            assert [each[2] for each in steps(world, escalation)] == ["colleague", "viewer", "manager"]


@pytest.mark.parametrize(("minutes", "missed"), [(4, (False, False)), (6, (True, False)), (61, (True, True))])
def test_misses_are_stored_even_with_no_scheduler(world, minutes, missed):
    escalation = critical(world)
    world.wait(minutes * MINUTE, sweeping=False)
    world.reviewer.do(escalation, "close", outcome="unknown", revision=1, reason="Gave up")
    world.wait(86400)
    world.reviewer.do(escalation, "notes", text="Afterwards")
    assert Escalation.objects.values_list("claim_missed", "close_missed").get() == missed
    assert steps(world, escalation) == []


def test_the_chain_passes_over_those_who_cannot_see_it(world):
    escalation = critical(world)
    Reviewer.objects.filter(email=world.colleague.email).update(is_active=False)
    world.wait(5 * MINUTE)
    assert steps(world, escalation) == [("claim", 1, "viewer")]


def test_a_hold_does_not_hide_a_missed_time_to_close_but_stops_its_repeats(world):
    escalation = critical(world)
    world.reviewer.do(escalation, "hold", until=ago(-10 * HOUR), reason="The bank is shut")
    for _ in range(9):
        world.wait(HOUR)
    assert steps(world, escalation) == [("close", 1, "colleague", "reviewer")]
    world.wait(HOUR)
    assert len(steps(world, escalation)) == 2
    assert world.manager.read(escalation)["assignee"] == world.reviewer.email


def test_a_transfer_starts_the_new_queues_chain_and_keeps_the_time_to_close(world):
    escalation, admin = critical(world), world.person("admin", admin=True)
    world.wait(5 * MINUTE)
    moved = admin.do(escalation, "transfer", queue="support", reason="Theirs")
    assert moved["close_due_at"] == escalation["close_due_at"]
    world.wait(5 * MINUTE - 1)
    assert admin.events(escalation)[-1]["kind"] == "transferred"
    world.wait(1)
    assert admin.events(escalation)[-1]["data"] == {
        "deadline": "claim",
        "step": 1,
        "to": [world.outsider.email],
    }


def test_new_settings_retime_what_is_open(world):
    escalation = world.agent.hand_over(handoff())
    configure(world, deadlines={"NORMAL": {"close_seconds": 600}})
    changed = configure(world, deadlines={"normal": {"claim_seconds": 30}})
    assert changed["deadlines"]["normal"] == {"claim_seconds": 30, "close_seconds": 600}
    assert configure(world, **changed)["deadlines"] == changed["deadlines"]
    world.wait(30)
    assert steps(world, escalation) == [("claim", 1, "manager")]


def test_working_hours_count_only_for_their_severities(world):
    hours = {"time_zone": "america/new york", "start": "9:00", "days": ["Tuesday"], "severities": ["normal"]}
    configure(world, working_hours=hours)
    due = [world.agent.hand_over(handoff(severity=each))["claim_due_at"] for each in ("normal", "critical")]
    assert list(map(datetime.fromisoformat, due)) == [NOON + timedelta(hours=30), NOON + timedelta(minutes=5)]
    assert configure(world, working_hours={})["working_hours"] == {}


def test_bad_settings_name_the_field_and_change_nothing(world):
    before = configure(world)
    for changes, path in [
        ({"deadlines": {"urgent": {}}}, "deadlines.urgent"),
        ({"deadlines": {"low": {"claim": 5}}}, "deadlines.low.claim"),
        ({"deadlines": {"low": {"claim_seconds": 0}}}, "deadlines.low.claim_seconds"),
        ({"chain": [world.viewer.email, world.outsider.email]}, "chain[1]"),
        ({"working_hours": {"start": "08:00"}}, "working_hours.time_zone"),
        ({"working_hours": {"time_zone": "Mars/Olympus"}}, "working_hours.time_zone"),
        ({"working_hours": {"time_zone": "UTC", "days": []}}, "working_hours.days"),
        ({"working_hours": {"time_zone": "UTC", "end": "09:01"}}, "working_hours.end"),
        ({"looks": {"per_escalation": True}}, "looks.per_escalation"),
    ]:
        assert configure(world, 422, claim_lapses_seconds=5, **changes)["errors"][0]["path"] == path
    assert configure(world) == before


def test_a_claim_lapses_only_while_its_holder_could_act_and_does_not(world):
    configure(world, claim_lapses_seconds=600)
    escalation = world.agent.hand_over(handoff(step("charge", attempt(), check("absent"))))
    world.reviewer.do(escalation, "claim")
    world.wait(599)
    world.reviewer.do(escalation, "notes", text="Looking")
    world.wait(599)
    retry = world.reviewer.decide(escalation, "retry")
    world.wait(1200)
    world.agent.carry_out(retry, "failed")
    world.wait(599)
    world.colleague.do(escalation, "notes", text="Still there?")
    assert world.manager.read(escalation)["assignee"] == world.reviewer.email
    world.wait(1)
    after = world.manager.read(escalation)
    assert (after["assignee"], datetime.fromisoformat(after["claim_due_at"]).isoformat()) == (
        None,
        ago(-4 * HOUR),
    )
    assert len(recorded(world, escalation, "claim_lapsed")) == 1


def test_a_key_and_an_authority_are_each_warned_of_once_in_time(world):
    charge = step("charge", attempt(), idempotency={"key": "k", "expires_at": ago(-HOUR)})
    authority = {"authority": {"expires_at": ago(-2 * HOUR)}}
    escalation = world.agent.hand_over(handoff(charge, severity="high", transaction=authority))

    def warned():
        return [event["data"]["lapses"] for event in recorded(world, escalation, "lapse_warning")]

    world.wait(42 * MINUTE - 1)
    assert warned() == []
    world.wait(1)
    assert warned() == ["key"]
    assert world.manager.read(escalation)["verdict"]["reason"] == "key_protects"
    world.wait(63 * MINUTE)
    world.reviewer.do(escalation, "claim")
    world.wait(MINUTE)
    assert warned() == ["key", "authority"]
    world.manager.do(escalation, "renew", expires_at=ago(-HOUR), reason="The customer agreed")
    world.wait(45 * MINUTE)
    assert warned() == ["key", "authority", "authority"]


def test_no_warning_of_what_does_not_matter_or_is_past(world):
    configure(world, working_hours={"time_zone": "Pacific/Kiritimati"})
    key = {"key": "k", "expires_at": ago(-600)}
    escalations = [
        world.agent.hand_over(handoff(step("charge", attempt(), check("present"), idempotency=key))),
        world.agent.hand_over(handoff(transaction={"authority": {"expires_at": ago(5)}})),
        world.agent.hand_over(handoff(transaction={"authority": {"expires_at": "9999-12-31T23:59:59Z"}})),
    ]
    world.wait(1)
    assert [recorded(world, each, "lapse_warning") for each in escalations] == [[], [], []]


def pending(world):
    return world.agent.get("/remediations")["items"]


def test_the_first_look_comes_when_it_can_prove_absence_and_claims_nothing(world):
    configure(world, looks={"per_escalation": 3})
    charge = step("charge", attempt(seconds_ago=0), check("absent", lag_seconds=30))
    escalation = world.agent.hand_over(handoff(charge))
    world.wait(120 + 30 + 5)
    assert pending(world) == []
    world.wait(10)
    [look] = pending(world)
    assert (look["kind"], look["decided_by"], look["escalation_state"]) == ("verify", None, "open")
    after = world.agent.carry_out(look, "succeeded", step("charge", check("absent", lag_seconds=30)))
    assert (after["verdict"]["reason"], after["state"], after["assignee"]) == ("proven_absent", "open", None)
    world.wait(HOUR - 1)
    assert pending(world) == []
    world.wait(1)
    world.agent.carry_out(*pending(world), "succeeded", step("charge", check("present")))
    world.wait(HOUR)
    assert pending(world) == []
    assert world.manager.read(escalation)["state"] == "open"


def test_looks_keep_to_their_budget(world):
    configure(world, looks={"per_escalation": 2, "every_seconds": 600, "per_minute": 2})
    for _ in range(3):
        world.agent.hand_over(handoff(step("charge", attempt())))
    counts = []
    for seconds in (0, 120, 479, 1, 120, 6000):
        world.wait(seconds)
        counts.append(len([world.agent.carry_out(look, "failed") for look in pending(world)]))
    assert counts == [2, 1, 0, 2, 1, 0]


def test_a_look_gives_way_to_people(world):
    configure(world, looks={"per_escalation": 5, "every_seconds": 60})
    first = world.agent.hand_over(handoff(step("charge", attempt()), transaction={"id": "order"}))
    world.agent.hand_over(handoff(transaction={"id": "order"}))
    world.agent.hand_over(handoff(step("charge", attempt()), remediations=["abort"]))
    world.wait(0)
    assert len(pending(world)) == 1
    abort = world.reviewer.decide(first, "abort", reason="Cancelled by the customer")
    world.reviewer.do(first, "release")
    world.wait(600)
    assert [each["id"] for each in pending(world)] == [abort["id"]]


@pytest.mark.parametrize(
    "changes", [{}, {"looks": {"per_escalation": 1}, "second_approval": {"kinds": ["verify"]}}]
)
def test_no_look_unless_the_queue_allows_it(world, changes):
    configure(world, **changes)
    world.agent.hand_over(handoff(step("charge", attempt())))
    world.wait(HOUR)
    assert not Remediation.objects.exists()


def test_a_batch_of_checks_leaves_the_claim_and_the_hold(world):
    escalation = world.agent.hand_over(handoff(step("charge", attempt())))
    world.reviewer.do(escalation, "hold", until=ago(-HOUR), reason="Waiting")
    run(world, send(world.reviewer, "verify", [world.reviewer.read(escalation)]), 0.25)
    after = world.agent.carry_out(*pending(world), "succeeded", step("charge", check("inconclusive")))
    assert (after["state"], after["assignee"]) == ("on_hold", world.reviewer.email)
