"""A stand-in for WooCommerce's REST API, with the behaviour measured on version 7.8.2.

It ignores unknown filters and idempotency keys, hides the trash and other roles, and is west of UTC.
"""

import re
from base64 import b64encode
from datetime import UTC, datetime
from decimal import Decimal
from itertools import count
from math import ceil
from zoneinfo import ZoneInfo

from .stand_in import StandIn


def _error(status, code):
    return status, {"code": code, "message": "", "data": {"status": status}}


class WooCommerce(StandIn):
    secret = "ck_standin:cs_standin"
    authorization = f"Basic {b64encode(secret.encode()).decode()}"

    def __init__(self, *args):
        super().__init__(*args)
        self.orders, self.refunds, self.customers, self._ids = [], [], [], count(1)
        self.zone, self.has_wp_json = ZoneInfo("America/Los_Angeles"), True

    def add_order(self, *, meta=None, at=None, **fields):
        order = {"status": "processing", "currency": "EUR", "total": "100.00", "billing": {"email": ""}}
        self.orders.append(order := self._new(meta, at) | order | {"refunds": []} | fields)
        return order

    def add_refund(self, order, amount, *, reason="", meta=None, at=None):
        refund = self._new(meta, at) | {"amount": amount, "reason": reason, "refunded_payment": False}
        self.refunds.append((order["id"], refund))
        order["refunds"].insert(0, {"id": refund["id"], "reason": reason, "total": f"-{amount}"})
        if -sum(Decimal(each["total"]) for each in order["refunds"]) == Decimal(order["total"]):
            order["status"] = "refunded"
        return refund

    def add_customer(self, email, *, role="customer", at=None):
        self.customers.append(customer := self._new(None, at) | {"email": email, "role": role})
        return customer

    def _new(self, meta, at):
        at = at or self.now()
        return {
            "id": next(self._ids),
            "date_created": f"{at.astimezone(self.zone):%Y-%m-%dT%H:%M:%S}",
            "date_created_gmt": f"{at.astimezone(UTC):%Y-%m-%dT%H:%M:%S}",
            "meta_data": [{"id": 1, "key": key, "value": value} for key, value in (meta or {}).items()],
        }

    def answer(self, method, path, query, body):
        if not (route := query.get("rest_route")):
            if not (self.has_wp_json and path.startswith("/wp-json/")):
                return 404, None
            route = path.removeprefix("/wp-json")
        found = re.fullmatch(r"/wc/v3/(orders|customers)(?:/(\d+)(/refunds)?)?", route)
        if not found:
            return _error(404, "rest_no_route")
        if found[1] == "customers":
            role, email = query.get("role", "customer"), query.get("email", "").lower()
            customers = [each for each in self.customers if role in ("all", each["role"])]
            return self._page([each for each in customers if email in ("", each["email"].lower())], query)
        if not found[2]:
            return self._create_order(body) if method == "POST" else self._page(self._orders(query), query)
        order = next((each for each in self.orders if each["id"] == int(found[2])), None)
        if found[3] and method == "GET":
            return self._page([each for parent, each in self.refunds if parent == int(found[2])], query)
        if order is None:
            return _error(404, "woocommerce_rest_shop_order_invalid_id")
        return self._create_refund(order, body) if found[3] else (200, order)

    def _orders(self, query):
        statuses = query.get("status", "any").split(",")
        orders = [
            each
            for each in self.orders
            if (each["status"] != "trash" if "any" in statuses else each["status"] in statuses)
            and query.get("search", "").lower() in each["billing"]["email"].lower()
        ]
        if "after" in query:
            after = datetime.fromisoformat(query["after"])
            local = after.astimezone(self.zone) if after.tzinfo else after
            orders = [each for each in orders if each["date_created"] > f"{local:%Y-%m-%dT%H:%M:%S}"]
        return orders

    def _page(self, records, query):
        size, number = int(query.get("per_page", 10)), int(query.get("page", 1))
        if size > 100:
            return _error(400, "rest_invalid_param")
        if "include" in query:
            records = [each for each in records if str(each["id"]) in query["include"].split(",")]
        totals = {"X-WP-Total": str(len(records)), "X-WP-TotalPages": str(ceil(len(records) / size))}
        return 200, records[::-1][(number - 1) * size : number * size], totals

    def _create_order(self, body):
        meta = {each["key"]: each["value"] for each in body.get("meta_data", ())}
        total = sum(Decimal(each["total"]) for each in body.get("line_items", ()))
        order = self.add_order(meta=meta, status="pending", total=f"{total:.2f}")
        order["billing"] |= body.get("billing", {})
        if body.get("coupon_lines"):
            return _error(400, "woocommerce_rest_invalid_coupon")
        order["status"] = "processing" if body.get("set_paid") else "pending"
        return 201, order

    def _create_refund(self, order, body):
        if not isinstance(amount := body.get("amount"), str):
            return _error(400, "rest_invalid_param")
        if Decimal(amount) > Decimal(order["total"]) + sum(
            Decimal(each["total"]) for each in order["refunds"]
        ):
            return 500, {"code": "woocommerce_rest_cannot_create_order_refund", "message": "", "data": 500}
        return 201, self.add_refund(order, amount, reason=body.get("reason", ""))
