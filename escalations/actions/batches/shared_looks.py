"""Has connections look for many of a batch's cases in one round, instead of once for each at its turn."""

from datetime import timedelta

from django.utils import timezone

from escalations.actions.lookups.marking import ask_for_looks
from escalations.models import Batch, BatchItem, Connection, StepLookup
from escalations.models.batch_choices import ItemState
from loose_ends_client.rules import Kind

# Less than a look stays fresh for, which leaves the agent time to start.
_RENEW_AFTER = timedelta(seconds=30)
# A round for all of a large batch would take so long that its first looks were stale by its end.
_WRITES_AT_A_TIME = 50


def waits_for_looks(batch: Batch, item: BatchItem) -> bool:
    """Return whether the next item must wait for a look, and ask for one for it and those behind it."""
    if batch.kind not in (Kind.VERIFY, Kind.RETRY, Kind.COMPENSATE):
        return False
    steps = StepLookup.objects.filter(connection__in=Connection.objects.all())
    times = list(
        steps.filter(transaction__escalations=item.escalation_id).values_list("asked_at", "looked_at")
    )
    if any(asked_at for asked_at, _ in times):
        return True
    since = item.repeat_at or batch.created_at
    if batch.kind != Kind.VERIFY:
        since = max(since, timezone.now() - _RENEW_AFTER)
    if all(looked_at and looked_at >= since for _, looked_at in times):
        return False
    waiting = batch.items.filter(state=ItemState.WAITING).exclude(repeat_at__gt=timezone.now())
    if batch.kind != Kind.VERIFY:
        waiting = waiting.order_by("pk")[:_WRITES_AT_A_TIME]
    ask_for_looks(steps.filter(transaction__in=waiting.values("escalation__transaction")))
    return True
