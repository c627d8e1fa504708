"""What programs and their tests commonly hand the guard: mocks, their own types and their own journals."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from unittest.mock import MagicMock, Mock

import pytest
import requests
from pydantic import BaseModel
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from loose_ends_client import Budget, Rejected, Undo, Unreachable, journal_metadata
from loose_ends_client.ownership import Owners
from loose_ends_client.testing import fake_loose_ends
from loose_ends_client.testing.memory import MemoryJournal
from tests.client.provider import providing
from tests.client.servers import serving


def charge(client, action, **options):
    @client.transaction("order")
    def order(tx):
        tx.budget = Budget(tries=1, seconds=0)
        tx.step("charge", action, **options)

    return order()


def time_out(_):
    raise TimeoutError


def decline(_):
    raise Rejected("Declined")


def retrying_session():
    session = requests.Session()
    retry = Retry(total=1, status_forcelist=[500], allowed_methods=None)
    session.mount("http://", HTTPAdapter(max_retries=retry))
    return session


@pytest.mark.parametrize("doubled", ["charge", "refund"])
def test_a_write_that_a_library_may_have_doubled_is_not_called_undone(client, fake, doubled):
    with providing() as charges, providing() as refunds:
        (charges if doubled == "charge" else refunds).will_answer(500, writes=True)

        @client.transaction("order")
        def order(tx):
            refund = Undo(lambda _: retrying_session().post(refunds.url, timeout=30))
            tx.step("charge", lambda _: retrying_session().post(charges.url, timeout=30), undo=refund)
            tx.step("ship", decline)

        outcome = order()
    assert len(charges.records) != len(refunds.records)
    assert outcome.status == "escalated"
    assert "may happen twice" in fake.handoffs[0]["summary"]


def test_a_put_that_a_library_repeated_is_one_write(client, fake):
    statuses = [500, 200]
    with serving(lambda _: (statuses.pop(0), {}, b"{}")) as url:
        assert charge(client, lambda _: retrying_session().put(url, timeout=30))
    assert not statuses


def test_an_action_may_return_a_mocked_response(client, fake):
    response = Mock(status_code=200, **{"json.return_value": {"id": "ch_1"}})
    assert charge(client, lambda _: response).results == {"charge": {"id": "ch_1"}}


@dataclass
class ChargeResponse:
    id: str
    status_code: int


class PaymentResponse(BaseModel):
    id: str
    status_code: int


@pytest.mark.parametrize("kind", [ChargeResponse, PaymentResponse])
def test_a_model_with_a_status_keeps_its_fields(client, fake, kind):
    outcome = charge(client, lambda _: kind(id="ch_1", status_code=201))
    assert outcome.results == {"charge": {"id": "ch_1", "status_code": 201}}


@pytest.mark.parametrize(
    "answer",
    [
        [{"isError": False, "content": []}, {"isError": True, "content": []}],
        (402, {"error": "card_declined"}),
        {"message": "Internal server error"},
        {"detail": "Not found."},
        {"name": "UNPROCESSABLE_ENTITY", "message": "No", "debug_id": "b1", "details": []},
    ],
    ids=str,
)
def test_an_error_is_no_success(client, fake, answer):
    assert charge(client, lambda _: answer).status == "escalated"


@pytest.mark.parametrize(
    "answer",
    [[{"id": 1}, {"id": 2}], {"ok": True, "message": "None failed"}, {"to": "Al", "message": "It failed"}],
    ids=str,
)
def test_an_ordinary_value_is_a_success(client, fake, answer):
    assert charge(client, lambda _: answer)


class Forgiving:
    """As some SDKs' records do, it answers None for a field that it lacks."""

    def __init__(self):
        self.id = "ch_1"

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)


@dataclass(slots=True)
class Entry:
    order: str
    cents: int
    refunds: list


class ChargeResult:
    __slots__ = ()
    id = "ch_1"


def row(query):
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        return database.execute(query).fetchone()


@pytest.mark.parametrize(
    "record", [Mock(id="ch_1"), Forgiving(), ChargeResult(), Entry("7", 100, []), row("SELECT 1")]
)
def test_a_check_may_return_any_kind_of_record(client, fake, record):
    assert charge(client, time_out, check=lambda _: record)


@pytest.mark.parametrize(
    "answer",
    [
        row("SELECT count(*) WHERE 0"),
        "0.00",
        MagicMock(),
        {"items": [], "total": 0, "page": 1, "size": 50, "pages": 1},
        {"expand": "names", "startAt": 0, "maxResults": 50, "total": 0, "issues": []},
        {"messages": [], "uri": "/a", "first_page_uri": "/a", "next_page_uri": None},
        {"QueryResponse": {}, "time": "2026-03-02T12:00:00Z"},
        {"Id": "a1", "Status": "OK", "ProviderName": "Shop", "DateTimeUTC": "/Date(1)/", "Invoices": []},
        {"name": "INTERNAL_SERVER_ERROR", "message": "No", "debug_id": "b1"},
    ],
)
def test_an_answer_that_holds_no_record_confirms_nothing(client, fake, answer):
    assert charge(client, time_out, check=lambda _: answer).status == "escalated"
    assert fake.handoffs[0]["transaction"]["steps"][0]["checks"][-1]["result"] == "inconclusive"


def test_a_journal_may_have_one_lock_for_all_its_keys(client, monkeypatch):
    class OneLock(MemoryJournal):
        def lock(self, key):
            return super().lock("all")

    monkeypatch.setattr(journal_metadata, "_LOCK_WAIT", 0)
    with fake_loose_ends(client, journal=OneLock()) as fake:
        assert charge(client, time_out).escalation.state == "open"
        fake.check("charge", "present")
        assert fake.decide("confirm").outcome == "reported"


def test_a_server_that_hangs_is_not_asked_again_at_once_whose_token_it_is():
    waits = []

    def ask():
        waits.append(90)
        raise Unreachable("It timed out.")

    owners = Owners(MemoryJournal(), "http://loose-ends.test", "le_agent_old", ask, lambda: sum(waits))
    assert owners.me == owners.me
    assert waits == [90]
