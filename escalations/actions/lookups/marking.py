"""Makes many steps due for a look at once, without locking their transactions."""

from django.db.models import QuerySet
from django.db.transaction import atomic
from django.utils import timezone

from escalations.models import StepLookup
from loose_ends.core.celery import wake


def wake_connection(connection_id: int) -> None:
    wake("escalations.look_up", connection_id)


def ask_for_looks(rows: QuerySet[StepLookup]) -> None:
    """Have the steps looked up at once, because somebody is waiting."""
    mark_due(rows, asked_at=timezone.now())
    for connection_id in rows.values_list("connection", flat=True).distinct():
        wake_connection(connection_id)


@atomic
def mark_due(rows: QuerySet[StepLookup], **changes: object) -> None:
    # Whoever locks several of these rows does so in this order, so that nobody deadlocks.
    locked = rows.order_by("pk").select_for_update(no_key=True, of=["self"]).values("pk")
    StepLookup.objects.filter(pk__in=locked).update(due_at=timezone.now(), **changes)
