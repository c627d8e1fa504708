"""WooCommerce's orders, refunds and customers."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlencode

from .fields import Likeness, compare, number_of, shown, time_of, values_at
from .findings import Cause, InvalidLookup, Unread
from .pages import Fetch, Listing, Record, Scan, bad_answer, records_in
from .paging import unfinished
from .records import DONE, RecordType, Stage, State, Wanted
from .wordpress import email_in, id_in, read_list, request


class _ShopRecord(RecordType):
    def created(self, record: Record) -> datetime | None:
        return time_of(record.get("date_created_gmt"), UTC)


def _tidy(record: Record) -> Record:
    """Turn the list of metadata into an object, so that `meta_data.KEY` reads a value."""
    meta: dict[str, list[Any]] = {}
    for each in values_at(record, "meta_data"):
        if isinstance(each, dict):
            meta.setdefault(str(each.get("key")), []).append(each.get("value"))
    return {**record, "meta_data": meta}


def _read_order(scan: Scan, order_id: str) -> Listing:
    def walk(fetch: Fetch) -> Iterator[list[Record]]:
        page = request(scan, fetch, f"/wc/v3/orders/{order_id}", {})
        if (page.status, page.code) != (404, "woocommerce_rest_shop_order_invalid_id"):
            [order] = records_in([page.json()])
            if str(order["id"]) != order_id:
                raise bad_answer("is another order than the one asked for")
            yield [_tidy(order)]

    return scan.read(("order", order_id), walk)


def _order_link(url: str, order_id: object) -> str:
    return f"{url}/wp-admin/post.php?{urlencode({'post': order_id, 'action': 'edit'})}"


class Order(_ShopRecord):
    name, label = "order", "order"
    fields = (
        "id",
        "meta_data",
        "billing.email",
        "customer_id",
        "transaction_id",
        "total",
        "currency",
        "status",
    )
    changing = ("status", "refunds", "date_paid", "date_paid_gmt")

    def read(self, scan: Scan, wanted: Wanted) -> None:
        if "id" in wanted.match:
            _read_order(scan, id_in(wanted.match))
            return
        query = {}
        if wanted.since:
            # The shop compares local times, which repeat when its clocks go back. Whole hours let steps
            # share the list. Without the Z, it would take this for its own local time.
            query["after"] = (
                f"{wanted.since.astimezone(UTC) - timedelta(hours=1, seconds=1):%Y-%m-%dT%H}:00:00Z"
            )
        elif email := email_in(wanted.match, "billing.email"):
            query["search"] = email
        # `any` leaves out the trash. Reading that on both sides catches an order that moves in or out.
        for turn, status in enumerate(("trash", "any", "trash")):
            read_list(scan, "/wc/v3/orders", {**query, "status": status}, _tidy, turn)

    def state(self, record: Record) -> State:
        match status := record.get("status"):
            case "trash":
                return State(Stage.UNDONE, "is in the trash")
            case "cancelled" | "refunded":
                return State(Stage.UNDONE, f"was {status}")
            case "failed":
                return State(Stage.FAILED, "failed")
        # A refund changes neither the total nor, unless it is whole, the status.
        totals = filter(None, map(number_of, values_at(record, "refunds.total")))
        if refunded := sum(each.copy_abs() for each in totals):
            if (total := number_of(record.get("total"))) is not None and refunded >= total:
                return State(Stage.UNDONE, "was refunded", ("refunds.total",))
            return State(Stage.PARTIAL, f"has {refunded} of {total} refunded", ("refunds.total",))
        match status:
            case "pending" | "checkout-draft" | "auto-draft":
                # This is also what a refused request leaves behind, such as one with an unknown coupon.
                return State(Stage.PARTIAL, f"is unpaid and may be half made: its status is {shown(status)}")
            case "on-hold":
                return State(Stage.PENDING, "is still on hold")
        return DONE if isinstance(status, str) else State(Stage.UNKNOWN, "has no status")

    def link(self, url: str, record: Record) -> str | None:
        return _order_link(url, record["id"])


class Refund(_ShopRecord):
    name, label = "refund", "refund"
    fields = ("order_id", "reason", "meta_data", "amount", "refunded_payment")
    status_field, changing = None, ()
    has_lookalikes = True

    def validate(self, match: Mapping[str, Any]) -> None:
        if "order_id" not in match:
            raise InvalidLookup(
                "match", 'Refunds are listed by order. Add one like "order_id": "{input.order}".'
            )

    def read(self, scan: Scan, wanted: Wanted) -> None:
        order_id = id_in(wanted.match, "order_id")
        # An order that does not exist has an empty list of refunds, so ask for the order first.
        orders = _read_order(Scan(scan.url, scan.pages, is_shared=scan.is_shared), order_id).records
        if not orders:
            raise Unread(Cause.VALUE, f"The shop has no order {order_id}, so its refunds cannot be read.")
        route = f"/wc/v3/orders/{order_id}/refunds"
        refunds = read_list(scan, route, {}, lambda refund: _tidy(refund) | {"order_id": int(order_id)})
        if {str(each) for each in values_at(orders[0], "refunds.id")} - set(
            map(self.reference, refunds.records)
        ):
            raise unfinished("the order has a refund that is not in it")

    def resembles(self, record: Record, field: str, wanted: Any, expected: Mapping[str, Any]) -> bool:
        # Metadata is saved after the refund, so one without it may still be this step's.
        if not field.startswith("meta_data.") or values_at(record, field):
            return False
        amounts = values_at(record, "amount")
        return "amount" not in expected or compare("amount", expected["amount"], amounts) > Likeness.DIFFERENT

    def link(self, url: str, record: Record) -> str | None:
        return _order_link(url, record["order_id"])


class Customer(_ShopRecord):
    name, label = "customer", "customer"
    fields = ("id", "email", "username", "meta_data", "first_name", "last_name", "role")
    status_field, changing = None, ()
    # The date comes from WordPress's user, with no zone, so allow for its being read in the shop's.
    date_error = timedelta(hours=14)

    def read(self, scan: Scan, wanted: Wanted) -> None:
        query = {"role": "all"}  # Otherwise, someone with another role is left out.
        if "id" in wanted.match:
            query["include"] = id_in(wanted.match)
        elif email := email_in(wanted.match):
            query["email"] = email
        read_list(scan, "/wc/v3/customers", query, _tidy)

    def link(self, url: str, record: Record) -> str | None:
        return f"{url}/wp-admin/user-edit.php?{urlencode({'user_id': record['id']})}"
