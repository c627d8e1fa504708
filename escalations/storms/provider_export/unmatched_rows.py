"""Rows that match no known transaction. One may be a missing charge whose reference was changed or lost."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from itertools import chain, islice

from escalations.domain.situation import Situation
from escalations.storms.provider_export.amount_due import amount_due, amounts_in_inputs, could_be_any_amount
from escalations.storms.provider_export.amounts import Amount, could_be
from escalations.storms.provider_export.dates import UNREADABLE
from escalations.storms.provider_export.payments import Payment
from escalations.storms.provider_export.timing import covered_from, landed_by
from loose_ends.core.refusals import Invalid

MOST_UNMATCHED = 50
# A step's settle time is the agent's estimate, so a row somewhat later still counts against absence.
_LATE_LANDING = timedelta(hours=1)


@dataclass
class UnmatchedRows:
    """Searches the unmatched payments for those that could be a given step's charge.

    Only an unambiguous amount or date rules a payment out, and only if the matched rows agree with that
    column (`by_amount`, `by_date`).
    """

    unmatched: Sequence[Payment]
    payments: Sequence[Payment]
    by_amount: bool
    is_unit_proven: bool
    by_date: bool

    def __post_init__(self) -> None:
        self._by_currency: dict[str, dict[Decimal | None, list[Payment]]] = {}
        self._sorted: dict[tuple[str, Decimal | None], list[Payment]] = {}

    def that_could_be(self, situation: Situation, *, is_one_of_several: bool) -> list[Payment]:
        """Return the first few candidates. If a transaction has several charges, any amount is possible."""
        currency = situation.transaction.amount_currency
        if could_be_any_amount(situation) or is_one_of_several or not self.by_amount:
            currency, amounts = "", set()
        else:
            expected = {situation.transaction.amount_value, amount_due(situation)}
            whole = [each for each in expected if each is not None]
            in_any_unit = [*amounts_in_inputs(situation), *([] if self.is_unit_proven else whole)]
            scaled = (each.scaleb(places) for each in in_any_unit for places in (-3, -2, 0, 2, 3))
            amounts = set(map(abs, (*whole, *scaled)))
        found = chain.from_iterable(self._in_period(situation, currency, each) for each in (None, *amounts))
        return sorted(islice(found, MOST_UNMATCHED), key=lambda each: each.row.line)

    def _in_period(self, situation: Situation, currency: str, amount: Decimal | None) -> Iterator[Payment]:
        found = self._grouped(currency).get(amount, [])
        if not (found and self.by_date and (dates := found[0].dates)):
            return iter(found)
        if (currency, amount) not in self._sorted:
            self._sorted[currency, amount] = sorted(found, key=lambda each: (each.when or UNREADABLE).latest)
        found = self._sorted[currency, amount]
        since = covered_from(situation) or UNREADABLE.earliest
        start = bisect_left(found, since, key=lambda each: (each.when or UNREADABLE).latest)
        end = landed_by(situation) + _LATE_LANDING if dates.are_of_creation else UNREADABLE.latest
        return (each for each in islice(found, start, None) if (each.when or UNREADABLE).earliest <= end)

    def _grouped(self, currency: str) -> dict[Decimal | None, list[Payment]]:
        """Group the unmatched payments by amount in this currency, under None if the amount is unknown."""
        if currency not in self._by_currency:
            # An export with nothing in this currency may show what its payments were converted to.
            is_listed = bool(currency) and any(
                could_be(amount.unit, currency)
                for each in self.payments
                if (amount := amount_of(each, currency))
            )
            grouped = self._by_currency[currency] = defaultdict(list)
            for each in self.unmatched:
                amount = amount_of(each, currency) if is_listed else None
                if amount is None or could_be(amount.unit, currency):
                    grouped[abs(amount.value) if amount else None].append(each)
        return self._by_currency[currency]


def amount_of(payment: Payment, currency: str) -> Amount | None:
    """Return a payment's amount, or None if unreadable: an unrelated row must not make the upload fail."""
    with suppress(Invalid):
        return None if payment.mapping.amount is None else payment.amount(currency)
    return None
