"""The card gateway's list of charges, which Loose Ends reads through the demo's connection."""

from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any

from loose_ends.demo.shop.ledger import Account, Entry, Ledger
from loose_ends.demo.shop.orders import Fault
from loose_ends.demo.shop.systems import ShopError

PAGE_SIZE = 100


def list_charges(ledger: Ledger, starting_after: str) -> dict[str, Any]:
    """Return one page, newest first. There is no way to ask for one order's charges."""
    ledger.note_gateway_request()
    if starting_after and not ledger.account_with(starting_after):
        raise ShopError(HTTPStatus.BAD_REQUEST, "There is no such charge to start after.")
    found = ledger.gateway_charges(starting_after, PAGE_SIZE + 1)
    return {"data": [_show(*each) for each in found[:PAGE_SIZE]], "has_more": len(found) > PAGE_SIZE}


def _show(charge: Entry, account: Account) -> dict[str, Any]:
    if refunded := account.total("refund"):
        status = "refunded" if refunded == account.total("charge") else "partly_refunded"
    else:
        status = "pending" if account.fault == Fault.OUTAGE_STUCK else "succeeded"
    return {
        "id": charge.id,
        "order": account.number,
        "amount": charge.amount,
        "currency": account.order.currency,
        "status": status,
        "created": datetime.fromtimestamp(charge.at, UTC),
    }
