"""Makes many steps due for a look at once, without locking their transactions."""

from django.db.models import QuerySet
from django.db.transaction import atomic
from django.utils import timezone

from escalations.models import StepLookup


@atomic
def mark_due(rows: QuerySet[StepLookup], **changes: object) -> int:
    """Make the steps due now, and return how many there are."""
    # Whoever locks several of these rows does so in this order, so that nobody deadlocks.
    locked = rows.order_by("pk").select_for_update(no_key=True, of=["self"]).values("pk")
    return StepLookup.objects.filter(pk__in=locked).update(due_at=timezone.now(), **changes)
