"""The checkout transaction: reserve the stock, charge the customer, then email a confirmation."""

from datetime import datetime
from decimal import Decimal
from typing import Any

from loose_ends.demo.agent import power_cut, shop
from loose_ends_client import Budget, Call, Check, Found, Transaction, Undo

_SEVERITY = {"same day": "critical", "next day": "high", "standard": "normal", "no rush": "low"}


def checkout(tx: Transaction, order: dict[str, Any]) -> None:
    number, customer, currency = order["number"], order["customer"], order["currency"]
    path, total = f"/orders/{number}", Decimal(order["total"])
    price, goods = f"{currency} {total:,}", f"{order['quantity']} × {order['item']}"  # noqa: RUF001

    tx.intent = f"{customer} pays {price} once for {goods}, and gets one confirmation."
    tx.amount = (total, currency)
    tx.severity = _SEVERITY[order["delivery"]]
    tx.references = {"order": number, "customer": order["email"], "sku": order["sku"]}
    tx.state_snapshot = {
        "conversation": [
            {"from": customer, "text": order["message"]},
            {"from": "agent", "text": f"That is {price} with {order['pays_with']}. I am placing it now."},
        ],
        "basket": {"sku": order["sku"], "quantity": order["quantity"], "delivery": order["delivery"]},
        "provider": order["provider"],
    }
    tx.authority(
        f"{customer}, at checkout",
        f"One charge of {price} to {order['pays_with']}",
        expires_at=datetime.fromisoformat(order["consent_ends"]),
    )
    tx.require(f"The order still totals {price}", lambda: Decimal(shop.get(path)["total"]) == total)
    tx.require("Nothing has been refunded on this order", lambda: not shop.get(f"{path}/refunds"))
    # One try and one check, so that there is something for you to decide. With the default budget the guard
    # would keep checking, and settle most of the shop's faults by itself.
    tx.budget = Budget(tries=1, seconds=0)
    tx.silence_seconds = order["silence_seconds"]
    # The agent is overdue only once a step's timeout has passed, so shorten it for the power cut.
    timeout = shop.TIMEOUT + 1 if tx.silence_seconds else 60

    def find_charge(_: Call) -> Found:
        if tx.silence_seconds and shop.post(f"{path}/power")["cut"]:
            power_cut.cut(tx.id)
        match shop.get(f"{path}/charges"):
            case []:
                return Found("absent", f"Payments lists no charge for order {number}.")
            case [charge] if Decimal(charge["amount"]) == total:
                return Found("present", f"Payments lists one charge of {price}.", record=charge)
            case charges:
                amounts = " and ".join(f"{currency} {Decimal(each['amount']):,}" for each in charges)
                detail = f"Payments took {amounts}, not {price}."
                return Found("differs", detail, record=charges, duplicate=len(charges) > 1)

    tx.step(
        "reserve",
        lambda call: shop.post(f"{path}/reservations", call.input),
        name="Reserve the stock",
        system="inventory",
        input={"sku": order["sku"], "quantity": order["quantity"]},
        check=lambda _: shop.get(f"{path}/reservations"),
        undo=Undo(
            lambda _: shop.post(f"{path}/releases"),
            "Release the stock",
            check=lambda _: shop.get(f"{path}/releases"),
        ),
        settle_seconds=shop.SETTLE_SECONDS,
        timeout=timeout,
    )
    # No key_seconds: the shop has no idempotency keys, so only evidence can make a retry safe.
    tx.step(
        "charge",
        lambda call: shop.post(f"{path}/charges", call.input),
        name=f"Charge {order['pays_with']}",
        system="gateway" if order["provider"] == "gateway" else "payments",
        input={"amount": str(total), "currency": currency},
        check=Check(find_charge, method="client_reference", lag_seconds=shop.LAG_SECONDS[order["provider"]]),
        undo=Undo(
            lambda _: shop.post(f"{path}/refunds"),
            "Refund the charge",
            check=lambda _: shop.get(f"{path}/refunds"),
        ),
        settle_seconds=shop.SETTLE_SECONDS,
        timeout=timeout,
        commit_point=True,
    )
    tx.step(
        "email",
        lambda call: shop.post(f"{path}/emails", call.input),
        name="Send the confirmation",
        system="email",
        input={"subject": f"Order {number} is confirmed", "text": f"On its way: {goods}."},
        check=lambda _: shop.get(f"{path}/emails"),
        settle_seconds=shop.SETTLE_SECONDS,
        timeout=timeout,
        irreversible=True,
        destination=order["email"],
        consequence=f"{customer} is told that the order is paid and on its way.",
    )

    tx.expect(
        "reserved",
        order["quantity"],
        lambda: sum(each["quantity"] for each in shop.get(f"{path}/reservations")),
        description="Items reserved",
        step="reserve",
    )
    tx.expect(
        "charges",
        [str(total)],
        lambda: [each["amount"] for each in shop.get(f"{path}/charges")],
        description=f"Charges, in {currency}",
        step="charge",
    )
    tx.expect(
        "emails", 1, lambda: len(shop.get(f"{path}/emails")), description="Confirmations sent", step="email"
    )
