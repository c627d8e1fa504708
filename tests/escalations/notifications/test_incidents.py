"""The life of an incident, judged by the stand-in for PagerDuty."""

import random
from importlib import import_module

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from escalations.actions.retention.after_restore import put_in_doubt
from escalations.models import Address, Incident
from escalations.notifications.failures import LEASE
from escalations.notifications.pagers import states, syncing
from escalations.notifications.recipients import dispatch_notices
from escalations.notifications.sending import notify
from tests.escalations.actions.held_names.asking import close
from tests.escalations.monitoring.test_failing_work import failing_for, raising
from tests.escalations.notifications.pagers import KEY, fail, work
from tests.escalations.notifications.test_addresses import PAGE, set_addresses, submit
from tests.escalations.notifications.test_recipients import REVIEWERS, safe_to_retry
from tests.escalations.notifications.test_sending import said
from tests.escalations.pages.reading import Page
from tests.escalations.storms.storm import charges, reporting, run, send
from tests.support.threads import at_once
from tests.support.world import World, ago

pytestmark = pytest.mark.usefixtures("pager")

URL = f"pagerduty://{KEY}"
HOUR = 3600


@pytest.fixture
def world(world):
    set_addresses(world, URL)
    return world


def test_it_is_opened_once_acknowledged_by_a_claim_and_resolved_by_closing(world, pager):
    escalation = safe_to_retry(world, title="@here " + "long " * 50, severity="critical", summary="EVIDENCE")
    for _ in range(3):
        work(world, 300)
    world.manager.do(escalation, "transfer", assignee=world.reviewer.email, reason="Yours")
    work(world)
    [incident] = pager.incidents
    assert (incident["state"], incident["severity"]) == ("triggered", "critical")
    assert incident["summary"].startswith("[payments] New: \uff20here long")
    assert incident["links"][0]["href"] == escalation["url"]
    assert "1 open incident" in Page.open(world.manager, PAGE).text()

    world.reviewer.do(escalation, "hold", until=ago(-600), reason="Waiting for the bank")
    work(world)
    assert pager.states == ["acknowledged"]
    work(world, HOUR)
    world.agent.do(escalation, "withdraw")
    for _ in range(2):
        work(world, 60)
    assert (pager.states, pager.actions) == (["resolved"], ["trigger", "acknowledge", "resolve"])
    assert "EVIDENCE" not in str(pager.bodies)
    assert "No open incidents" in Page.open(world.manager, PAGE).text()
    work(world, 31 * 24 * HOUR)
    assert not Incident.objects.exists()


@pytest.mark.parametrize(
    "leave",
    [
        lambda world, it: world.agent.carry_out(world.reviewer.decide(it, "retry")),
        lambda world, it: world.manager.do(it, "transfer", queue="support", reason="Not ours"),
        lambda world, it: (world.agent.do(it, "withdraw"), world.manager.do(it, "erase", reason="Asked")),
        lambda world, it: set_addresses(world),
    ],
    ids=["remediated", "transferred", "erased", "address removed"],
)
def test_every_way_of_leaving_resolves_it(world, pager, leave):
    world.outsider.call("PATCH", "/queues/support", {"open_to_transfers": True})
    escalation = safe_to_retry(world)
    work(world)
    leave(world, escalation)
    work(world)
    assert pager.states == ["resolved"]


def test_a_transfer_between_queues_that_share_a_pager_leaves_one_open(world, pager):
    world.outsider.call("PATCH", "/queues/support", {"open_to_transfers": True, "notify": [URL]})
    escalation = fail(world)
    work(world)
    world.manager.do(escalation, "transfer", queue="support", reason="Not ours")
    work(world)
    assert [(each["group"], each["state"]) for each in pager.incidents] == [
        ("payments", "resolved"),
        ("support", "triggered"),
    ]


def test_an_outage_is_one_incident_until_its_last_case_closes(world, pager):
    cases = []
    for _ in range(3):
        cases += [fail(world), fail(world)]
        work(world, 20 * 60)
    world.reviewer.do(cases[3], "claim")
    for each in cases:
        work(world)
        assert pager.states == ["acknowledged"]
        world.agent.do(each, "withdraw")
    work(world)
    assert pager.actions == ["trigger", "acknowledge", "resolve"]


def test_a_batch_acknowledges_an_outage_and_its_last_result_resolves_it(world, pager):
    cases = charges(world, 3, "absent")
    work(world)
    batch = send(world.reviewer, "retry", cases)
    run(world, batch, 0.25, reporting(world))
    work(world)
    assert pager.states == ["acknowledged"]
    run(world, batch, 10, reporting(world))
    work(world)
    assert pager.actions == ["trigger", "acknowledge", "resolve"]


def test_someone_who_closes_one_case_of_an_outage_has_acknowledged_it(world, pager):
    first, _ = charges(world, 2, "absent")
    work(world)
    close(world.reviewer, first, "did_not_happen")
    work(world)
    assert pager.states == ["acknowledged"]


@pytest.mark.parametrize("reader", ["refresh", "is_any_still_true"])
def test_a_case_that_cannot_be_read_still_pages_and_holds_up_no_mail(world, pager, mail, monkeypatch, reader):
    monkeypatch.setattr(syncing, reader, raising(ValueError()))
    fail(world)
    assert (mail.reached(), pager.states) == (REVIEWERS, ["triggered"])


def test_an_incident_that_cannot_be_refreshed_holds_up_no_other(world, pager, monkeypatch):
    cases = [fail(world, error) for error in ("Declined", "No stock", "Bad address")]
    work(world)
    broken = {Incident.objects.first().pk}
    monkeypatch.setattr(states, "refresh", failing_for(states.refresh, lambda each: each.pk in broken))
    for each in cases:
        world.agent.do(each, "withdraw")
    work(world)
    assert sorted(pager.states) == ["resolved", "resolved", "triggered"]
    broken.clear()
    work(world)
    assert pager.states == ["resolved"] * 3


def test_a_worse_case_or_a_later_outage_does_not_hide_in_an_acknowledged_incident(world, pager):
    first = fail(world)
    work(world)
    world.reviewer.do(first, "claim")
    world.wait(31 * 60)
    for severity in ("normal", "high", "low"):
        fail(world, severity=severity)
        work(world)
    assert [(each["severity"], each["state"]) for each in pager.incidents] == [
        ("warning", "acknowledged"),
        ("warning", "triggered"),
        ("error", "triggered"),
    ]


def test_many_causes_at_once_share_an_incident_but_a_critical_one_has_its_own(world, pager):
    for letter in "ghijklmnop":
        fail(world, f"Error {letter}")
    fail(world, "Worst", severity="critical")
    work(world)
    assert len(pager.incidents) == 7
    assert [each["summary"] for each in pager.incidents if "more" in each["summary"]] == [
        "[payments] New: A charge timed out (and 4 more)"
    ]


def test_cases_that_close_as_fast_as_they_come_page_once(world, pager):
    for _ in range(6):
        escalation = fail(world)
        work(world)
        world.agent.do(escalation, "withdraw")
        work(world, 5)
    fail(world)
    work(world)
    assert pager.states == ["resolved"]
    work(world, 60)
    assert pager.states == ["resolved", "triggered"]


def test_the_workers_queries_do_not_grow_with_an_outage(world):
    def queries(count):
        for _ in range(count):
            fail(world, f"Error {'x' * count}")
        with CaptureQueriesContext(connection) as captured:
            notify()
        return len(captured)

    queries(1)
    assert queries(2) == queries(6)


def test_a_released_case_pages_again_only_once_its_time_to_claim_has_passed(world, pager):
    escalation = fail(world, severity="high")
    work(world)
    world.reviewer.do(escalation, "claim")
    work(world)
    world.reviewer.do(escalation, "release")
    work(world, 14 * 60)
    assert pager.states == ["acknowledged"]
    for seconds in (60, 15 * 60):
        work(world, seconds)
        assert pager.states == ["resolved", "triggered"]
    assert pager.incidents[1]["summary"] == "[payments] Deadline missed: A charge timed out"
    world.colleague.do(escalation, "claim")
    work(world)
    assert pager.states == ["resolved", "acknowledged"]


@pytest.mark.parametrize(
    ("is_on_hold", "expected"), [(False, ["acknowledged"]), (True, ["resolved", "triggered"])]
)
def test_the_rest_of_an_outage_pages_again_only_if_nobody_is_working_on_it(
    world, pager, is_on_hold, expected
):
    first, _ = fail(world, severity="high"), fail(world, severity="high")
    work(world)
    world.reviewer.do(first, "claim")
    if is_on_hold:
        world.reviewer.do(first, "hold", until=ago(-24 * HOUR), reason="Waiting for the bank")
    for _ in range(3):
        work(world, 15 * 60)
    assert pager.states == expected


def test_an_address_for_missed_deadlines_pages_for_a_held_case_until_its_holder_acts(world, pager):
    submit(world, do="save", address=Address.objects.get().pk, topics="deadline")
    escalation = fail(world, severity="critical")
    world.reviewer.do(escalation, "claim")
    work(world)
    assert pager.states == []
    work(world, HOUR)
    work(world)
    assert pager.states == ["triggered"]
    world.reviewer.do(escalation, "notes", text="On it")
    work(world)
    assert pager.states == ["acknowledged"]


@pytest.mark.parametrize("action", ["claim", "withdraw"])
def test_what_was_dealt_with_during_the_pagers_outage_pages_nobody(world, pager, action):
    pager.fault = 503
    escalation = fail(world)
    work(world)
    (world.reviewer if action == "claim" else world.agent).do(escalation, action)
    pager.fault = None
    work(world, 31)
    assert (pager.incidents, pager.actions.count("trigger")) == ([], 1)


def test_a_reminder_that_a_manager_put_off_during_the_pagers_outage_pages_only_when_due(world, pager):
    submit(world, do="save", address=Address.objects.get().pk, topics="deadline")
    pager.fault = 429
    fail(world, severity="critical")
    work(world, 300)
    more = {"deadlines": {"critical": {"claim_seconds": 900, "close_seconds": HOUR}}}
    world.manager.call("PATCH", "/queues/payments", more)
    pager.fault = None
    work(world, 38)
    assert (len(pager.posts), pager.states) == (1, [])
    work(world, 600)
    assert pager.states == ["triggered"]


@pytest.mark.parametrize("answer", ["approve", "cancel"])
def test_an_address_for_proposals_is_acknowledged_by_the_second_person(world, pager, answer):
    submit(world, do="save", address=Address.objects.get().pk, topics="proposal")
    world.manager.call("PATCH", "/queues/payments", {"second_approval": {"kinds": ["retry"]}})
    proposed = world.reviewer.decide(safe_to_retry(world), "retry")
    work(world)
    assert pager.states == ["triggered"]
    world.colleague.post(f"/remediations/{proposed['id']}/{answer}", {})
    work(world)
    assert pager.states == ["acknowledged"]


def test_a_429_is_waited_out_and_a_400_is_not_tried_again(world, pager):
    pager.fault = 429
    escalation = fail(world)
    work(world)
    pager.fault = 400
    work(world, 29)
    assert len(pager.posts) == 1
    for seconds in (9, HOUR):
        work(world, seconds)
    assert len(pager.posts) == 2
    assert "will not be tried again" in said(world, escalation)[-1]
    world.agent.do(escalation, "withdraw")
    work(world)
    assert "400. Check the integration key" in Page.open(world.manager, PAGE).text()


def test_a_trigger_that_takes_effect_after_the_resolution_is_resolved_too(world, pager):
    pager.fault = 504
    escalation = fail(world)
    work(world)
    pager.fault = None
    world.agent.do(escalation, "withdraw")
    work(world, 2)
    pager.receive(pager.posts[0])
    assert pager.states == ["triggered"]
    work(world, 60)
    assert pager.states == ["resolved"]


def test_a_worker_that_stalls_past_its_lease_leaves_nothing_open(world, pager):
    escalation = fail(world)
    dispatch_notices()
    stalled = syncing._lease()
    world.agent.do(escalation, "withdraw")
    for seconds in (LEASE.total_seconds(), HOUR):
        work(world, seconds)
    syncing._sync(*stalled)
    assert pager.states == ["triggered"]
    work(world)
    assert pager.states == ["resolved"]


@pytest.mark.parametrize("seed", range(3))
def test_no_faults_page_twice_for_a_case_or_leave_its_incident_open(world, pager, monkeypatch, seed):
    def die(*arguments):
        raise SystemExit

    chance = random.Random(seed)
    plans = [
        [(world.reviewer, "claim")] * chance.randrange(2) + [(world.agent, "withdraw")] for _ in range(3)
    ]
    cases = [fail(world, f"Error {letter}", title=letter) for letter in "xyz"]
    pager.fault, pager.acts_despite_fault = 500, True
    work(world)
    while waiting := [number for number, plan in enumerate(plans) if plan]:
        pager.fault, pager.acts_despite_fault = chance.choice(
            [(None, False), (429, False), (500, False), (500, True)]
        )
        with monkeypatch.context() as patched:
            if chance.random() < 0.3:
                patched.setattr(syncing, "_record", die)
            try:
                work(world, chance.choice([1, 30, 61]))
            except SystemExit:
                assert Incident.objects.filter(leased=True).exists()
        number = chance.choice(waiting)
        who, action = plans[number].pop(0)
        who.do(cases[number], action)
    pager.fault = None
    work(world, 300)
    titles = [each["summary"] for each in pager.incidents]
    assert len(titles) == len(set(titles)) == 3
    assert set(pager.states) == {"resolved"}


def test_a_restore_pages_again_for_what_reopened_and_finds_the_incident_of_a_lost_handoff(world, pager):
    backed_up = fail(world, title="Backed up")
    work(world)
    with transaction.atomic():
        world.agent.do(backed_up, "withdraw")
        fail(world, "Declined", key="lost", title="Lost")
        work(world)
        transaction.set_rollback(True)
    assert pager.states == ["resolved", "triggered"]

    put_in_doubt(timezone.now(), timezone.now())
    sent_again = fail(world, "Declined", key="lost", title="Lost")
    work(world)
    world.agent.do(sent_again, "withdraw")
    work(world)
    assert [(each["summary"].split(": ")[1], each["state"]) for each in pager.incidents] == [
        ("Backed up", "resolved"),
        ("Lost", "resolved"),
        ("Backed up", "triggered"),
    ]


def test_a_changed_key_resolves_at_the_old_service_and_the_next_reminder_pages_the_new(world, pager):
    fail(world, severity="critical")
    work(world)
    set_addresses(world, f"pagerduty://{'n' * 32}")
    work(world, 300)
    assert [(each["name"][0], each["state"]) for each in pager.incidents] == [
        (KEY, "resolved"),
        ("n" * 32, "triggered"),
    ]


@pytest.mark.parametrize(("fault", "shown"), [(None, "Test sent"), (500, "Test failed")])
def test_a_test_pages_and_then_resolves_even_if_the_address_is_removed(world, pager, fault, shown):
    pager.fault, pager.acts_despite_fault = fault, True
    submit(world, do="test", address=Address.objects.get().pk)
    work(world)
    assert (pager.states, shown in Page.open(world.manager, PAGE).text()) == (["triggered"], True)
    set_addresses(world)
    work(world, 60)
    assert pager.states == ["resolved"]


def test_a_message_that_was_waiting_before_the_upgrade_becomes_an_incident(world, pager):
    Address.objects.update(service="Pager Duty")
    escalation = fail(world)
    dispatch_notices()
    rename = import_module("escalations.migrations.0021_pager_incidents").Migration.operations[-1]
    connection.cursor().execute(rename.sql)
    for _ in range(2):
        work(world)
    world.agent.do(escalation, "withdraw")
    work(world)
    assert pager.actions == ["trigger", "resolve"]


def test_workers_racing_send_each_change_once(transactional_db, pager):
    world = World()
    set_addresses(world, URL)
    for _ in range(4):
        fail(world)
    at_once(4, lambda _: notify())
    assert pager.actions == ["trigger"]
