"""The progress of batches. It is read from their remediations, so it is current even with no worker."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.db.models import Count, Min, Q, QuerySet

from escalations.models import Batch, BatchEvent, BatchItem
from escalations.models.batch_choices import ItemState
from escalations.models.choices import RemediationState
from reviewers.models import Reviewer

# Each item is counted under exactly one of these.
COUNTS = (
    *("waiting", "to_repeat", "pending", "started"),
    *("succeeded", "failed", "unknown", "expired", "cancelled", "left_out"),
)


@dataclass
class Progress:
    """A batch's item counts. `closed` counts its closed escalations by outcome."""

    batch: Batch
    counts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(COUNTS, 0))
    closed: Counter[str] = field(default_factory=Counter)
    repeat_at: datetime | None = None
    unstarted_since: datetime | None = None
    latest: BatchEvent | None = None

    @property
    def total(self) -> int:
        return sum(self.counts.values())


def readable_items(reader: Reviewer, queue_ids: Iterable[int]) -> QuerySet[BatchItem]:
    """Return the batch items in the reader's queues, and all items of batches that the reader decided."""
    return BatchItem.objects.filter(Q(batch__decided_by=reader) | Q(escalation__queue__in=list(queue_ids)))


def load_progress(batches: Sequence[Batch], reader: Reviewer, queue_ids: Iterable[int]) -> list[Progress]:
    queue_ids = list(queue_ids)
    found = {batch.pk: Progress(batch) for batch in batches}
    totals = (
        readable_items(reader, queue_ids)
        .filter(batch__in=found)
        .values("batch", "state", "repeats", "remediation__state", "escalation__outcome")
        .annotate(
            size=Count("pk"),
            visible=Count("pk", filter=Q(escalation__queue__in=queue_ids)),
            due_at=Min("repeat_at"),
            sent_at=Min("remediation__created_at"),
        )
    )
    for row in totals:
        progress, name = found[row["batch"]], counted_as(row)
        progress.counts[name] += row["size"]
        if name == "to_repeat":
            progress.repeat_at = min(row["due_at"], progress.repeat_at or row["due_at"])
        elif name == "pending":
            progress.unstarted_since = min(row["sent_at"], progress.unstarted_since or row["sent_at"])
        elif name == "succeeded" and row["escalation__outcome"] and row["visible"]:
            progress.closed[row["escalation__outcome"]] += row["visible"]
    newest = BatchEvent.objects.filter(batch__in=found).order_by("batch_id", "-pk").distinct("batch_id")
    for event in newest.select_related("reviewer"):
        found[event.batch_id].latest = event
    return list(found.values())


def counted_as(row: Any) -> str:
    """Return the name in `COUNTS` under which a row of item values is counted."""
    if row["state"] == ItemState.WAITING:
        return "to_repeat" if row["repeats"] else "waiting"
    if row["state"] in (ItemState.LEFT_OUT, ItemState.CANCELLED):
        return str(row["state"])
    return RemediationState(row["remediation__state"]).value
