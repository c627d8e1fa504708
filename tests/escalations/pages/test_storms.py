import gc
from datetime import UTC, datetime

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test.utils import CaptureQueriesContext

from escalations.models import Batch
from escalations.pages.storms import live, scope
from tests.escalations.pages.reading import Page
from tests.escalations.storms.exporting import group_url, press, upload
from tests.escalations.storms.storm import charge, charges, counts, reporting, run, send
from tests.escalations.storms.test_provider_export import SAMPLE
from tests.support.world import ago, check, step
from transactions.models import Check


def test_each_part_offers_its_fitting_action_to_those_who_may(world):
    charges(world, 3, "present"), charges(world, 2, "absent", first=10), charge(world, 20)
    page = Page.open(world.reviewer, group_url())
    assert page.text("#all-open") == "6 open"
    assert page.texts(".parts .primary") == ["Continue 3", "Retry 2"]
    assert "EUR 300.00" in page.text("#part-confirm")
    assert page.text("#about-parts b") == "charge"
    assert len(Page.open(world.viewer, page.html.select_one("#list-retry")["href"]).texts(".row")) == 2
    assert Page.open(world.viewer, group_url()).texts("#live .button") == []
    assert "6 open EUR 600.00" in Page.open(world.viewer, "/groups").text(".storm")


def test_a_group_counts_those_that_wait_in_a_batch_once(world):
    first, second, held, _ = charges(world, 4, "absent")
    send(world.reviewer, "retry", [first, second])
    world.reviewer.do(held, "hold", until=ago(-3600), reason="Asked the provider")
    page = Page.open(world.reviewer, group_url())
    assert "2 waiting in a bulk decision; 1 on hold." in page.text("#part-retry")
    assert (page.text("#all-open"), page.texts(".parts .primary")) == ("4 open", ["Retry 1"])


def test_a_preview_warns_of_a_second_case_for_the_same_order_and_amount(world):
    def twins(number, amount, twin_amount):
        def one(own, value, *checks):
            money = value and {"value": value, "currency": "EUR"}
            return charge(
                world, own, *checks, transaction={"references": {"order": str(number)}, "amount": money}
            )

        one(number, amount, "absent")
        return one(number + 10, twin_amount)

    world.agent.do(twins(1, "5", "5"), "withdraw")
    world.wait(25 * 3600, sweeping=False)
    world.agent.add_evidence(
        world.viewer.get("/escalations?q=order-1001")["items"][0], step("charge", check("absent"))
    )
    twins(2, "5", "5.00"), twins(3, None, None), twins(4, "5", "6")
    world.agent.do(twins(5, "7", "7"), "withdraw")
    preview = Page.open(world.reviewer, f"{group_url()}/decide/retry?part=retry").text()
    assert "Retry 5 cases" in preview
    assert "with 3. Another case has the same references and amount." in preview
    assert all(key in preview for key in ("order-1002", "order-1003", "order-1005"))
    assert gc.isenabled()


@pytest.mark.parametrize("customer", ["C-1", "Zo\u00eb \x00 \ud83d \\u0000 '%s\""])
def test_the_order_of_the_references_hides_no_second_case(world, customer):
    references = {"order": "7", "customer": customer}
    charge(world, 1, "absent", transaction={"references": references})
    charge(world, 2, transaction={"references": dict(reversed(references.items()))})
    preview = Page.open(world.reviewer, f"{group_url()}/decide/retry?part=retry").text()
    assert "Another case has the same references and amount." in preview


def test_a_batch_acts_on_what_its_preview_showed(world):
    first, changed, held = charges(world, 3, "absent")
    unmet = {"preconditions": [{"description": "In stock", "met": False}]}
    warned = charge(world, 5, "absent", transaction=unmet)
    world.colleague.do(held, "claim")
    preview = Page.open(world.reviewer, f"{group_url()}/decide/retry?part=retry")
    assert preview.texts(".runs tbody :is(th, .money)") == [
        "charge cards",
        "3",
        "email Cannot be undone",
        "3",
    ]
    for said in (
        "3 cases EUR 300.00",
        "with 1. Something that had to be true first is not. order-1005",
        "1 claimed by someone",
    ):
        assert said in preview.text()
    charge(world, 9, "absent")
    world.colleague.do(held, "release")
    world.agent.add_evidence(changed, step("charge", check("absent", detail="Again")))

    refused = preview.submit({"Reason": "Provider is back", "Pace": "fast"}, status=422)
    assert refused.typed()["reason"] == "Provider is back"
    refused.submit({"Pace": "2,5"})

    batch = Batch.objects.get()
    assert (batch.per_second, batch.reason) == (2.5, "Provider is back")
    assert {str(item.escalation_id) for item in batch.items.all()} == {first["id"], warned["id"]}


def test_a_proposed_batch_waits_under_needs_your_approval(world):
    world.manager.call("PATCH", "/queues/payments", {"second_approval": {"from_amount": {"EUR": 250}}})
    found = charges(world, 3, "absent")
    batch = send(world.reviewer, "retry", found)
    for person in (world.reviewer, world.viewer):
        assert Page.open(person, "/?view=approval").texts(".banner, #count-approval") == [""]
    inbox = Page.open(world.colleague, "/?view=approval")
    assert inbox.text("#count-approval") == "1"
    assert "Retry 3 cases EUR 300.00" in inbox.text(".banner")
    assert (
        "waiting in the bulk decision Retry 3"
        in Page.open(world.viewer, f"/escalations/{found[0]['id']}").text()
    )
    review = Page.open(world.colleague, inbox.html.select_one(".banner")["href"])
    assert "3 of these steps cannot be undone" in review.text()
    assert review.texts(".items td") == ["EUR 100.00", "Waiting"] * 3

    review.browser.post(f"/batches/{batch['id']}/steer", {"action": "approve"})

    run(world, batch, 1, reporting(world, "failed"))
    assert counts(world.viewer, batch) == {"failed": 3}
    assert Page.open(world.viewer, f"/batches/{batch['id']}").texts(".items .badge") == ["Failed"] * 3


def test_a_page_that_has_not_changed_is_not_sent_again(world):
    found = charges(world, 3)
    send(world.reviewer, "verify", found)
    page = Page.open(world.reviewer, group_url())
    poll, headers = page.html.select_one("#live")["hx-get"], {"HX-Request": "true", "HX-Target": "live"}
    assert page.browser.get(poll, headers=headers).status_code == 204
    world.agent.add_evidence(found[0], step("charge", check("present")))
    assert "Continue 1" in page.browser.get(poll, headers=headers).content.decode()


def test_a_larger_group_is_polled_less_often(world, monkeypatch):
    send(world.reviewer, "verify", charges(world, 3))
    assert "every 1s" in Page.open(world.viewer, group_url()).html.select_one("#live")["hx-trigger"]
    monkeypatch.setattr(live, "_ADDED_UP_PER_SECOND", 1)
    assert "every 3s" in Page.open(world.viewer, group_url()).html.select_one("#live")["hx-trigger"]


ANSWERS = {
    "Status “succeeded”": "done",
    "Status “failed”": "failed",
    "Status “pending”": "pending",
    "Type “charge”": "write",
    "Type “refund”": "undo",
    "Type “fee”": "other",
    "Amounts are in": "whole",
    "Exported at": "2026-03-02T11:59",
    "Its period starts": "2026-03-02T11:00",
    "I state that": "on",
}


def test_an_export_is_previewed_then_recorded_as_checks_by_hand(world):
    found = charges(world, 8, amount="1240.50")
    form = upload(world.reviewer, SAMPLE)
    assert "Say what “succeeded” means" in press(form, status=422).text()
    assert "in the future" in press(form, ANSWERS | {"Exported at": "2026-03-02T12:01"}, 422).text()
    preview = press(form, ANSWERS)
    assert preview.texts(".result summary b") == ["1", "2", "3", "1", "1"]
    assert "nothing was recorded" in press(preview, {"Exported at": "2026-03-02T11:58"}, record="yes").text()
    assert not Check.objects.exists()
    late = charge(world, 60)
    world.agent.add_evidence(
        found[7], {"id": "charge", "attempts": [{"at": "2026-03-02T11:51:00Z", "outcome": "timeout"}]}
    )

    press(preview, status=302, record="yes")

    assert [world.viewer.read(each)["verdict"]["reason"] for each in [*found, late]] == [
        *(
            "already_applied",
            "differs",
            "differs",
            "not_established",
            "proven_absent",
            "compensated",
            "differs",
        ),
        *["not_established"] * 2,
    ]
    made = {(each.method, each.made_by.email, f"{each.at:%H:%M}") for each in Check.objects.all()}
    assert made == {("manual", world.reviewer.email, "11:59")}
    assert (
        "Recorded 6 checks from the export. 1 changed"
        in Page(preview.browser, preview.browser.get(group_url())).text()
    )


def test_an_ambiguous_amount_gets_a_message_and_keeps_the_form(world):
    charges(world, 8, amount="1240")
    refused = press(
        upload(world.reviewer, SAMPLE.replace("1240.50", "1.240").replace("124.05", "124")), ANSWERS, 422
    )
    assert "Line 2: “1.240” could be 1.240 or 1240" in refused.text()
    assert "Did happen 1" in press(refused, {"Decimal mark": "comma"}).text()
    assert "no table" in upload(world.reviewer, "hello", 422).text()


def test_an_export_that_lacks_a_known_charge_proves_no_absence(world):
    charges(world, 8, amount="1240.50")
    charge(world, 70, "present", seconds_ago=4000)
    charge(world, -13, "present")
    world.wait(60, sweeping=False)
    answers = ANSWERS | {"Exported at": "2026-03-02T12:00:30"}
    assert "Did not happen 2" in press(upload(world.reviewer, SAMPLE), answers).text()

    charge(world, 71, "present")
    world.wait(60, sweeping=False)
    preview = press(upload(world.reviewer, SAMPLE), answers | {"Exported at": "2026-03-02T12:01:30"}).text()
    assert "Did not happen" not in preview
    assert "it lacks “1071”, which is known to have happened" in preview


def test_a_time_that_came_twice_dates_the_checks_by_the_earlier(world):
    world.clock.move_to(datetime(2026, 10, 25, 2, tzinfo=UTC))
    charges(world, 8, amount="1240.50", seconds_ago=7200)
    form = upload(world.reviewer, SAMPLE)
    form.browser.cookies["zone"] = "Europe/Berlin"
    times = {"Exported at": "2026-10-25T02:30", "Its period starts": "2026-10-25T01:00"}
    press(press(form, ANSWERS | times), status=302, record="yes")
    assert {each.at for each in Check.objects.all()} == {datetime(2026, 10, 25, 0, 30, tzinfo=UTC)}


@pytest.mark.parametrize("size", [2 * 2**20 + 1, 5 * 2**20])
def test_a_file_over_the_limit_is_refused(world, size):
    charge(world, 1)
    assert "The limit is 2 MiB" in upload(world.reviewer, "x" * size, 422).text()


def test_two_transactions_for_one_order_are_pointed_out(world):
    first, _ = charges(world, 2, "absent")
    charge(world, 5, "absent", transaction={"references": {"order": "1000"}})
    charge(world, 6, "absent", amount="5", transaction={"references": {"order": "1001"}})
    url = f"{group_url()}/decide/retry?part=retry"
    assert "with 2. Another case has the same" in Page.open(world.reviewer, url).text()
    world.agent.carry_out(world.reviewer.decide(first, "retry"))
    assert "with 1. Another case has the same" in Page.open(world.reviewer, url).text()


def test_batch_after_batch_reaches_the_whole_of_a_large_group(world, monkeypatch):
    monkeypatch.setattr(scope, "MOST_ITEMS", 2)
    held, *rest = charges(world, 5)
    world.colleague.do(held, "claim")
    for _ in range(2):
        Page.open(world.reviewer, f"{group_url()}/decide/verify").submit({})
        run(world, {"id": Batch.objects.latest("pk").pk}, 1, reporting(world, result="inconclusive"))
    assert [world.viewer.read(each)["remediation"]["state"] for each in rest] == ["succeeded"] * 4


def test_queries_do_not_grow_with_rows(world):
    world.manager.call("PATCH", "/queues/payments", {"second_approval": {"kinds": ["confirm"]}})
    browser = world.colleague.browser()

    def queries(size, first):
        proposed = send(world.reviewer, "confirm", charges(world, size, "present", first=first))
        for each in charges(world, size, "absent", first=first + 10):
            send(world.reviewer, "verify", [each])
        charges(world, size, first=first + 20)
        charges(world, 3, first=first + 30, transaction={"workflow": f"other-{first}"})
        paths = [group_url() + rest for rest in ("", "/decide/retry?part=retry", "/decide/verify", "/export")]
        visits = [lambda path=path: browser.get(path) for path in ("/groups", "/?view=approval", *paths)]
        visits += [
            lambda: browser.get(f"/batches/{proposed['id']}"),
            lambda: browser.post(
                f"{group_url()}/export", {"file": SimpleUploadedFile("a.csv", SAMPLE.encode())}
            ),
            lambda: world.viewer.request("GET", "/groups"),
            lambda: world.viewer.request("GET", f"/batches/{proposed['id']}"),
        ]
        found = []
        for visit in visits:
            with CaptureQueriesContext(connection) as captured:
                assert visit().status_code == 200
            found.append(len(captured))
        return found

    assert queries(1, 0) == queries(5, 100)
