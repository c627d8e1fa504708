"""Give a new member an account in WordPress and a customer record in Stripe, or neither.

    python user_account.py USERNAME EMAIL

Set SITE_URL, SITE_SECRET (USER:APPLICATION_PASSWORD), STRIPE_API_KEY, LOOSE_ENDS_URL and LOOSE_ENDS_TOKEN.
STRIPE_API_BASE points it at localstripe.
"""

import os
import secrets
import sys

import requests

from loose_ends_client import LooseEnds
from loose_ends_client.lookups import Provider

SITE, SITE_SECRET = os.environ["SITE_URL"], os.environ["SITE_SECRET"]
BILLING, KEY = os.environ.get("STRIPE_API_BASE", "https://api.stripe.com"), os.environ["STRIPE_API_KEY"]
loose_ends = LooseEnds()

find_user = Provider("wordpress", SITE, secret=SITE_SECRET).check("user", {"email": "{input.email}"})
# The stripe kind has no customers, so this describes them as it would those of any JSON API.
find_customer = Provider("http", BILLING, secret=KEY).check(
    "customer",
    {"email": "{input.email}"},
    path="/v1/customers",
    query={"email": "{input.email}", "limit": 100},
    records="data",
    paging={"style": "last_id", "parameter": "starting_after", "more": "has_more"},
    created="created",
)


def site(call, method, route, **body):
    query, auth = {"rest_route": f"/wp/v2/{route}"}, tuple(SITE_SECRET.split(":", 1))
    return requests.request(method, f"{SITE}/", params=query, json=body, auth=auth, timeout=call.timeout)


def billing(call, method, path, **fields):
    return requests.request(method, f"{BILLING}/v1/{path}", data=fields, auth=(KEY, ""), timeout=call.timeout)


@loose_ends.transaction("member-{username}")
def sign_up(tx, username, email):
    tx.intent = f"{username} can sign in and be billed."
    tx.step(
        "customer",
        lambda call: billing(call, "POST", "customers", **call.input),
        system="stripe",
        input={"email": email},
        check=find_customer,
        undo=lambda call: billing(call, "DELETE", f"customers/{call.reference}"),
    )
    tx.step(
        "user",
        lambda call: site(call, "POST", "users", password=secrets.token_urlsafe(), **call.input),
        system="wordpress",
        input={"username": username, "email": email},
        check=find_user,
        undo=lambda call: site(call, "DELETE", f"users/{call.reference}", force=True, reassign=1),
    )


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    outcome = sign_up(*sys.argv[1:])
    print(f"{outcome.status}: {outcome.account}")
