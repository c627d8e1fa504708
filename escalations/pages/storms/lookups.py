"""How the connections are getting on with a group's cases."""

from dataclasses import dataclass
from datetime import datetime

from django.db.models import Count, Exists, Max, Min, OuterRef, Q, QuerySet
from django.utils import timezone

from escalations.models import OPEN, Connection, Escalation, StepLookup


@dataclass(frozen=True)
class GroupLookups:
    """One connection's part in a group. The numbers are of cases."""

    connection: Connection
    cases: int
    looked_for: int
    awaiting_proof: int
    looked_at: datetime | None
    due_at: datetime | None
    asked_at: datetime | None

    @property
    def next_at(self) -> datetime | None:
        return self.connection.next_look_at(self.due_at, is_asked_for=bool(self.asked_at))

    @property
    def is_looking(self) -> bool:
        return self.next_at is not None and self.next_at <= timezone.now()


def group_lookups(cases: QuerySet[Escalation]) -> list[GroupLookups]:
    """Sum up the lookups of the failed steps of these cases, which must be ones that the reader may see."""
    failed_here = cases.filter(
        OPEN, transaction=OuterRef("transaction"), failed_step=OuterRef("step__external_id")
    )
    rows = StepLookup.objects.filter(Exists(failed_here)).values_list("connection")
    sums = list(
        rows.annotate(
            Count("pk"),
            looked_for=Count("looked_at"),
            awaiting_proof=Count("pk", filter=Q(awaits_proof=True)),
            last=Max("looked_at"),
            next=Min("due_at"),
            asked=Min("asked_at"),
        )
        .values_list("connection", "pk__count", "looked_for", "awaiting_proof", "last", "next", "asked")
        .order_by("connection")
    )
    connections = Connection.objects.in_bulk([each[0] for each in sums])
    return [GroupLookups(connections[pk], *rest) for pk, *rest in sums if pk in connections]
