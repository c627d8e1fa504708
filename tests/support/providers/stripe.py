"""A stand-in for Stripe's lists, written from its documentation: newest first, and at most 100 a page."""

from itertools import count

from .stand_in import StandIn

_LISTS = {"/v1/charges": "charge", "/v1/payment_intents": "payment_intent", "/v1/refunds": "refund"}
_FILTERS = {"charge": {"customer"}, "payment_intent": {"customer"}, "refund": {"charge", "payment_intent"}}
_PREFIXES = {"charge": "ch", "payment_intent": "pi", "refund": "re"}


class Stripe(StandIn):
    secret = "rk_" + "test_standin"
    authorization = f"Bearer {secret}"

    def __init__(self, *args):
        super().__init__(*args)
        self.records, self._ids = [], count(1)

    def add(self, kind="charge", *, order=None, at=None, **fields):
        """Add a record and return it. Change what is returned to refund or settle it."""
        record = {
            "id": f"{_PREFIXES[kind]}_{next(self._ids):06}",
            "object": kind,
            "created": int((at or self.now()).timestamp()),
            "amount": 5000,
            "currency": "eur",
            "status": "succeeded",
            "livemode": False,
            "metadata": {} if order is None else {"order": str(order)},
        }
        if kind == "charge":
            record |= {"captured": True, "refunded": False, "amount_refunded": 0, "customer": None}
        self.records.append(record := record | fields)
        return record

    def answer(self, method, path, query, body):
        if not (kind := _LISTS.get(path)) or method != "GET":
            return 404, {"error": {"type": "invalid_request_error", "message": "Unrecognized request URL"}}
        limit, after = int(query.pop("limit", 10)), query.pop("starting_after", None)
        expand = query.pop("expand[]", None)
        if query.keys() - _FILTERS[kind] or not 1 <= limit <= 100:
            return 400, {"error": {"code": "parameter_unknown"}}
        records = [each for each in self.records if each["object"] == kind and query.items() <= each.items()]
        records.sort(key=lambda each: (each["created"], each["id"]), reverse=True)
        start = [each["id"] for each in records].index(after) + 1 if after else 0
        data = records[start : start + limit]
        if expand == "data.latest_charge":
            by_id = {each["id"]: each for each in self.records}
            data = [each | {"latest_charge": by_id.get(each.get("latest_charge"))} for each in data]
        return 200, {"object": "list", "url": path, "has_more": start + limit < len(records), "data": data}
