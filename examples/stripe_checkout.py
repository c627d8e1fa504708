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

from loose_ends_client import Budget, LooseEnds, Undo
from loose_ends_client.lookups import Provider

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
find_charge = Provider("stripe", LOCALSTRIPE, secret=os.environ["STRIPE_API_KEY"]).check(
    "charge",
    match={"customer": "{input.customer}", "description": "{input.description}"},
    expect={"amount": "{input.amount}", "currency": "{input.currency}"},
)


def charge(call):
    return api.charges.create(call.input, {"idempotency_key": call.idempotency_key})


def count_charges(order):
    listed = api.charges.list({"customer": order["customer"], "limit": 100}).auto_paging_iter()
    return sum(each.description == order["description"] and each.status != "failed" for each in listed)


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
    tx.expect("charges", 1, lambda: count_charges(details), step="charge")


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
