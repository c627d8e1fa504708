"""Charge a Stripe customer once, and take reviewers' decisions by callback.

    python stripe_checkout.py charge ORDER CUSTOMER CENTS
    python stripe_checkout.py receive PORT

Set STRIPE_API_KEY, LOOSE_ENDS_URL and LOOSE_ENDS_TOKEN, and LOOSE_ENDS_SIGNING_SECRET to receive.
STRIPE_API_BASE points it at localstripe.
"""

import os
import sys
from decimal import Decimal
from wsgiref.simple_server import make_server

import stripe

from loose_ends_client import Budget, Found, LooseEnds, Undo

LOCALSTRIPE = os.environ.get("STRIPE_API_BASE")
# localstripe ignores idempotency keys, so there the guard must not count on them.
KEY_SECONDS = None if LOCALSTRIPE else 24 * 3600

loose_ends = LooseEnds()
api = stripe.StripeClient(
    os.environ["STRIPE_API_KEY"],
    base_addresses={"api": LOCALSTRIPE} if LOCALSTRIPE else {},
    http_client=stripe.RequestsClient(timeout=30),
    max_network_retries=0,  # The guard retries, and records each try.
).v1


def charge(call):
    return api.charges.create(call.input, {"idempotency_key": call.idempotency_key})


def charges_for(order):
    # A list shows a charge at once. Stripe's search lags behind writes.
    listed = api.charges.list({"customer": order["customer"], "limit": 100}).auto_paging_iter()
    return [each for each in listed if each.description == order["description"] and each.status != "failed"]


def find_charge(call):
    match charges_for(call.input):
        case []:
            return None
        case [found] if found.amount == call.input["amount"] and found.status == "succeeded":
            return Found("undone" if found.refunded else "present", record=found)
        case others:
            detail = ", ".join(f"{each.id}: {each.amount}, {each.status}" for each in others)
            return Found("differs", detail, duplicate=len(others) > 1)


def refund(call):
    return api.refunds.create({"charge": call.reference}, {"idempotency_key": call.idempotency_key})


@loose_ends.transaction("order-{order}")
def checkout(tx, order, customer, cents):
    details = {"customer": customer, "amount": cents, "currency": "eur", "description": f"Order {order}"}
    tx.intent = f"Order {order} is paid once."
    tx.amount = (Decimal(cents) / 100, "EUR")
    tx.budget = Budget(seconds=3)  # A customer is waiting.
    tx.step(
        "charge",
        charge,
        name="Charge the card",
        system="stripe",
        input=details,
        check=find_charge,
        undo=Undo(refund, "Refund the charge"),
        key_seconds=KEY_SECONDS,
        replays_errors=True,
        commit_point=True,
        needs_approval=cents > 100_000,
        editable=["amount"],
    )
    tx.expect("charges", 1, lambda: len(charges_for(details)), step="charge")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["charge", order, customer, cents]:
            outcome = checkout(order, customer, int(cents))
            print(f"{outcome.status}: {outcome.account}")
        case ["receive", port]:
            loose_ends.recover()
            make_server("127.0.0.1", int(port), loose_ends.receiver().wsgi).serve_forever()
        case _:
            sys.exit(__doc__)
