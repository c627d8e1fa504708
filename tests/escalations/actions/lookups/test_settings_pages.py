"""Settings › Connections, used as its forms are."""

import io

import pytest
from django.core.management import call_command
from django.test import Client

from escalations.models import Connection
from tests.escalations.pages.reading import Page
from tests.reviewers.visiting import audit, press, settings_page
from tests.support.connections import CHARGE
from tests.support.jargon import jargon_in, readable_text

BOOKING = {
    "step": "reserve",
    "record": "booking",
    "match": {"order": "{references.order}"},
    "expect": {"seats": 2, "paid": True},
    "path": "/v2/bookings",
    "records": "data",
    "created": None,
    "link": "https://admin.example.com/b/{id}",
    "query": {"limit": 100},
    "paging": {"style": "cursor", "parameter": "after", "next": "meta.next"},
    "statuses": {"done": ["held", "kept"], "undone": ["released"]},
}


def its_page(connected, part="", name="stripe"):
    return settings_page(connected.admin, f"connections/{Connection.objects.get(name=name).pk}{part}")


def lookup_page(connected):
    return its_page(connected, "/lookup?step=charge")


def errors(page):
    return {
        each["id"].removeprefix("id_").removesuffix("_error"): each.get_text()
        for each in page.html.select(".error")
    }


def test_an_administrator_sets_one_up_from_what_the_pages_offer(connected):
    connected.admin.call("DELETE", "/connections/stripe")
    charge = connected.stripe.add(order=7)
    connected.hand_over(7)
    connected.hand_over(8)
    listing = settings_page(connected.admin, "connections")
    assert listing.texts("#unconnected code") == ["stripe"]

    adding = settings_page(connected.admin, "connections/add?kind=stripe")
    typed = {
        "name": " Stripe ",
        "url": connected.url,
        "secret": connected.stripe.secret,
        "queues": "payments",
    }
    press(adding, "Add the connection", **typed)
    blank = its_page(connected, "/lookup")
    assert blank.control("Step")["value"] == "charge"
    assert {"{references.order}", "{input.amount}"} <= set(blank.texts("#values dt"))

    rows = {"match_name": "metadata.order", "match_value": "{references.order}"}
    rows |= {"expect_name": ["", "amount"], "expect_value": ["", "{input.amount}"]}
    tried = press(blank, "Save and try it", 200, **rows)
    assert tried.texts("main .notice.good, #trial h2") == ["Saved.", "Found"]
    assert charge["id"] in tried.html.select_one("#trial a[target]")["href"]
    assert "“Not found” counts for checkout in checkout" in tried.text("#proofs")
    assert connected.read()["lookups"] == [CHARGE]
    for page in (listing, adding, blank, tried, its_page(connected), settings_page(connected.admin, "audit")):
        assert connected.stripe.secret not in str(page.html)
        assert not jargon_in(readable_text(str(page.html)))


def test_a_misspelt_match_is_tried_and_its_not_found_does_not_count(connected):
    connected.prove()
    tried = press(lookup_page(connected), "Save and try it", 200, match_name=["metadata.ordre", "", ""])
    assert tried.text("#trial h2") == "Not found"
    assert "This does not show that the lookup works" in tried.text("#trial")
    assert "“Not found” does not count yet" in tried.text("#proofs")
    assert "“Not found” does not count yet" in its_page(connected).text("#lookups")


def test_a_lookup_with_no_case_to_try_is_saved_and_says_so(connected):
    page = press(its_page(connected), "Try it", 200)
    assert "No recent case" in page.text("#not-tried")


@pytest.mark.parametrize(
    ("typed", "field", "says"),
    [
        ({"match_value": "{order}"}, "match", "metadata.order: {order} is not a placeholder"),
        ({"match_value": "1042"}, "match", "A constant or an amount is not enough"),
        ({"match_value": ""}, "match", "metadata.order needs a value"),
        ({"match_name": ["id", "id"], "match_value": ["{reference}"] * 2}, "match", "id is given twice"),
        ({"match_name": "status"}, "match", "Move it to “What the record should hold”"),
        ({"expect_name": "metadata[order]"}, "expect", "Name a field with dots"),
        ({"changes": "on", "expect_name": "", "expect_value": ""}, "expect", "say what the step changes"),
        ({"step": "a\x00b"}, "step", "Null characters"),
    ],
)
def test_a_mistake_is_named_at_its_field(connected, typed, field, says):
    page = press(lookup_page(connected), "Save and try it", 422, **typed)
    assert list(errors(page)) == [field]
    assert says in errors(page)[field]
    assert connected.read()["lookups"] == [CHARGE]


@pytest.mark.parametrize(
    ("kind", "typed", "field"),
    [
        ("stripe", {"name": "STRIPE"}, "name"),
        ("stripe", {"url": "api.stripe.com"}, "url"),
        ("stripe", {"secret": "pk_" + "test_hunter2"}, "secret"),
        ("stripe", {"queues": []}, "queues"),
        ("stripe", {"per_second": "0"}, "per_second"),
        ("wordpress", {"user": ""}, "user"),
    ],
)
def test_a_refused_connection_names_the_field_and_never_returns_the_secret(connected, kind, typed, field):
    good = {"name": "other", "url": connected.url, "secret": "hunter2", "queues": "payments"}
    adding = settings_page(connected.admin, f"connections/add?kind={kind}")
    page = press(adding, "Add the connection", 422, **good | typed)
    assert list(errors(page)) == [field]
    assert "hunter2" not in str(page.html)
    assert Connection.objects.count() == 1


def test_saving_keeps_the_secret_unless_the_address_changes(connected):
    connected.prove()
    press(its_page(connected), "Save", watch_days="5")
    assert (connected.read()["watch_days"], len(connected.read()["proven"])) == (5, 1)
    moved = press(its_page(connected), "Save", 422, url=f"{connected.url}/other")
    assert "Enter the secret again" in errors(moved)["secret"]


def test_the_form_keeps_all_of_a_lookup_that_the_api_saved(connected):
    connected.save(name="seats", kind="http", lookups=[BOOKING])
    page = its_page(connected, "/lookup?step=reserve", "seats")
    assert not jargon_in(readable_text(str(page.html)))
    press(page, "Save and try it", 200)
    assert connected.admin.get("/connections/seats")["lookups"] == [BOOKING]
    for typed, field in (
        ({"undated": ""}, "created"),
        ({"paging_next": ""}, "paging_next"),
        ({"path": "/v2/bookings?x=1"}, "path"),
        ({"statuses_failed": "held"}, "statuses_failed"),
    ):
        page = its_page(connected, "/lookup?step=reserve", "seats")
        assert list(errors(press(page, "Save and try it", 422, **typed))) == [field]


def test_a_stale_form_overwrites_nothing_until_it_is_sent_again(connected):
    opened = lookup_page(connected)
    refund = CHARGE | {"step": "refund", "record": "refund"}
    connected.save(lookups=[refund, CHARGE])
    refused = press(opened, "Save and try it", 409, step="pay")
    assert connected.read()["lookups"] == [refund, CHARGE]
    press(refused, "Save and try it", 200)
    assert connected.read()["lookups"] == [refund, CHARGE | {"step": "pay"}]


def test_deleting_a_lookup_and_then_the_connection(connected):
    press(lookup_page(connected), "Delete this lookup")
    assert connected.read()["lookups"] == []
    press(its_page(connected), "Delete this connection")
    assert connected.admin.get("/connections")["items"] == []
    assert "Deleted." in audit(connected.admin)[0]


def test_a_failing_connection_shows_on_its_page_in_doctor_and_in_the_metrics(connected, settings):
    settings.METRICS_TOKEN = "for-prometheus"

    def signs():
        metrics = Client().get("/metrics", headers={"Authorization": "Bearer for-prometheus"}).text
        with pytest.raises(SystemExit):  # No process is running.
            call_command("doctor", stdout=(doctor := io.StringIO()))
        return [
            "has been failing" in its_page(connected).text(),
            "Failing" in Page.open(connected.admin, "/settings/connections").text("table"),
            "PROBLEM  Connections: stripe has been failing" in doctor.getvalue(),
            'loose_ends_connection_failing{connection="stripe"} 1.0' in metrics,
        ]

    connected.hand_over(7)
    connected.stripe.faults = [401]
    assert press(its_page(connected), "Try it", 200).text("#trial h2") == "Could not tell"
    assert signs() == [True] * 4
    press(its_page(connected), "Try it", 200)
    assert signs() == [False] * 4
