"""Stripe's charges, payment intents and refunds. Its search lags behind writes, so only lists are read."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import pairwise
from urllib.parse import quote, urlencode

from .fields import shown, time_of
from .pages import Fetch, Listing, Record, Scan, Walk, bad_answer, records_in
from .paging import unfinished
from .placeholders import unusable
from .records import DONE, RecordType, Stage, State, Wanted

# Past this many pages of everyone's records, a step's own shorter list is read, if it has one.
_SHARED_PAGES = 10
# How far out of order a list's times may be.
_DISORDER = timedelta(minutes=1)
_REFUND_FIELDS = ("refunded", "amount_refunded")


class _StripeRecord(RecordType):
    path: str
    query: tuple[tuple[str, str], ...] = ()
    # The fields that the list can be filtered by, with the prefixes of their ids.
    filters: tuple[tuple[str, str], ...] = (("customer", "cus"),)

    def read(self, scan: Scan, wanted: Wanted) -> None:
        def has_enough(listing: Listing) -> bool:
            if "id" in wanted.match and any(each["id"] == wanted.match["id"] for each in listing.records):
                return True
            return wanted.since is not None and _reaches(listing.records, wanted.since)

        own = [
            (name, value)
            for name, prefix in self.filters
            if isinstance(value := wanted.match.get(name), str)
            and re.fullmatch(rf"{prefix}_\w+", value, re.A)
        ][:1]
        if own and wanted.since and scan.is_shared:
            key, walk = self._list(scan, [])
            shared = scan.read(
                key, walk, until=lambda so_far: so_far.pages_read > _SHARED_PAGES or has_enough(so_far)
            )
            if shared.has_ended or has_enough(shared):
                return
        scan.read(*self._list(scan, own), until=has_enough)

    def _list(self, scan: Scan, own: list[tuple[str, str]]) -> tuple[str, Walk]:
        url = f"{scan.url}/v1/{self.path}?{urlencode([('limit', '100'), *self.query, *own])}"

        def walk(fetch: Fetch) -> Iterator[list[Record]]:
            after, cursors = "", set()
            while True:
                body = fetch(url + after).json(has_values=bool(own))
                if not isinstance(body, dict) or not isinstance(body.get("has_more"), bool):
                    raise bad_answer("is not one of Stripe's lists")
                records = records_in(body.get("data"))
                if any(each.get("object", self.name) != self.name for each in records):
                    raise bad_answer(f"lists something other than {self.label}s")
                yield records
                if not body["has_more"]:
                    return
                if not records or records[-1]["id"] in cursors:
                    raise unfinished("the provider sent no further records")
                cursors.add(records[-1]["id"])
                after = f"&{urlencode({'starting_after': records[-1]['id']})}"

        return url, walk

    def created(self, record: Record) -> datetime | None:
        return time_of(record.get("created"))

    def link(self, url: str, record: Record) -> str | None:
        # A refund is shown on its payment's page.
        payment = (
            (record.get("payment_intent") or record.get("charge")) if self.name == "refund" else record["id"]
        )
        mode = "test/" if record.get("livemode") is False else ""
        return f"https://dashboard.stripe.com/{mode}payments/{quote(str(payment or record['id']), safe='')}"


def _reaches(records: list[Record], since: datetime) -> bool:
    """Return whether the list has shown itself to be newest first, and has gone back beyond this time."""
    last = time_of(records[-1].get("created")) if records else None
    if last is None or last >= since - _DISORDER:
        return False
    times = [each.get("created", "") for each in records]
    if not all(isinstance(each, int) for each in times) or times[0] <= times[-1]:
        return False
    return all(later - earlier <= _DISORDER.seconds for earlier, later in pairwise(times))


def _unknown(record: Record) -> State:
    return State(Stage.UNKNOWN, f"has the unknown status {shown(record.get('status'))}")


def _after_payment(charge: Record, prefix: str = "") -> State:
    refunded, fields = charge.get("amount_refunded"), tuple(prefix + name for name in _REFUND_FIELDS)
    if charge.get("refunded") or (refunded and refunded == charge.get("amount")):
        return State(Stage.UNDONE, "was refunded", fields)
    if refunded:
        return State(
            Stage.PARTIAL, f"has {shown(refunded)} of {shown(charge.get('amount'))} refunded", fields[1:]
        )
    if charge.get("disputed"):
        return State(Stage.PARTIAL, "is disputed", (f"{prefix}disputed",))
    return DONE


class Charge(_StripeRecord):
    name, label, path = "charge", "charge", "charges"
    fields = ("id", "metadata", "description", "customer", "payment_intent", "amount", "currency", "status")
    changing = ("status", "captured", "paid", "disputed", "amount_captured", *_REFUND_FIELDS)

    def state(self, record: Record) -> State:
        match record.get("status"):
            case "failed":
                return State(Stage.FAILED, "failed")
            case "pending":
                return State(Stage.PENDING, "is still pending")
            case "succeeded" | "paid":
                if (state := _after_payment(record)) == DONE and record.get("captured") is False:
                    return State(Stage.PARTIAL, "is authorised but not captured", ("captured",))
                return state
        return _unknown(record)


class PaymentIntent(_StripeRecord):
    name, label, path = "payment_intent", "payment intent", "payment_intents"
    fields = ("id", "metadata", "description", "customer", "amount", "currency", "status")
    changing = ("status", "amount_received", "amount_capturable", "latest_charge")
    # A refunded payment intent still says `succeeded`. Only its charge shows the refund.
    query = (("expand[]", "data.latest_charge"),)

    def state(self, record: Record) -> State:
        match record.get("status"):
            case "succeeded":
                if isinstance(charge := record.get("latest_charge") or {}, dict):
                    return _after_payment(charge, "latest_charge.")
                return State(Stage.UNKNOWN, "came without its charge, which would show a refund", ())
            case "processing" | "requires_action":
                return State(Stage.PENDING, "is still pending")
            case "canceled":
                return State(Stage.UNDONE, "was cancelled")
            case "requires_capture":
                return State(Stage.PARTIAL, "is authorised but not captured")
            case "requires_payment_method" if record.get("last_payment_error"):
                return State(Stage.FAILED, "failed")
            case "requires_payment_method" | "requires_confirmation":
                return State(Stage.PARTIAL, "was created but not confirmed")
        return _unknown(record)


class Refund(_StripeRecord):
    name, label, path = "refund", "refund", "refunds"
    fields = ("id", "metadata", "charge", "payment_intent", "amount", "currency", "status")
    filters = (("charge", "(ch|py)"), ("payment_intent", "pi"))

    def read(self, scan: Scan, wanted: Wanted) -> None:
        # An agent that mixes up the two ids would otherwise find no refund, whatever was refunded.
        for name, prefix in self.filters:
            if name in wanted.match and not re.match(f"{prefix}_", str(wanted.match[name])):
                raise unusable(f"the id of a {name.replace('_', ' ')}", f"{shown(wanted.match[name])} is not")
        super().read(scan, wanted)

    def state(self, record: Record) -> State:
        match record.get("status"):
            case "succeeded":
                return DONE
            case "pending" | "requires_action":
                return State(Stage.PENDING, "is still pending")
            case "failed":
                return State(Stage.FAILED, "failed")
            case "canceled":
                return State(Stage.UNDONE, "was cancelled")
        return _unknown(record)
