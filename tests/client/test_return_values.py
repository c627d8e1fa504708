"""What the guard makes of whatever an action or a check returns, with the real libraries' types."""

import http.client
import io
import sqlite3
import subprocess
import urllib.error
import urllib.request
from collections import namedtuple
from concurrent.futures import Future
from dataclasses import dataclass
from types import SimpleNamespace
from urllib.parse import urlsplit
from uuid import uuid4

import aiohttp
import httpx
import pytest
import requests
import stripe
import urllib3
from mcp.types import CallToolResult, TextContent
from pydantic import BaseModel

from loose_ends_client import Budget, Check, Found
from tests.client.provider import BAD_COUPON, CANNOT_VIEW, STRIPE_ERROR, providing


@pytest.fixture
def provider():
    with providing() as provider:
        yield provider


@pytest.fixture
def step_after(client, fake):
    """The step as it is handed over: a second one waits for approval, so there is always a handoff."""

    def run(action, budget=None, **options):
        @client.transaction("t")
        def write(tx):
            tx.budget, tx.compensates = budget or Budget(tries=1, seconds=0), False
            tx.step("write", action, **options)
            tx.step("ship", print, needs_approval=True)

        run.outcome = write()
        return fake.handoffs[0]["transaction"]["steps"][0]

    return run


async def by_aiohttp(method, url, **options):
    async with aiohttp.ClientSession(**options) as session, session.request(method, url) as response:
        await response.read()
        return response


def by_http_client(method, url):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=30)
    connection.request(method, urlsplit(url).path or "/")
    return connection.getresponse()


def by_urllib(method, url):
    try:
        return urllib.request.urlopen(urllib.request.Request(url, method=method), timeout=30)
    except urllib.error.HTTPError as error:
        return error


def by_another(method, url):
    response = requests.request(method, url, timeout=30)
    return SimpleNamespace(code=response.status_code, headers=response.headers, body=response.content)


LIBRARIES = {
    "requests": lambda method, url: requests.request(method, url, timeout=30),
    "httpx": httpx.request,
    "aiohttp": by_aiohttp,
    "urllib3": urllib3.request,
    "http.client": by_http_client,
    "urllib": by_urllib,
    "another": by_another,
}
RAISING = {
    "aiohttp raising": lambda method, url: by_aiohttp(method, url, raise_for_status=True),
    "urllib raising": lambda method, url: urllib.request.urlopen(url, b"", timeout=30),
}


def mcp_result(text, is_error):
    return CallToolResult(content=[TextContent(type="text", text=text)], is_error=is_error)


@pytest.mark.parametrize("library", LIBRARIES | RAISING)
@pytest.mark.parametrize(("status", "outcome"), [(200, "succeeded"), (402, "rejected"), (500, "error")])
def test_an_actions_response_is_read_alike_from_every_library(step_after, provider, library, status, outcome):
    provider.will_answer(status, None if status == 200 else STRIPE_ERROR)
    [attempt] = step_after(lambda _: (LIBRARIES | RAISING)[library]("POST", provider.url))["attempts"]
    assert (attempt["outcome"], attempt["status_code"]) == (outcome, status)
    if status == 200:
        assert step_after.outcome.results["write"]["id"] == "ch_1"
    elif library in LIBRARIES:
        assert attempt["response"] == STRIPE_ERROR


@pytest.mark.parametrize("library", ["aiohttp", "urllib3", "urllib"])
@pytest.mark.parametrize(("method", "status"), [("POST", 303), ("GET", 404)])
def test_a_failed_read_may_follow_a_write(step_after, provider, library, method, status):
    step = step_after(lambda _: LIBRARIES[library](method, f"{provider.url}/answer/{status}"))
    assert step["attempts"][0]["outcome"] == "unknown"


def test_another_sdks_refusal_may_hide_a_try_and_its_record_is_no_success(step_after, fake):
    class BadRequestError(Exception):
        status_code = 400

    def action(_):
        raise BadRequestError

    [attempt] = step_after(action, check=lambda _: {"id": 27})["attempts"]
    assert (attempt["outcome"], fake.handoffs[0]["reason"]) == ("unknown", "reconciliation_failed")


@pytest.mark.parametrize(
    "answer",
    [
        mcp_result("The card was declined", True),
        mcp_result("The card was declined", True).model_dump(by_alias=True),
        STRIPE_ERROR,
        BAD_COUPON,
        {"code": "woocommerce_rest_cannot_create_order_refund", "message": "Too much", "data": 500},
        {"ok": False},
        {"data": None, "errors": [{"message": "No"}]},
        {"statusCode": 502, "body": ""},
        '{"error": "card_declined"}',
        subprocess.CompletedProcess(["pay"], 1),
        ValueError("returned by gather"),
        [httpx.Response(200), httpx.Response(402)],
    ],
    ids=lambda answer: repr(answer)[:40],
)
def test_an_error_that_an_action_returns_may_have_written(step_after, fake, answer):
    assert step_after(lambda _: answer)["attempts"][0]["outcome"] in ("error", "unknown")
    assert fake.handoffs[0]["reason"] == "unknown_outcome"


def test_an_error_under_a_200_may_have_written(step_after, provider):
    provider.will_answer(200, {"ok": False, "error": "channel_not_found"})
    [attempt] = step_after(provider.post)["attempts"]
    assert (attempt["outcome"], attempt["status_code"]) == ("error", 200)


def test_a_check_settles_an_mcp_error(step_after, fake):
    step_after(lambda _: mcp_result("Timed out", True), check=lambda _: {"id": "ch_1"})
    assert fake.handoffs[0]["reason"] == "approval_required"


@dataclass
class Order:
    id: int
    status: int


class Charge(BaseModel):
    id: str
    error: str | None = None


def row(query, factory=None):
    database = sqlite3.connect(":memory:")
    database.row_factory = factory
    found = database.execute(query).fetchone()
    database.close()
    return found


def from_stripe(values):
    return stripe.convert_to_stripe_object(values, "key")


def listing(*ids, kind="list", has_more=False):
    return {"object": kind, "data": [{"id": each} for each in ids], "has_more": has_more}


RECORDS = [
    True,
    1,
    "ch_3Nq1",
    uuid4(),
    {"id": 27, "status": "processing", "refunds": [], "meta_data": [{"id": 284}], "date_completed": None},
    {"id": "ch_1", "error": None, "failure_code": None, "refunds": listing()},
    {"id": 9, "code": "SAVE10", "message": "Welcome", "data": {"status": 404}},
    {"sku": "desk", "quantity": 2},
    {"order_id": 5, "total": "3.00", "line_items": [{"sku": "desk"}]},
    {"status": "active"},
    {"order": {"id": 1}},
    [{"id": "ch_1"}],
    [{"id": "ch_1"}, {"id": "ch_1"}],
    Order(1, 404),
    Charge(id="ch_1"),
    SimpleNamespace(id=3, status=200),
    namedtuple("Row", "id total")(404, 10),
    row("SELECT 7, 'paid', NULL"),
    row("SELECT 7 AS id, 'paid'", sqlite3.Row),
    from_stripe({"id": "ch_1", "object": "charge"}),
    from_stripe(listing("ch_1")),
    from_stripe(listing("ch_1", kind="search_result")),
]
NOTHING = [None, False, 0, [], (), set(), iter([]), listing(), from_stripe(listing())]
UNREADABLE = [
    CANNOT_VIEW,
    STRIPE_ERROR,
    {"message": "Not Found", "documentation_url": "https://example.com"},
    {"detail": "Not found."},
    {"id": "not_found", "message": "No such droplet"},
    {"type": "about:blank", "title": "Gone", "status": 410},
    {"status": "error"},
    {"status": "ok"},
    {"status": "ok", "orders": []},
    {"jsonrpc": "2.0", "id": 1, "result": None},
    {"_id": "7", "found": False},
    {"id": "cus_1", "deleted": True},
    {"data": []},
    {"data": {"order": None}},
    {"count": 0, "next": None, "results": []},
    {"customer": "c1", "charges": []},
    {"totalSize": 0, "done": True, "records": []},
    {"ResponseMetadata": {"HTTPStatusCode": 200}},
    {"paid": False},
    {},
    SimpleNamespace(data=[], count=None),
    listing("ch_1", has_more=True),
    from_stripe(listing(kind="search_result")),
    mcp_result("No charges found", False),
    mcp_result("Forbidden", True),
    "",
    "[]",
    "Not found",
    "404",
    b"{}",
    404,
    2,
    (404, {"message": "No"}),
    (200, "[]"),
    (None, "timed out"),
    row("SELECT 0"),
    [None],
    [[]],
    [CANNOT_VIEW],
    [httpx.Response(404)],
    {"id": {}, "amount": {}},
    type("ListChargesResponse", (), {"__slots__": ()})(),
    io.BytesIO(),
    Future(),
    ValueError("No"),
    print,
]


def named(answer):
    return type(answer).__name__


def found_by(step_after, answer):
    return step_after(lambda _: 1 / 0, check=lambda _: answer)["checks"][-1]


@pytest.mark.parametrize("status", ["failed", "DECLINED"])
def test_a_record_of_a_failed_charge_confirms_nothing(step_after, status):
    failed = {"id": "ch_1", "status": status}
    step = step_after(lambda _: failed, check=lambda _: failed)
    assert (step["attempts"][0]["outcome"], step["checks"][-1]["result"]) == ("error", "inconclusive")


@pytest.mark.parametrize(("answer", "outcome"), [(False, "unknown"), (({"id": 1}, False), "succeeded")])
def test_an_action_that_returns_false_may_not_have_written(step_after, answer, outcome):
    assert step_after(lambda _: answer)["attempts"][0]["outcome"] == outcome


@pytest.mark.parametrize("answer", RECORDS, ids=named)
def test_a_record_is_present(step_after, answer):
    assert found_by(step_after, answer)["result"] == "present"


@pytest.mark.parametrize(
    "answer", [*RECORDS, None, "Sent", {"message": "Queued"}, mcp_result("Paid", False)], ids=named
)
def test_a_record_is_an_actions_success(step_after, answer):
    assert step_after(lambda _: answer)["attempts"][0]["outcome"] == "succeeded"


@pytest.mark.parametrize("answer", NOTHING, ids=named)
def test_nothing_is_absent(step_after, answer):
    assert found_by(step_after, answer)["result"] == "absent"


@pytest.mark.parametrize("answer", UNREADABLE, ids=named)
def test_what_cannot_be_read_is_inconclusive_and_says_what_to_return(step_after, answer):
    found = found_by(step_after, answer)
    assert found["result"] == "inconclusive"
    assert "return None if there is none" in found["detail"]


def test_an_empty_search_is_absent_when_it_is_declared_a_search(step_after):
    check = Check(lambda _: from_stripe(listing(kind="search_result")), method="search")
    assert step_after(lambda _: 1 / 0, check=check)["checks"][0]["result"] == "absent"


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("status", [200, 404])
def test_no_librarys_response_settles_a_check(step_after, provider, library, status):
    provider.will_answer(504, writes=True)
    url = f"{provider.url}/answer/{status}"
    step = step_after(
        provider.post, Budget(), settle_seconds=0, check=lambda _: LIBRARIES[library]("GET", url)
    )
    assert ({check["result"] for check in step["checks"]}, provider.posts) == ({"inconclusive"}, 1)
    assert "an HTTP response" in step["checks"][0]["detail"]


@pytest.mark.parametrize(
    "answer",
    [
        [{"id": "ch_1"}, {"id": "ch_2"}],
        (Charge(id="ch_1"), Charge(id="ch_2")),
        from_stripe(listing("ch_1", "ch_2")),
        [{"amount": 5}, {"amount": 5}],
    ],
    ids=named,
)
def test_two_records_are_a_duplicate_for_a_person(step_after, fake, answer):
    step = step_after(lambda _: {"id": "ch_2"}, check=lambda _: answer)
    assert "found 2 records" in fake.handoffs[0]["summary"]
    assert (step["checks"][-1]["result"], fake.escalation().data["verdict"]["reason"]) == ("differs",) * 2


def test_the_server_shows_two_records_as_a_duplicate(live_client, reviewer, shop, order):
    shop.checkout(live_client, charge={"check": lambda _: [{"id": "ch_1"}, {"id": "ch_2"}]})(order)
    assert "duplicate_commitment" in reviewer.read(f"order-{order}")["patterns"]
    assert shop.effects == ["reserve", "charge"]


def test_a_check_may_say_itself_that_several_records_are_right(step_after):
    assert found_by(step_after, Found("present", record=[{"id": 1}, {"id": 2}]))["result"] == "present"


def test_a_failed_response_meets_no_precondition(client, fake, shop, provider):
    url = f"{provider.url}/answer/404"
    shop.checkout(client, lambda tx: tx.require("In stock", lambda: by_aiohttp("GET", url)))(1)
    assert shop.calls == []
