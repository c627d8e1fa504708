"""Lookups in any JSON API."""

import json

import pytest

from loose_ends_client.lookups import Answer

from .asking import NOW, look, outcome, question
from .json_api import PAGINGS, Bookings, bookings

SINGLE = bookings("single", path="/bookings/{references.order}", records=None, not_found={"code": "gone"})


def answering(body, status=200, **headers):
    api = Bookings()
    api.faults = [Answer(status, headers, json.dumps(body).encode())] * 9
    return api


@pytest.mark.parametrize("style", PAGINGS)
def test_each_style_reads_every_page(style):
    api = Bookings(style)
    for order in range(11):
        api.add(order)
    found = [outcome(look("http", api, bookings(PAGINGS[style]), question(order))) for order in range(12)]
    assert found == ["present"] * 11 + ["absent"]


@pytest.mark.parametrize("style", PAGINGS)
def test_a_deletion_between_pages_hides_no_record(style):
    api = Bookings(style, newest_first=False)
    for order in range(6):
        api.add(order)
    api.before_get = lambda: len(api.requests) == 2 and api.records.pop(0)
    assert outcome(look("http", api, bookings(PAGINGS[style]), question(3))) in ("present", "unfinished")


@pytest.mark.parametrize(
    ("style", "paging"),
    [
        ("cursor", "none"),
        ("link", "none"),
        ("last id", "none"),
        ("offset", "none"),
        ("cursor", {"style": "cursor", "parameter": "after", "next": "meta.nxet"}),
        ("cursor", {"style": "cursor", "parameter": "afetr", "next": "meta.next"}),
        ("page from 1", {"style": "page", "parameter": "pgae"}),
        ("offset", {"style": "offset", "parameter": "offset"}),
        ("last id", {"style": "last_id", "parameter": "after", "more": "more"}),
        ("link in the body", {"style": "link"}),
    ],
)
def test_wrongly_described_paging_is_never_absent(style, paging):
    api = Bookings(style, size=10)
    for order in range(25):
        api.add(order)
    assert look("http", api, bookings(paging), question(0)).result == "inconclusive"


@pytest.mark.parametrize(
    "body",
    [
        {},
        [],
        {"data": None},
        {"data": {}},
        {"data": [1]},
        {"data": [], "errors": ["x"]},
        {"data": [], "total": 1},
    ],
)
def test_an_answer_of_the_wrong_shape(body):
    assert look("http", answering(body), bookings("none")).result == "inconclusive"


@pytest.mark.parametrize("link", ["https://other.test/b", "//other.test/b", "http://provider.test/b", "//["])
def test_a_next_page_elsewhere_is_not_requested(link):
    api = answering({"data": [], "next": link})
    found = look("http", api, bookings({"style": "link", "next": "next"}))
    assert (outcome(found), len(api.requests)) == ("bad_answer", 1)


@pytest.mark.parametrize(
    "value", ["..", ".", "a/b", "../admin", "a\\b", "%2e%2e", "a?b=c", "a#b", "a;b", "a\nb"]
)
def test_a_value_cannot_change_the_path(value):
    api = Bookings()
    assert (outcome(look("http", api, SINGLE, question(value))), api.requests) == ("value", [])


def test_a_value_cannot_change_the_query():
    api = Bookings()
    definition = bookings("none", path="/b/{input.who}", query={"order": "{references.order}"})
    assert outcome(look("http", api, definition, question("1&all=1#+ /", who="@other.test é"))) == "absent"
    assert outcome(look("http", api, definition, question("1,2", who="a"))) == "value"
    assert api.requests == ["/b/%40other.test%20%C3%A9?order=1%26all%3D1%23%2B%20%2F"]


def test_only_the_described_404_means_no_record():
    record = {"id": "b/1", "order": 1042, "made": int(NOW.timestamp()) * 1000}
    found = look("http", answering(record), {**SINGLE, "link": "https://admin.test/b/{id}"})
    assert (outcome(found), found.link) == ("present", "https://admin.test/b/b%2F1")
    assert outcome(look("http", answering({"code": "gone"}, 404), SINGLE)) == "absent"
    assert outcome(look("http", answering({"code": "no_route"}, 404), SINGLE)) == "value"
    assert outcome(look("http", answering({"code": "gone"}, 404), {**SINGLE, "not_found": None})) == "value"
    assert outcome(look("http", answering({**record, "order": "B-1042"}), SINGLE)) == "unclear"


@pytest.mark.parametrize(
    ("fields", "settings", "result"),
    [
        ({"state": "Held"}, {"status": "state", "statuses": {"done": ["held"]}}, "present"),
        ({"status": "queued"}, {"statuses": {"pending": "queued"}}, "pending"),
        ({"status": "void"}, {"statuses": {"done": ["held"]}}, "unclear"),
        ({"status": "void"}, {}, "unclear"),
        ({"state": "failed"}, {}, "unclear"),
        ({"status": "held"}, {"expect": {"status": "held"}}, "present"),
        (
            {"lines": [{"sku": "a"}, {"sku": "b"}]},
            {"expect": {"lines.sku": "b", "lines.0.sku": "a"}},
            "present",
        ),
        ({}, {"expect": {"seats": 2}}, "unclear"),
        ({"order": {"id": 1042}}, {}, "unclear"),
        ({"made": "2026-11-01T01:20:00"}, {}, "unclear"),
        ({"made": "2026-11-01T01:20:00"}, {"time_zone": "America/Los_Angeles"}, "present"),
        ({"made": "2026-11-01"}, {"time_zone": "UTC"}, "unclear"),
        ({"made": 0}, {}, "unclear"),
        ({"made": "2020-01-01T00:00:00Z"}, {}, "absent"),
        ({"made": "2020-01-01T00:00:00Z"}, {"created": None}, "present"),
    ],
)
def test_statuses_times_and_nested_fields(fields, settings, result):
    api = Bookings()
    api.add(1042).update(fields)
    assert outcome(look("http", api, bookings("none", **settings))) == result
