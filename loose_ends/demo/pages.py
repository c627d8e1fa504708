"""The demo's shop page: each order's ledger entries and escalations, and buttons that place more."""

import hashlib
import time
from dataclasses import dataclass
from datetime import UTC, datetime

from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import VIEWER
from escalations.selectors.access import visible_escalations
from loose_ends.core.refusals import Invalid
from loose_ends.demo.accounts import AGENTS, PAYMENTS
from loose_ends.demo.outage_pages import outage_tally
from loose_ends.demo.shop.ledger import Account, Entry, Ledger
from loose_ends.demo.shop.orders import SAMPLES, Fault
from loose_ends.demo.shop.outage import SIZES
from reviewers.grants import Role, has_role
from reviewers.queues import get_queue
from transactions.agents import agents_called
from transactions.money import format_money

_NEWEST = 50
# Each fault's name, and instructions for resolving it.
_GUIDE = {
    Fault.LOST_ANSWER: (
        "Lost answer",
        "The card is charged and the agent never hears. Choose Check again, then Continue.",
    ),
    Fault.LOST_REQUEST: (
        "Lost request",
        "The same timeout, but nothing is charged. Choose Check again, then Retry.",
    ),
    Fault.LAGGING_READ: (
        "Slow to show up",
        "The wallet is charged, yet lists nothing for 15 seconds. Check again until it does, then Continue.",
    ),
    Fault.DIFFERING_RECORD: (
        "Wrong amount",
        "Payments takes a hundred times the price in yen. Choose Undo: refund, then release the stock.",
    ),
    Fault.EXPIRED_AUTHORITY: (
        "Expired permission",
        "The warehouse is slow and the customer's consent runs out. Renew it as the manager, then Retry.",
    ),
    Fault.POWER_CUT: (
        "Power cut",
        "The agent's process is killed between the charge and the email, and reports nothing. Loose Ends "
        "notices by itself. Once the agent is back, choose Check again, then Retry.",
    ),
    Fault.DAMAGED_GOODS: (
        "Refund to approve",
        "The customer would take half. Edit the amount and approve; a second person has to agree.",
    ),
}


@dataclass(frozen=True)
class Row:
    number: int
    customer: str
    item: str
    total: str
    fault: str
    entries: list[tuple[datetime, str]]
    charged: str
    tone: str
    net: str
    escalations: list[dict[str, str]]
    is_with_agent: bool


@page("GET POST", VIEWER)
def shop(request: Visit) -> HttpResponse:
    is_order = request.method == "POST"
    queue = get_queue(PAYMENTS, actor=request.user, role=Role.REVIEWER if is_order else Role.VIEWER)
    ledger = Ledger(settings.DATA_DIR)
    if is_order:
        if request.POST.get("fault") not in list(SAMPLES):
            raise Invalid("fault", f"Choose one of {', '.join(SAMPLES)}.")
        fault = Fault(request.POST["fault"])
        number = ledger.place(SAMPLES[fault], fault)
        messages.success(request, f"Order {number} is placed. It reaches the inbox within about ten seconds.")
        return redirect("demo_shop")
    rows, outage = _rows(request, ledger), outage_tally(ledger)
    version = hashlib.sha256(repr([rows, outage]).encode()).hexdigest()[:16]
    if request.htmx and request.GET.get("seen") == version:
        return HttpResponse(status=204)
    context = {
        "rows": rows,
        "outage": outage,
        "outage_sizes": SIZES,
        "newest": _NEWEST,
        "version": version,
        "charge": request.GET.get("charge", ""),
        "faults": [(fault, *words) for fault, words in _GUIDE.items()],
        "can_order": has_role(request.user, queue, Role.REVIEWER),
    }
    return render(request, "demo/ledger.html" if request.htmx else "demo/shop.html", context)


def _rows(request: Visit, ledger: Ledger) -> list[Row]:
    with_agent = {job.number for job in ledger.open_jobs()}
    linked = ledger.account_with(request.GET.get("charge", ""))
    accounts = [linked] if linked else ledger.newest(_NEWEST)
    keys = {f"{kind}-{each.number}": each.number for each in accounts for kind in ("order", "refund")}
    escalations: dict[int, list[dict[str, str]]] = {each.number: [] for each in accounts}
    key_name = "transaction__external_id"
    agents = [agent for name in AGENTS.values() for agent in agents_called(name)]
    ours = visible_escalations(request.user).filter(
        transaction__external_id__in=keys, transaction__agent__in=agents
    )
    for pk, key, state, outcome in ours.order_by("created_at").values_list(
        "pk", key_name, "state", "outcome"
    ):
        escalations[keys[key]].append({"id": str(pk), "state": state, "outcome": outcome})
    return [_row(each, escalations[each.number], each.number in with_agent) for each in accounts]


def _row(account: Account, escalations: list[dict[str, str]], is_with_agent: bool) -> Row:
    order, (charged, tone) = account.order, _charged(account)
    return Row(
        number=account.number,
        customer=order.customer,
        item=order.item,
        total=format_money(order.total, order.currency),
        fault=_GUIDE.get(account.fault, ["Outage"])[0] if account.fault else "",
        entries=[(datetime.fromtimestamp(e.at, UTC), _describe(e, order.currency)) for e in account.entries],
        charged=charged,
        tone=tone,
        net=format_money(account.total("charge") - account.total("refund"), order.currency),
        escalations=escalations,
        is_with_agent=is_with_agent,
    )


def _charged(account: Account) -> tuple[str, str]:
    count, taken = len(account.of("charge")), account.total("charge")
    if count != 1:
        return (f"Charged {count} times", "bad") if count else ("Not charged", "plain")
    if account.total("refund") == taken:
        return "Refunded in full", "plain"
    return ("Charged once", "good") if taken == account.order.total else ("Wrong amount", "bad")


def _describe(entry: Entry, currency: str) -> str:
    match entry.kind:
        case "charge":
            verb = "Settling" if entry.at > time.time() else "Charged"
            return f"{verb} {format_money(entry.amount, currency)} on {entry.detail}"
        case "refund":
            return f"Refunded {format_money(entry.amount, currency)} to {entry.detail}"
        case "email":
            return f"Emailed “{entry.detail.splitlines()[0]}”" if entry.detail else "Emailed"
    verb = "Reserved" if entry.kind == "reservation" else "Released"
    return f"{verb} {entry.amount} of {entry.detail}"
