"""An export's rows as payments. Some providers spread one payment over several rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property

from django.utils import timezone

from escalations.storms.provider_export.amounts import Amount, could_be, read_amount, read_currency
from escalations.storms.provider_export.column_mapping import Reading
from escalations.storms.provider_export.dates import Dates, When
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
    # The provider's own, the row's main one first.
    ids: tuple[str, ...]
    status: Status
    kind: RowType | None
    reading: Reading
    dates: Dates | None
    # The row of its first stage, if it has several.
    first_row: Row | None = None

    @cached_property
    def when(self) -> When | None:
        return self.dates.of(self.first_row or self.row) if self.dates else None

    @property
    def date(self) -> str:
        return self.dates.text_of(self.first_row or self.row) if self.dates else ""

    @property
    def may_have_charged(self) -> bool:
        if self.kind == RowType.OTHER:
            # Such as an authorisation.
            return self.status == Status.PENDING
        return self.kind != RowType.UNDO and self.status != Status.FAILED

    def amount(self, currency: str) -> Amount:
        """In whole units. `currency` applies if the row names none."""
        assert self.reading.amount is not None
        return self._money("amount", self.row[self.reading.amount], currency)

    def refunded(self, currency: str) -> Decimal:
        cell = "" if self.reading.refunded is None else self.row[self.reading.refunded]
        return abs(self._money("refunded", cell, currency).value) if cell.strip("-") else Decimal(0)

    def _money(self, purpose: str, cell: str, currency: str) -> Amount:
        line, reading = self.row.line, self.reading
        try:
            amount = read_amount(cell, reading.decimal_mark)
        except ValueError as error:
            raise Invalid(purpose, f"Line {line}: “{cell[:60]}” {error}") from None
        unit = self._currency(currency) or amount.unit
        if unit.isalpha() and not could_be(amount.unit, unit.upper()):
            raise Invalid("currency", f"Line {line}: “{cell}” is not in {unit}, as its currency column says.")
        if not reading.in_minor_units:
            return Amount(amount.value, unit)
        if amount.value != amount.value.to_integral_value():
            raise Invalid("unit", f"Line {line}: “{cell}” has decimals, so these amounts are not in cents.")
        places = minor_unit_places(unit.upper() if unit.isalpha() else currency, reading.minor_units_of)
        return Amount(amount.value.scaleb(-places), unit)

    def _currency(self, expected: str) -> str:
        cell = "" if self.reading.currency is None else self.row[self.reading.currency]
        try:
            return expected if cell.upper() == expected else read_currency(cell)
        except ValueError as error:
            raise Invalid("currency", f"Line {self.row.line}: “{cell[:60]}” {error}") from None


def rows_that_count(table: Table, layout: Layout | None) -> list[Row]:
    """Without a provider's row that is pasted twice, or the further line items of a Shopify order."""
    if layout is None:
        return table.rows
    if layout == SHOPIFY:
        own = [column_named(table.columns, name) for name in ("financialstatus", "total")]
        return [row for row in table.rows if any(row[column] for column in own if column is not None)]
    return list({tuple(row.cells): row for row in table.rows}.values())


def read_payments(table: Table, reading: Reading) -> list[Payment]:
    dates = Dates(table, reading.dating, timezone.now()) if reading.dating else None
    ids = [reading.id, column_named(table.columns, "paymentintentid")]
    id_columns = [column for column in ids if column not in (None, reading.reference)]
    payments = [
        Payment(
            row,
            row[reading.reference],
            tuple(row[column] for column in id_columns if column is not None and row[column]),
            _status(row, reading),
            RowType.WRITE if reading.type is None else reading.types.get(word(row[reading.type])),
            reading,
            dates,
        )
        for row in rows_that_count(table, reading.layout)
    ]
    if reading.layout == STRIPE:
        return list(_uncaptured_as_pending(payments, column_named(table.columns, "captured")))
    if reading.layout == PAYPAL:
        return list(_refunds_under_their_payments(payments, column_named(table.columns, "referencetxnid")))
    if reading.layout == ADYEN:
        return list(_last_stages(payments, table))
    return payments


def _status(row: Row, reading: Reading) -> Status:
    if reading.status is not None:
        return reading.statuses.get(word(row[reading.status]), Status.PENDING)
    # The file may have a status after all, under a header that nobody recognised.
    cells = (cell for column, cell in enumerate(row.cells) if column != reading.type)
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
            # Whichever stage the reviewer counts as done, if any.
            yield max(opening, key=lambda each: each.status == Status.DONE)
        elif _hides_a_payment(names):
            yield replace(opening[-1], status=Status.PENDING)
        for name, each in later:
            if each.status == Status.UNDONE and "refund" in name:
                yield replace(each, status=Status.DONE, kind=RowType.UNDO)
            else:
                yield replace(each, first_row=opening[0].row if opening else None)


def _hides_a_payment(stages: Sequence[str]) -> bool:
    """Whether these cannot all be one payment's, as when a spreadsheet has rounded two references to one."""
    opens_twice = any(stages.count(name) > 1 for name in _ADYEN_OPENING_STAGES)
    return opens_twice or ("authorised" in stages and not {"refused", "error"}.isdisjoint(stages))
