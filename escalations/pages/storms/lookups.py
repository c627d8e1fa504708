"""How the connections are getting on with a group's cases."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import Count, Exists, Max, Min, OuterRef, Q, QuerySet
from django.utils import timezone

from escalations.models import OPEN, Connection, Escalation, StepLookup


@dataclass(frozen=True)
class GroupLookups:
    """One connection's part in a group. The numbers are of cases."""

    connection: Connection
    looked_for: int
    awaiting_proof: int
    last_at: datetime | None
    due_from: datetime | None
    asked_from: datetime | None

    @property
    def next_at(self) -> datetime | None:
        return self.connection.next_look_at(self.due_from, is_asked_for=bool(self.asked_from))

    @property
    def is_looking(self) -> bool:
        return self.next_at is not None and self.next_at <= timezone.now()


def group_lookups(cases: QuerySet[Escalation]) -> list[GroupLookups]:
    """Sum up the lookups of the failed steps of these cases, which must be ones that the reader may see."""
    failed_here = cases.filter(
        OPEN, transaction=OuterRef("transaction"), failed_step=OuterRef("step__external_id")
    )
    rows = StepLookup.objects.filter(Exists(failed_here)).values("connection")
    sums = rows.annotate(
        looked_for=Count("looked_at"),
        awaiting_proof=Count("pk", filter=Q(awaits_proof=True)),
        last_at=Max("looked_at"),
        due_from=Min("due_at"),
        asked_from=Min("asked_at"),
    )
    parts: list[dict[str, Any]] = [dict(each) for each in sums]
    found = {each.pop("connection"): each for each in parts}
    connections = Connection.objects.filter(pk__in=found).order_by("name")
    return [GroupLookups(each, **found[each.pk]) for each in connections]
