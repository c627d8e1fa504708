"""Place a WooCommerce order once, and refund it if it cannot be shipped.

    python order_with_refund.py CART PRODUCT_ID TOTAL COUNTRY

Set SHOP_URL, SHOP_SECRET (KEY:SECRET), LOOSE_ENDS_URL and LOOSE_ENDS_TOKEN.
"""

import os
import sys

import requests

from loose_ends_client import LooseEnds, Rejected, Undo
from loose_ends_client.lookups import Provider

URL, SECRET = os.environ["SHOP_URL"], os.environ["SHOP_SECRET"]
loose_ends = LooseEnds()
shop = Provider("woocommerce", URL, secret=SECRET)
find_order = shop.check("order", {"meta_data.cart": "{transaction.id}"}, {"total": "{input.total}"})
find_refund = shop.check("refund", {"order_id": "{reference}", "reason": "Undo {transaction.id}"})


def post(call, path, **body):
    auth = tuple(SECRET.split(":", 1))
    return requests.post(f"{URL}/wp-json/wc/v3/{path}", json=body, auth=auth, timeout=call.timeout)


def place(call):
    cart = {"key": "cart", "value": call.transaction_id}
    return post(call, "orders", line_items=[call.input], meta_data=[cart], set_paid=True)


def refund(call):
    path, reason = f"orders/{call.reference}/refunds", f"Undo {call.transaction_id}"
    return post(call, path, amount=call.input["total"], reason=reason, api_refund=False)


def ship(call):
    if call.input["country"] == "AQ":
        raise Rejected("The carrier does not deliver there.")


@loose_ends.transaction("cart-{cart}")
def order(tx, cart, product, total, country):
    tx.intent = f"Cart {cart} is ordered once and shipped, or else refunded."
    item, undo = {"product_id": int(product), "total": total}, Undo(refund, "Refund it", check=find_refund)
    tx.step("order", place, system="woocommerce", input=item, check=find_order, undo=undo)
    tx.step("ship", ship, input={"country": country})


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    outcome = order(*sys.argv[1:])
    print(f"{outcome.status}: {outcome.account}")
