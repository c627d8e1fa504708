"""Sum the money at stake in open escalations: in all, by queue and by assignee."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import MAX_PREC, Context, Decimal
from typing import Any

from django.contrib.postgres.aggregates import ArrayAgg
from django.db.models import Count, F, Sum

from escalations.models.copies import NONE
from escalations.reports.scope import Figure, Scope
from escalations.reports.snapshot import select_from
from escalations.reports.unresolved import STILL_OPEN

# Each row has the transactions whose open escalations are held alike, so there are few rows.
_SUMMING = """
    SELECT currency, queues AS queue, assignees AS assignee, sum(value) AS total, count(*) AS transactions
    FROM found GROUP BY currency, queues, assignees
"""
_EXACT = Context(prec=MAX_PREC)
Row = Mapping[str, Any]


@dataclass(frozen=True)
class Stake:
    """The open total in one currency. `value` is None for the transactions that have no amount."""

    currency: str
    value: Decimal | None
    figure: Figure


class Stakes:
    """The totals of a scope. A transaction counts once in each, however many escalations it has there."""

    def __init__(self, scope: Scope, rows: list[Row]) -> None:
        self.in_all = _by_currency(scope, ((row, len(row["queue"])) for row in rows))
        self.is_shared = any(len(set(row["assignee"])) > 1 for row in rows)
        self._held: dict[tuple[str, int | None], list[tuple[Row, int]]] = defaultdict(list)
        for row in rows:
            for column in ("queue", "assignee"):
                for pk, escalations in Counter[int | None](row[column]).items():
                    self._held[column, pk].append((row, escalations))

    def of(self, column: str, pk: int | None, scope: Scope) -> list[Stake]:
        """Return the totals of one queue or assignee. `scope` lists its open escalations."""
        return _by_currency(scope, self._held[column, pk])


def at_stake(scope: Scope) -> Stakes:
    still_open = scope.within(STILL_OPEN)
    rows = still_open.rows
    alone = (
        rows.filter(shares_transaction=False)
        .values("queue", "assignee", currency=F("amount_currency"))
        .annotate(total=Sum("counted_amount"), transactions=Count("*"))
    )
    shared = (
        rows.filter(shares_transaction=True)
        .values("transaction", currency=F("amount_currency"), value=F("counted_amount"))
        .annotate(queues=ArrayAgg("queue"), assignees=ArrayAgg("assignee"))
    )
    listed = ({**row, "queue": [row["queue"]], "assignee": [row["assignee"]]} for row in alone)
    return Stakes(still_open, [*listed, *select_from(shared, _SUMMING)])


def _by_currency(scope: Scope, rows: Iterable[tuple[Row, int]]) -> list[Stake]:
    """Add up rows, each given with the number of escalations that one of its transactions has in `scope`."""
    values, counts = defaultdict[str, Decimal](Decimal), Counter[str]()
    for row, escalations in rows:
        counts[row["currency"]] += escalations * row["transactions"]
        if row["total"] is not None:
            values[row["currency"]] = _EXACT.add(values[row["currency"]], row["total"])
    return [
        Stake(currency, values.get(currency), scope.figure(counts[currency], {"currency": currency or NONE}))
        for currency in sorted(counts, key=lambda currency: (not currency, currency))
    ]
