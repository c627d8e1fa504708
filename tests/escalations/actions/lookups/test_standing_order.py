"""A standing order confirms what a connection finds as intended, and leaves everything else to people."""

import pytest
from django.utils import timezone

from escalations.actions.retention.after_restore import put_in_doubt
from escalations.models import Notification, Remediation
from escalations.notifications.pagers import pagerduty
from escalations.notifications.sending import notify
from reviewers.grants import Role
from tests.escalations.notifications.pagers import KEY, PagerDuty, work
from tests.escalations.pages.reading import Page, page_of
from tests.reviewers.visiting import audit, give, press, settings_page
from tests.support.connections import CHARGE, charge_step
from tests.support.jargon import jargon_in, readable_text
from tests.support.world import attempt, check, step

FIFTY = {"amount": {"value": "50.00", "currency": "EUR"}}
RECEIPT = {"id": "receipt", "irreversible": True, "needs_approval": False}
KINDS = ["verify", "retry", "confirm", "approve", "compensate"]


def order(person, limits, status=200):
    return person.call("PATCH", "/queues/payments", {"standing_order": {"under_amount": limits}}, status)


@pytest.fixture
def deputy(world):
    """A manager who does not own the queue, and has given it a standing order."""
    deputy = world.person("deputy", Role.MANAGER)
    order(deputy, {"EUR": "100"})
    return deputy


def arrive(connected, *steps, number=7, record=(), transaction=FIFTY, **fields):
    """Hand over a charge that timed out. The provider has it, unless `record` is None."""
    if record is not None:
        connected.stripe.add(order=number, **dict(record))
    fields = {"paused_actions": [RECEIPT], "remediations": KINDS, "failed_step": "charge"} | fields
    return connected.hand_over(number, *steps, transaction=transaction, **fields)


def settle(connected):
    connected.look(30)
    connected.world.wait(1)


def decisions():
    return list(Remediation.objects.order_by("pk").values_list("kind", "state"))


def confirmed(connected, **fields):
    case = arrive(connected, **fields)
    settle(connected)
    [pending] = connected.world.agent.get("/remediations?state=pending")["items"]
    return case, pending


def test_a_queue_has_none_until_a_manager_gives_one(connected, world):
    assert world.manager.get("/queues/payments")["standing_order"] == {"under_amount": {}, "given_by": None}
    case = arrive(connected)
    settle(connected)
    assert (world.agent.read(case)["verdict"]["reason"], decisions()) == ("already_applied", [])
    order(world.reviewer, {"EUR": "100"}, 403)
    assert order(world.manager, {"eur": 100})["standing_order"]["given_by"] == world.manager.email
    settle(connected)
    assert decisions() == [("confirm", "pending")]


def test_it_confirms_in_the_managers_name_and_is_counted_apart(connected, world, deputy):
    case, decision = confirmed(connected)
    assert (decision["decided_by"], decision["by_standing_order"]) == (deputy.email, True)
    waiting = page_of(world.viewer, case)
    assert f"The standing order of {deputy.email} decided" in waiting.text("#verdict")
    assert [each["step"] for each in world.agent.start(decision)["run"]] == ["receipt"]
    world.agent.report(decision)
    closed = world.agent.read(case)
    assert (closed["outcome"], closed["assignee"]) == ("reported", None)

    record = page_of(world.viewer, case, "/record")
    assert "Nobody was shown the evidence" in record.text(".decision")
    assert "What they saw" not in record.text()
    by_a_person = world.agent.hand_over(
        {
            "key": "k",
            "title": "T",
            "remediations": ["confirm"],
            "transaction": {"steps": [step("pay", attempt(), check("present"))]},
        }
    )
    world.agent.carry_out(world.reviewer.decide(by_a_person, "confirm"))
    summary = world.manager.get("/reports/summary")
    assert summary["remediations"] == {"confirm": {"succeeded": 1}, "standing_order": {"succeeded": 1}}
    assert summary["seconds_to_claim"]["count"] == 1
    listed = world.manager.get("/escalations?remediation=standing_order:succeeded")["items"]
    assert [each["id"] for each in listed] == [case["id"]]
    report = Page.open(world.manager, "/reports")
    assert report.texts("#remediations tbody th") == ["Continue", "Continue, by standing order"]
    for page in (waiting, record, report):
        assert not jargon_in(readable_text(str(page.html)))


@pytest.mark.parametrize("record", [None, {"amount": 5001}, {"status": "pending"}, {"refunded": True}])
def test_it_never_acts_on_anything_but_the_intended_record(connected, deputy, record):
    connected.prove()
    arrive(connected, record=record)
    settle(connected)
    connected.look(600)
    assert decisions() == []


@pytest.mark.parametrize(
    ("steps", "fields", "why"),
    [
        (list, {"transaction": {"amount": {"value": "100", "currency": "EUR"}}}, "only amounts under"),
        (list, {"transaction": {"amount": {"value": "-500", "currency": "EUR"}}}, "only amounts under"),
        (list, {"transaction": {"amount": {"value": "1", "currency": "USD"}}}, "no limit for USD"),
        (list, {"transaction": {}}, "no amount"),
        (
            list,
            {"transaction": FIFTY | {"preconditions": [{"description": "In stock", "met": False}]}},
            "not met",
        ),
        (list, {"paused_actions": [{"id": "receipt"}]}, "needs approval"),
        (list, {"reason": "reconciliation_failed"}, "more than whether"),
        (list, {"remediations": ["retry"]}, "cannot continue"),
        (lambda: [charge_step(), step("ship", attempt("rejected"))], {}, "tried before"),
        (lambda: [charge_step(), step("ship", attempt())], {}, "cannot continue"),
        (lambda: [charge_step(attempt(), check("present"), system="bank")], {}, "No connection"),
    ],
)
def test_what_it_leaves_to_people_says_why(connected, world, deputy, steps, fields, why):
    case = arrive(connected, *steps(), **fields)
    settle(connected)
    assert decisions() == []
    assert why in page_of(world.reviewer, case).text("#left-to-people")


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda c, case: c.world.reviewer.do(case, "claim"),
        lambda c, case: c.world.reviewer.add_evidence(
            case, step("charge", check("present", method="manual", detail="In the dashboard"))
        ),
        lambda c, case: c.save(lookups=[CHARGE | {"expect": {}}]),
        lambda c, case: c.hand_over(7, transaction={"id": case["transaction"]["id"]}, remediations=KINDS),
        lambda c, case: c.world.manager.call(
            "PATCH", "/queues/payments", {"second_approval": {"from_amount": {"EUR": "10"}}}
        ),
    ],
    ids=["claimed", "checked by hand", "nothing compared", "a second case", "a second person"],
)
def test_it_stands_back(connected, world, deputy, meanwhile):
    case = arrive(connected, charge_step(attempt(id="first")))
    meanwhile(connected, case)
    settle(connected)
    assert (world.agent.read(case)["verdict"]["reason"], decisions()) == ("already_applied", [])


def test_it_leaves_a_case_that_was_restored_from_a_backup(connected, world, deputy):
    case = arrive(connected, paused_actions=[])
    connected.look()
    put_in_doubt(timezone.now(), timezone.now())
    settle(connected)
    assert decisions() == []
    assert "restored from a backup" in page_of(world.reviewer, case).text("#left-to-people")


def test_new_evidence_cancels_it_and_it_applies_afresh_but_a_persons_no_is_final(connected, world, deputy):
    case, _ = confirmed(connected)
    world.agent.add_evidence(case, step("charge", check("present")))
    settle(connected)
    assert decisions() == [("confirm", "cancelled"), ("confirm", "pending")]
    world.reviewer.post(f"/remediations/{Remediation.objects.latest('pk').pk}/cancel", {})
    settle(connected)
    assert decisions() == [("confirm", "cancelled")] * 2


def test_one_that_expires_goes_back_to_every_reviewer_and_is_not_repeated(
    connected, world, deputy, settings, mailoutbox
):
    settings.EMAIL_ENABLED = True
    world.manager.call("PATCH", "/queues/payments", {"start_within_seconds": 600})
    confirmed(connected)
    notify()
    mailoutbox.clear()
    connected.look(601)
    settle(connected)
    notify()
    assert decisions() == [("confirm", "expired")]
    assert [world.reviewer.email] in [each.to for each in mailoutbox]


@pytest.mark.parametrize("limits", [{}, {"EUR": "20"}])
def test_ending_or_lowering_it_stops_a_decision_that_has_not_started(connected, world, deputy, limits):
    _, decision = confirmed(connected)
    order(deputy, limits)
    assert world.agent.start(decision, status=409)["code"] == "unsafe"
    settle(connected)
    assert decisions() == [("confirm", "cancelled")]


def test_its_end_is_not_mailed_once_the_queue_has_another(world, deputy, settings, mailoutbox):
    settings.EMAIL_ENABLED = True
    give(world, deputy, "reviewer", KINDS)
    world.wait(1)
    assert Notification.objects.filter(title__contains="has ended").exists()
    order(world.manager, {"EUR": "100"})
    notify()
    assert mailoutbox == []


def test_closing_by_it_resolves_the_pagers_incident(connected, world, deputy, monkeypatch):
    with PagerDuty().listening() as pager:
        monkeypatch.setitem(pagerduty.ENDPOINTS, "us", f"http://127.0.0.1:{pager.server_port}/")
        world.manager.call("PATCH", "/queues/payments", {"notify": [f"pagerduty://{KEY}"]})
        arrive(connected)
        notify()
        settle(connected)
        work(world)
        assert (decisions(), pager.states) == ([("confirm", "pending")], ["triggered"])
        world.agent.carry_out(*world.agent.get("/remediations?state=pending")["items"])
        work(world)
    assert pager.actions == ["trigger", "resolve"]


def test_it_ends_for_good_when_its_manager_loses_the_role(connected, world, deputy, settings, mailoutbox):
    _, decision = confirmed(connected)
    settings.EMAIL_ENABLED = True
    give(world, deputy, "reviewer", KINDS)
    assert world.agent.start(decision, status=409)["code"] == "unsafe"
    give(world, deputy, "manager", KINDS)
    arrive(connected, number=8)
    settle(connected)
    assert decisions() == [("confirm", "cancelled")]
    assert world.manager.get("/queues/payments")["standing_order"]["given_by"] is None
    assert any(f"{deputy.email} no longer has the access" in each for each in audit(world.manager))
    notify()
    assert any("standing order in payments has ended" in each.body for each in mailoutbox)


def test_the_page_asks_first_and_other_changes_leave_the_order_its_givers(world):
    asked = press(
        settings_page(world.manager, "queues/payments"), "Save all changes", 409, under_amount="€ 100"
    )
    assert world.manager.get("/queues/payments")["standing_order"]["given_by"] is None
    press(asked, "Give the standing order")
    other = world.person("other", Role.MANAGER)
    press(settings_page(other, "queues/payments"), "Save all changes", recurring_days="9")
    stored = {"under_amount": {"EUR": "100"}, "given_by": world.manager.email}
    assert world.manager.get("/queues/payments")["standing_order"] == stored
    press(settings_page(other, "queues/payments"), "Save all changes", under_amount="")
    assert world.manager.get("/queues/payments")["standing_order"] == {"under_amount": {}, "given_by": None}
