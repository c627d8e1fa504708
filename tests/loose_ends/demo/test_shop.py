import threading
from decimal import Decimal

import pytest

from harness import loopback
from loose_ends.demo.shop import systems
from loose_ends.demo.shop.ledger import Ledger
from loose_ends.demo.shop.orders import SAMPLES, Fault
from loose_ends.demo.shop.service import Service
from tests.support.installation import wait_until

DESK = SAMPLES[Fault.LOST_ANSWER]


@pytest.fixture
def ledger(tmp_path):
    ledger = Ledger(tmp_path)
    ledger.open()
    return ledger


@pytest.fixture
def shop(ledger, monkeypatch):
    """GETs a path under /orders, or POSTs a body to it."""
    monkeypatch.setattr(systems, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(systems, "_STALL_SECONDS", 0)
    with Service(ledger, 0) as service, loopback.session() as session:
        threading.Thread(target=service.serve_forever, args=[0.01]).start()
        orders = f"http://127.0.0.1:{service.server_port}/orders"
        yield lambda path, body=None: session.request(
            "GET" if body is None else "POST", f"{orders}/{path}", json=body
        )
        service.shutdown()


@pytest.mark.parametrize(("fault", "charges"), [(Fault.LOST_ANSWER, 1), (Fault.LOST_REQUEST, 0)])
def test_a_lost_answer_and_a_lost_request_look_alike_and_strike_once(shop, ledger, fault, charges):
    path = f"{ledger.place(DESK, fault)}/charges"
    assert shop(path, {"amount": "1240.00"}).status_code == 504
    assert shop(path).status_code == 504
    assert len(shop(path).json()) == charges
    assert shop(path, {"amount": "1240.00"}).status_code == 200
    assert len(shop(path).json()) == charges + 1


def test_a_charge_is_not_listed_until_it_settles(shop, ledger, monkeypatch):
    monkeypatch.setattr(systems, "SETTLE_SECONDS", 3600)
    number = ledger.place(DESK, Fault.LAGGING_READ)
    assert shop(f"{number}/charges", {"amount": "1240.00"}).status_code == 504
    assert shop(f"{number}/charges").json() == []
    assert ledger.account(number).total("charge") == 1240


def test_a_wallet_lists_a_settled_charge_only_after_its_lag(shop, ledger, monkeypatch):
    monkeypatch.setattr(systems, "WALLET_LAG_SECONDS", 3600)
    path = f"{ledger.place(SAMPLES[Fault.LAGGING_READ])}/charges"
    charge = shop(path, {"amount": "189.50"}).json()
    assert shop(path).json() == []
    monkeypatch.setattr(systems, "WALLET_LAG_SECONDS", 0.1)
    assert wait_until(lambda: shop(path).json()) == [charge]


def test_yen_are_charged_as_cents_and_only_what_was_paid_is_refunded(shop, ledger):
    number = ledger.place(SAMPLES[Fault.DIFFERING_RECORD], Fault.DIFFERING_RECORD)
    assert shop(f"{number}/charges", {"amount": "48600"}).json()["amount"] == "4860000"
    assert shop(f"{number}/refunds", {"amount": "4860001"}).status_code == 422
    assert shop(f"{number}/refunds", {}).json()["amount"] == "4860000"
    assert shop(f"{number}/refunds", {}).status_code == 422


def test_stock_is_released_once(shop, ledger):
    number = ledger.place(DESK)
    shop(f"{number}/reservations", {"quantity": 2})
    assert shop(f"{number}/releases", {}).json()["quantity"] == 2
    assert shop(f"{number}/releases", {}).status_code == 422


@pytest.mark.parametrize("amount", ["0", "-5", "1.005", "1e30", "NaN", "much", None])
def test_an_amount_that_cannot_be_paid_is_refused(shop, ledger, amount):
    number = ledger.place(DESK)
    assert shop(f"{number}/charges", {"amount": amount}).status_code in (400, 422)
    assert ledger.account(number).entries == []


def test_opening_the_ledger_again_keeps_it_as_it_is(tmp_path):
    Ledger(tmp_path).open([(DESK, None)])
    entry = Ledger(tmp_path).write(1041, "charge", Decimal("1240.00"), "Visa 4242")
    Ledger(tmp_path).open([(DESK, None)])
    assert [(each.order, each.entries) for each in Ledger(tmp_path).newest(9)] == [(DESK, [entry])]
