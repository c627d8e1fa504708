"""The refund transaction: refund an order and apologise. Above a limit, a person must approve."""

from decimal import Decimal
from typing import Any

from loose_ends.demo.agent import shop
from loose_ends_client import Budget, Call, Found, Transaction

_LIMIT = Decimal("200.00")


def refund(tx: Transaction, order: dict[str, Any]) -> None:
    number, customer, currency = order["number"], order["customer"], order["currency"]
    path, total = f"/orders/{number}", Decimal(order["total"])
    subject = f"We are sorry about order {number}"

    tx.title = f"A refund to {customer} is above the agent's limit"
    tx.intent = f"{customer} gets the full price of damaged order {number} back once, and an apology."
    tx.amount = (total, currency)
    tx.references = {"order": number, "customer": order["email"], "sku": order["sku"]}
    tx.state_snapshot = {
        "conversation": [
            {"from": customer, "text": order["complaint"]},
            {
                "from": "agent",
                "text": "I am sorry to hear that. I have asked a colleague to approve a refund.",
            },
        ],
        "policy": "Damaged on arrival: refund in full, unless a person agrees on less with the customer.",
    }
    tx.authority("The returns policy", f"Refunds of up to {currency} {_LIMIT} without approval")
    tx.require("The order has been paid", lambda: shop.get(f"{path}/charges"))
    tx.require("It has not been refunded before", lambda: not shop.get(f"{path}/refunds"))
    tx.budget = Budget(tries=1, seconds=0)

    # The amount comes from call.input, here and in the action, because a reviewer may have edited it.
    def find_refund(call: Call) -> Found:
        match shop.get(f"{path}/refunds"):
            case []:
                return Found("absent", f"Payments lists no refund for order {number}.")
            case [made] if Decimal(made["amount"]) == call.input["amount"]:
                return Found(
                    "present", f"Payments lists one refund of {currency} {made['amount']}.", record=made
                )
            case others:
                amounts = " and ".join(f"{currency} {each['amount']}" for each in others)
                detail = f"Payments refunded {amounts}."
                return Found("differs", detail, record=others, duplicate=len(others) > 1)

    def refunded() -> Decimal:
        return sum((Decimal(each["amount"]) for each in shop.get(f"{path}/refunds")), Decimal())

    def apologies() -> list[Any]:
        return [each for each in shop.get(f"{path}/emails") if each["subject"] == subject]

    tx.step(
        "refund",
        lambda call: shop.post(f"{path}/refunds", {"amount": str(call.input["amount"])}),
        name="Refund the order",
        system="payments",
        input={"amount": total, "currency": currency},
        editable=["amount"],
        check=find_refund,
        settle_seconds=shop.SETTLE_SECONDS,
        needs_approval=total > _LIMIT,
        irreversible=True,
        commit_point=True,
        destination=f"{order['pays_with']}, which paid for order {number}",
        consequence="The amount leaves the shop's account and cannot be called back.",
    )
    tx.step(
        "apology",
        lambda call: shop.post(f"{path}/emails", call.input),
        name="Send an apology",
        system="email",
        input={
            "subject": subject,
            "text": "We are sorry that it arrived damaged. Your refund is on its way.",
        },
        editable=["text"],
        check=lambda _: apologies(),
        settle_seconds=shop.SETTLE_SECONDS,
        irreversible=True,
        destination=order["email"],
        consequence=f"{customer} is told to expect a refund.",
    )

    # The expected amount follows a reviewer's edit.
    tx.expect("refunded", total, refunded, description="Amount refunded", step="refund")
    tx.expect(
        "refunds", 1, lambda: len(shop.get(f"{path}/refunds")), description="Refunds made", step="refund"
    )
    tx.expect("apologies", 1, lambda: len(apologies()), description="Apologies sent", step="apology")
