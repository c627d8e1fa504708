"""The sort orders of the inbox. Each uses keyset pagination, so a deep page costs no more than the first."""

from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID

from django.db.models import F, Func, IntegerField, QuerySet, Value
from django.db.models.lookups import GreaterThan

from escalations.models import Escalation
from escalations.models.escalation import NEAREST_DEADLINE, largest_first


@dataclass(frozen=True)
class Sort:
    """A sort order: ascending by `keys`, then by id, which is the order of arrival."""

    label: str
    keys: tuple[Any, ...] = ()
    newest_first: bool = False

    def order(self, rows: QuerySet[Escalation]) -> QuerySet[Escalation]:
        return rows.order_by("-pk") if self.newest_first else rows.order_by(*self.keys, "pk")

    def after(self, rows: QuerySet[Escalation], last: QuerySet[Escalation], pk: UUID) -> QuerySet[Escalation]:
        """Return the rows that sort after the escalation `pk`, which is looked up in `last`."""
        if self.newest_first:
            return rows.filter(pk__lt=pk)
        position = last.filter(pk=pk).values_list(*self.keys, "pk").first()
        if position is None:
            return rows
        return rows.filter(GreaterThan(_row(*self.keys, F("pk")), _row(*map(Value, position))))


SORTS = {
    "severity": Sort("Most severe first", (F("urgency"),)),
    "due": Sort("Least time left first", (NEAREST_DEADLINE,)),
    "oldest": Sort("Oldest first"),
    "newest": Sort("Newest first", newest_first=True),
    "amount": Sort("Largest first, by currency", largest_first("transaction__")),
}
# Open escalations have a copy of their amount, which is indexed.
SORTS_OF_OPEN = SORTS | {"amount": replace(SORTS["amount"], keys=largest_first())}


def _row(*columns: Any) -> Func:
    # PostgreSQL can use an index for (a, b) > (x, y), but scans for a > x OR (a = x AND b > y).
    return Func(*columns, function="ROW", output_field=IntegerField())
