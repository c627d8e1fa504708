"""What is unresolved now: how much, how old, how late and whose."""

from dataclasses import dataclass
from decimal import Decimal

from django.db.models import Count, Sum
from django.db.models.functions import Abs

from escalations.filters import NOBODY
from escalations.models.review import NONE
from escalations.reports.scope import Figure, Scope, Where, counters
from transactions.models import Transaction

STILL_OPEN = {"closed": "no"}
AGES: dict[str, Where] = {
    "Under 1 hour": {"newer_than": "1h"},
    "1 to 4 hours": {"older_than": "1h", "newer_than": "4h"},
    "4 to 24 hours": {"older_than": "4h", "newer_than": "1d"},
    "1 to 7 days": {"older_than": "1d", "newer_than": "7d"},
    "Over 7 days": {"older_than": "7d"},
}
_STANDING: dict[str, Where] = {
    "open": {},
    "unclaimed": {"claimed": "no"},
    "late": {"late": "claim,close"},
}
_PRESSING: dict[str, Where] = {
    "late_to_claim": {"late": "claim"},
    "late_to_close": {"late": "close"},
    "urgent": {"severity": "critical,high", "claimed": "no"},
    "awaiting_approval": {"state": "awaiting_approval"},
    "unreconciled": {"unreconciled": "yes"},
}
MOST_ROWS = 25


@dataclass(frozen=True)
class Stake:
    """`value` is None for the escalations whose transactions name no amount."""

    currency: str
    value: Decimal | None
    figure: Figure


def at_stake(scope: Scope) -> list[Stake]:
    still_open = scope.within(STILL_OPEN)
    transactions = Transaction.objects.filter(pk__in=still_open.rows.values("transaction"))
    sums = dict(transactions.values_list("amount_currency").annotate(total=Sum(Abs("amount_value"))))
    counts = still_open.rows.values_list("transaction__amount_currency").annotate(count=Count("pk"))
    return [
        Stake(currency, sums.get(currency), still_open.figure(count, {"currency": currency or NONE}))
        for currency, count in sorted(counts, key=lambda each: (not each[0], each[0]))
    ]


def open_figures(scope: Scope) -> tuple[dict[str, Figure], list[tuple[str, Figure]]]:
    """Counts by name, and by age."""
    ages = {f"age_{index}": where for index, where in enumerate(AGES.values())}
    figures = scope.within(STILL_OPEN).tally(_STANDING | _PRESSING | ages)
    return figures, [(label, figures[name]) for label, name in zip(AGES, ages, strict=True)]


def open_by(scope: Scope, name: str, column: str) -> list[tuple[str, dict[str, Figure]]]:
    """For each value of the column that the filter `name` tests, the largest first."""
    still_open = scope.within(STILL_OPEN)
    groups = still_open.rows.values(column).annotate(**counters(_STANDING)).order_by("-count_open", column)
    labelled = [(group[column] or NOBODY, group) for group in groups[:MOST_ROWS]]
    return [(label, still_open.within({name: label}).figures(_STANDING, group)) for label, group in labelled]
