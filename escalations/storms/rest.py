"""The items that a stopped batch never ran, which a new batch may take."""

from django.db.models import Exists, OuterRef, Q, QuerySet

from escalations.models import BatchItem, Remediation
from escalations.models.batch_choices import ItemState
from escalations.models.choices import State
from loose_ends_client.rules import Kind


def items_not_run() -> QuerySet[BatchItem]:
    """Return the cancelled items that are still open, and that no later decision has run or taken over.

    A proposal that was declined or that expired has none, because it was never allowed to run.
    """
    same_kind = OuterRef("batch__kind")
    in_later_batch = BatchItem.objects.filter(
        escalation=OuterRef("escalation"), batch__gt=OuterRef("batch"), batch__kind=same_kind
    ).exclude(state=ItemState.LEFT_OUT)
    started_since = Remediation.objects.filter(
        Q(kind=same_kind) | ~Q(kind=Kind.VERIFY),
        escalation__transaction=OuterRef("escalation__transaction"),
        pk__gt=OuterRef("batch"),
        started_at__isnull=False,
    )
    return BatchItem.objects.filter(
        Q(batch__approve_by=None) | Q(batch__approved_by__isnull=False),
        ~Exists(in_later_batch),
        ~Exists(started_since),
        state=ItemState.CANCELLED,
        repeats=0,
        escalation__state=State.OPEN,
    )
