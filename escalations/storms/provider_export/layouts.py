"""The known export formats (Stripe, PayPal, Shopify, Adyen), and column guesses for other files."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from escalations.storms.provider_export.statuses import RowType, Status, letters, word


@dataclass(frozen=True, kw_only=True)
class Layout:
    """One provider's export format. Headers and values are normalised by `letters`."""

    provider: str
    title: str
    headers: frozenset[str]
    # The candidate headers for each purpose, best first.
    columns: Mapping[str, Sequence[str]]
    # A status that is not listed defaults to pending.
    statuses: Mapping[str, Status]
    # Patterns for the type column. Any other type is left to the reviewer.
    types: Mapping[str, RowType] = field(default_factory=dict)

    def status_of(self, text: str) -> Status:
        return self.statuses.get(letters(text), Status.PENDING)

    def type_of(self, text: str) -> RowType | None:
        return next((kind for name, kind in self.types.items() if re.fullmatch(name, letters(text))), None)


STRIPE = Layout(
    provider="Stripe",
    title="Stripe's export of payments",
    headers=frozenset({"id", "amount", "amountrefunded", "currency", "status"}),
    columns={
        "reference": ["description"],
        "id": ["id"],
        "status": ["status"],
        "amount": ["amount"],
        "refunded": ["amountrefunded"],
        "currency": ["currency"],
        "date": ["createddateutc", "createdutc"],
    },
    statuses={
        "paid": Status.DONE,
        "succeeded": Status.DONE,
        "failed": Status.FAILED,
        "refunded": Status.UNDONE,
        "partiallyrefunded": Status.UNDONE,
    },
)
PAYPAL = Layout(
    provider="PayPal",
    title="PayPal's activity download",
    headers=frozenset({"date", "time", "timezone", "type", "status", "currency", "gross", "transactionid"}),
    columns={
        "reference": ["invoicenumber", "customnumber"],
        "id": ["transactionid"],
        "status": ["status"],
        "type": ["type"],
        "amount": ["gross"],
        "currency": ["currency"],
        "date": ["date"],
    },
    statuses={
        "completed": Status.DONE,
        "denied": Status.FAILED,
        "failed": Status.FAILED,
        "refunded": Status.UNDONE,
        "partiallyrefunded": Status.UNDONE,
        "reversed": Status.UNDONE,
    },
    types={
        r"(payment)?(refund|reversal)|chargeback": RowType.UNDO,
        r".*(hold|release|fee|withdrawal|conversion|deposit|authori[sz]ation).*": RowType.OTHER,
        r".*payment": RowType.WRITE,
    },
)
SHOPIFY = Layout(
    provider="Shopify",
    title="Shopify's export of orders",
    headers=frozenset({"name", "financialstatus", "currency", "total", "lineitemname"}),
    columns={
        "reference": ["name"],
        "status": ["financialstatus"],
        "amount": ["total"],
        "refunded": ["refundedamount"],
        "currency": ["currency"],
        "date": ["paidat"],
    },
    statuses={"paid": Status.DONE, "refunded": Status.UNDONE, "partiallyrefunded": Status.UNDONE},
)
ADYEN = Layout(
    provider="Adyen",
    title="Adyen's payment accounting report",
    headers=frozenset({"pspreference", "merchantreference", "maincurrency", "mainamount", "recordtype"}),
    columns={
        "reference": ["merchantreference"],
        "id": ["pspreference"],
        "status": ["recordtype"],
        "amount": ["mainamount"],
        "currency": ["maincurrency"],
        "date": ["bookingdate"],
    },
    statuses={
        **dict.fromkeys(["sentforsettle", "settled", "settledbulk", "settledexternally"], Status.DONE),
        **dict.fromkeys(["refused", "error"], Status.FAILED),
        **dict.fromkeys(["sentforrefund", "refunded", "refundedbulk", "refundedexternally"], Status.UNDONE),
        **dict.fromkeys(["chargeback", "secondchargeback"], Status.UNDONE),
    },
)

# Header patterns for each purpose in an unrecognised file, best first.
_USUAL_NAMES = {
    "reference": [r"(order|invoice|(merchant )?reference)( (id|number|no))?"],
    "status": [
        r"((payment|transaction|charge|financial) )?status",
        r"state|result|outcome",
        r".*\bstatus\b.*",
    ],
    "amount": [
        r"gross|amount|total",
        r"(?!.*(refund|fee|tax|net|discount))((gross|amount|total)\b.*|.* amount)",
    ],
    "currency": [r"currency", r".*\bcurrency\b.*"],
    "type": [r"((transaction|record) )?(type|kind)"],
    "refunded": [r"amount refunded|refunded amount"],
    "id": [r"((charge|payment|transaction|txn) )?id|psp reference"],
    "date": [
        r"(date )?(created|creation)\b.*",
        r"((payment|transaction|booking) )?(date|datetime|date time|timestamp)( utc| gmt)?|paid( at| on)?",
    ],
}
PURPOSES = tuple(_USUAL_NAMES)


def recognise(headers: Sequence[str]) -> Layout | None:
    names = set(map(letters, headers))
    return next((each for each in (STRIPE, PAYPAL, SHOPIFY, ADYEN) if each.headers <= names), None)


def column_named(headers: Sequence[str], *names: str) -> int | None:
    known = [letters(header) for header in headers]
    return next((known.index(name) for name in names if name in known), None)


def likely_columns(headers: Sequence[str], layout: Layout | None) -> dict[str, int | None]:
    """Guess the column index for each purpose. The guesses are only the form's initial values."""
    if layout:
        return {purpose: column_named(headers, *layout.columns.get(purpose, ())) for purpose in PURPOSES}
    names = [word(re.sub(r"[\W_]|(?<=[a-z])(?=[A-Z])", " ", header)) for header in headers]
    return {
        purpose: next(
            (index for usual in patterns for index, name in enumerate(names) if re.fullmatch(usual, name)),
            None,
        )
        for purpose, patterns in _USUAL_NAMES.items()
    }
