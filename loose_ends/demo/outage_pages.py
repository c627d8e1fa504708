"""Demo views that start a payments outage and download the payment provider's CSV export."""

import csv
from collections import Counter
from datetime import UTC, datetime
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect

from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import VIEWER
from loose_ends.core.refusals import Invalid
from loose_ends.demo.accounts import PAYMENTS
from loose_ends.demo.shop.ledger import Ledger
from loose_ends.demo.shop.orders import Fault
from loose_ends.demo.shop.outage import SIZES, outage_orders
from reviewers.grants import Role
from reviewers.queues import get_queue

_MOST_EXPORTED = 10_000


@page("POST", VIEWER)
def start_outage(request: Visit) -> HttpResponse:
    get_queue(PAYMENTS, actor=request.user, role=Role.REVIEWER)
    size = {str(each): each for each in SIZES}.get(request.POST.get("size", ""))
    if size is None:
        raise Invalid("size", f"Choose {' or '.join(map(str, SIZES))}.")
    Ledger(settings.DATA_DIR).place_all(outage_orders(size))
    messages.success(request, f"Payments is down, and {size} orders are coming in. Their cases gather here.")
    return redirect("groups")


@page("GET", VIEWER)
def payments_export(request: Visit) -> HttpResponse:
    get_queue(PAYMENTS, actor=request.user, role=Role.VIEWER)
    response = HttpResponse(
        content_type="text/csv", headers={"Content-Disposition": 'attachment; filename="payments.csv"'}
    )
    writer = csv.writer(response)
    writer.writerow(["id", "created", "type", "order", "amount", "currency", "status"])
    for account in reversed(Ledger(settings.DATA_DIR).newest(_MOST_EXPORTED)):
        status = "pending" if account.fault == Fault.OUTAGE_STUCK else "succeeded"
        for entry in (*account.of("charge"), *account.of("refund")):
            created = f"{datetime.fromtimestamp(entry.at, UTC):%Y-%m-%dT%H:%M:%SZ}"
            writer.writerow(
                [entry.id, created, entry.kind, account.number, entry.amount, account.order.currency, status]
            )
    return response


def outage_tally(ledger: Ledger) -> dict[str, Any]:
    """Count all outage orders by how often they were charged. The ledger page lists only the newest."""
    times = Counter(min(count, 2) for count in ledger.charges_per_order(Fault.of_an_outage()))
    tally = {"orders": times.total(), "never": times[0], "once": times[1], "twice": times[2]}
    return tally | {"requests": ledger.gateway_requests()}
