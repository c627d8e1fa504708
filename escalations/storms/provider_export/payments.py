"""Turn an export's rows into payments. Some providers spread one payment over several rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property

from django.utils import timezone

from escalations.storms.provider_export.amounts import Amount, could_be, read_amount, read_currency
from escalations.storms.provider_export.column_mapping import ColumnMapping
from escalations.storms.provider_export.dates import DateRange, Dates
from escalations.storms.provider_export.layouts import ADYEN, PAYPAL, SHOPIFY, STRIPE, Layout, column_named
from escalations.storms.provider_export.statuses import RowType, Status, letters, sounds_other_than_done, word
from escalations.storms.provider_export.table import Row, Table
from loose_ends.core.refusals import Invalid
from transactions.money import minor_unit_places

_ADYEN_OPENING_STAGES = {"received", "authorised", "authorisedpending"}
# Adyen books a capture or a refund when it is sent, and again under these names when the money has moved.
_ADYEN_BOOKED_AGAIN = {"sentforsettle": "settled", "sentforrefund": "refunded"}


@dataclass(frozen=True)
class Payment:
    """A charge, a refund or a fee. `kind` is None if the reviewer did not say what its type means."""

    row: Row
    reference: str
    # The provider's ids for this payment, the main one first.
    ids: tuple[str, ...]
    status: Status
    kind: RowType | None
    mapping: ColumnMapping
    dates: Dates | None
    # The row of the payment's first stage, if the export lists several stages.
    first_row: Row | None = None

    @cached_property
    def when(self) -> DateRange | None:
        return self.dates.of(self.first_row or self.row) if self.dates else None

    @property
    def date(self) -> str:
        return self.dates.text_of(self.first_row or self.row) if self.dates else ""

    @property
    def may_have_charged(self) -> bool:
        if self.kind == RowType.OTHER:
            # A pending row of another type may be an authorisation.
            return self.status == Status.PENDING
        return self.kind != RowType.UNDO and self.status != Status.FAILED

    def amount(self, currency: str) -> Amount:
        """Return the amount in whole currency units. `currency` applies if the row names none."""
        assert self.mapping.amount is not None
        return self._money("amount", self.row[self.mapping.amount], currency)

    def refunded(self, currency: str) -> Decimal:
        cell = "" if self.mapping.refunded is None else self.row[self.mapping.refunded]
        return abs(self._money("refunded", cell, currency).value) if cell.strip("-") else Decimal(0)

    def _money(self, purpose: str, cell: str, currency: str) -> Amount:
        line, mapping = self.row.line, self.mapping
        try:
            amount = read_amount(cell, mapping.decimal_mark)
        except ValueError as error:
            raise Invalid(purpose, f"Line {line}: “{cell[:60]}” {error}") from None
        unit = self._currency(currency) or amount.unit
        if unit.isalpha() and not could_be(amount.unit, unit.upper()):
            raise Invalid("currency", f"Line {line}: “{cell}” is not in {unit}, as its currency column says.")
        if not mapping.in_minor_units:
            return Amount(amount.value, unit)
        if amount.value != amount.value.to_integral_value():
            raise Invalid("unit", f"Line {line}: “{cell}” has decimals, so these amounts are not in cents.")
        places = minor_unit_places(unit.upper() if unit.isalpha() else currency, mapping.minor_units_of)
        return Amount(amount.value.scaleb(-places), unit)

    def _currency(self, expected: str) -> str:
        cell = "" if self.mapping.currency is None else self.row[self.mapping.currency]
        try:
            return expected if cell.upper() == expected else read_currency(cell)
        except ValueError as error:
            raise Invalid("currency", f"Line {self.row.line}: “{cell[:60]}” {error}") from None


def rows_that_count(table: Table, layout: Layout | None) -> list[Row]:
    """Return the rows without duplicates or extra Shopify line items. Unknown layouts keep every row."""
    if layout is None:
        return table.rows
    if layout == SHOPIFY:
        own = [column_named(table.columns, name) for name in ("financialstatus", "total")]
        return [row for row in table.rows if any(row[column] for column in own if column is not None)]
    return list({tuple(row.cells): row for row in table.rows}.values())


def read_payments(table: Table, mapping: ColumnMapping) -> list[Payment]:
    dates = Dates(table, mapping.date_format, timezone.now()) if mapping.date_format else None
    ids = [mapping.id, column_named(table.columns, "paymentintentid")]
    id_columns = [column for column in ids if column not in (None, mapping.reference)]
    payments = [
        Payment(
            row,
            row[mapping.reference],
            tuple(row[column] for column in id_columns if column is not None and row[column]),
            _status(row, mapping),
            RowType.WRITE if mapping.type is None else mapping.types.get(word(row[mapping.type])),
            mapping,
            dates,
        )
        for row in rows_that_count(table, mapping.layout)
    ]
    if mapping.layout == STRIPE:
        return list(_uncaptured_as_pending(payments, column_named(table.columns, "captured")))
    if mapping.layout == PAYPAL:
        return list(_refunds_under_their_payments(payments, column_named(table.columns, "referencetxnid")))
    if mapping.layout == ADYEN:
        return list(_last_stages(payments, table))
    return payments


def _status(row: Row, mapping: ColumnMapping) -> Status:
    if mapping.status is not None:
        return mapping.statuses.get(word(row[mapping.status]), Status.PENDING)
    # The file may have a status after all, under a header that nobody recognised.
    cells = (cell for column, cell in enumerate(row.cells) if column != mapping.type)
    return Status.PENDING if any(map(sounds_other_than_done, cells)) else Status.DONE


def _uncaptured_as_pending(payments: Sequence[Payment], captured: int | None) -> Iterator[Payment]:
    for each in payments:
        is_held = captured is not None and word(each.row[captured]) not in ("true", "1", "")
        yield replace(each, status=Status.PENDING) if is_held and each.status == Status.DONE else each


def _refunds_under_their_payments(payments: Sequence[Payment], parent: int | None) -> Iterator[Payment]:
    references = {each.ids[0]: each.reference for each in payments if each.ids}
    for each in payments:
        if parent is not None and each.kind == RowType.UNDO and not each.reference:
            yield replace(each, reference=references.get(each.row[parent], ""))
        else:
            yield each


def _last_stages(payments: Sequence[Payment], table: Table) -> Iterator[Payment]:
    """Reduce Adyen's rows, one for each stage of a payment, to the payments and refunds they describe."""
    psp, record_type = (column_named(table.columns, name) for name in ("pspreference", "recordtype"))
    assert psp is not None and record_type is not None
    stages_by_payment: dict[tuple[str | int, str], list[tuple[str, Payment]]] = defaultdict(list)
    for each in payments:
        key = each.row[psp] or each.reference or each.row.line, each.reference
        stages_by_payment[key].append((letters(each.row[record_type]), each))
    for stages in stages_by_payment.values():
        names = [name for name, _ in stages]
        opening = [each for name, each in stages if name in _ADYEN_OPENING_STAGES]
        repeats = tuple(again for sent, again in _ADYEN_BOOKED_AGAIN.items() if sent in names)
        later = [
            (n, each) for n, each in stages if n not in _ADYEN_OPENING_STAGES and not n.startswith(repeats)
        ]
        if not later:
            # Prefer a stage that the reviewer counts as done.
            yield max(opening, key=lambda each: each.status == Status.DONE)
        elif _mixes_payments(names):
            yield replace(opening[-1], status=Status.PENDING)
        for name, each in later:
            if each.status == Status.UNDONE and "refund" in name:
                yield replace(each, status=Status.DONE, kind=RowType.UNDO)
            else:
                yield replace(each, first_row=opening[0].row if opening else None)


def _mixes_payments(stages: Sequence[str]) -> bool:
    """Return whether the stages must be of several payments, as when rounding has merged two references."""
    opens_twice = any(stages.count(name) > 1 for name in _ADYEN_OPENING_STAGES)
    return opens_twice or ("authorised" in stages and not {"refused", "error"}.isdisjoint(stages))
