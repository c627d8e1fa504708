"""Erasing a transaction's evidence, when its retention period ends or when a manager asks."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import partial
from itertools import groupby
from uuid import UUID

from django.conf import settings
from django.db.models import OuterRef, QuerySet, Subquery
from django.db.transaction import atomic
from django.utils import timezone

from escalations.actions.retention.erase_columns import erase_escalations, lock_batches
from escalations.actions.retention.saved_searches import deleting_saved_searches
from escalations.actions.transitions import cancel_remediation
from escalations.actions.unit_of_work import working_on
from escalations.models import Event
from escalations.models.choices import EventKind
from escalations.monitoring.failing_work import AT_A_TIME, how_many_to_fetch, run_together
from escalations.schemas.escalations import Erasure
from loose_ends.core.refusals import Conflict
from reviewers.grants import Role
from reviewers.models import Queue, Reviewer
from transactions.models import Transaction
from transactions.retention import erase_evidence

ERASING = "erasing old evidence"
_NO_QUEUE = 0


def erase_now(escalation_id: UUID, erasure: Erasure, *, actor: Reviewer) -> None:
    with atomic():
        lock_batches([*Transaction.objects.filter(escalations=escalation_id).values_list("pk", flat=True)])
        with working_on(escalation_id, actor=actor, role=Role.MANAGER) as (work, _):
            if work.open_escalations and not erasure.even_if_open:
                detail = (
                    "This transaction has an open case. Once it is erased, the agent can no longer be "
                    "told to go on or to undo. Close it first, or say that it must be erased even so."
                )
                raise Conflict("not_closed", detail)
            if (running := work.in_flight) and running.blocks_other_actions:
                if running.started_at:
                    detail = (
                        "The agent is carrying out a decision. Wait for its result, which may add evidence."
                    )
                    raise Conflict("in_flight", detail, remediation_id=str(running.pk))
                cancel_remediation(work, running, "the evidence was erased.", actor=actor)
            for each in work.open_escalations:
                each.revision += 1
                work.touch(each)
        # Retention deletes no views: one may be waiting for an error that comes back every few months.
        with deleting_saved_searches(work.transaction.escalations.all()):
            _erase(
                [work.transaction.pk], work.now, "Erased the evidence.", actor=actor, reason=erasure.reason
            )
        with working_on(escalation_id, actor=None) as (work, _):
            for each in work.open_escalations:
                work.copy_for_lists(each)
                work.touch(each)


def erase_what_is_due() -> None:
    """Erase up to `AT_A_TIME` transactions whose retention has ended, oldest first within each queue.

    A transaction that an action has locked is left for the next sweep.
    """
    now, most = timezone.now(), how_many_to_fetch(ERASING, AT_A_TIME)
    due: list[tuple[int, int, int]] = []
    for queue_id, days in _retentions(now):
        oldest = _past_retention(queue_id, days, now).order_by("kept_since")[: most - len(due)]
        due += [(queue_id, days, pk) for pk in oldest.values_list("pk", flat=True)]
    run_together(ERASING, partial(_erase_due, now), due, AT_A_TIME)


def _past_retention(queue_id: int, days: int, now: datetime) -> QuerySet[Transaction]:
    return Transaction.objects.filter(kept_in=queue_id, kept_since__lte=now - timedelta(days=days))


def _erase_due(now: datetime, due: list[tuple[int, int, int]]) -> None:
    """Take the id of a queue, its days of retention and the id of a transaction, for each transaction."""
    for (queue_id, days), rows in groupby(due, key=lambda row: row[:2]):
        oldest = [pk for _, _, pk in rows]
        with atomic():
            lock_batches(oldest)
            still_due = _past_retention(queue_id, days, now).filter(pk__in=oldest)
            free = still_due.select_for_update(no_key=True, skip_locked=True)
            if ids := list(free.values_list("pk", flat=True)):
                _erase(ids, now, f"Erased the evidence, after {days:,} day{'s' * (days != 1)}.", actor=None)


def _retentions(now: datetime) -> Iterator[tuple[int, int]]:
    """Yield the id and retention days of each queue with something to erase, at one index seek per queue."""
    kept = Transaction.objects.filter(kept_in=OuterRef("pk"), kept_since__isnull=False).order_by("kept_since")
    queues = Queue.with_deleted.annotate(oldest=Subquery(kept.values("kept_since")[:1]))
    if not settings.RETENTION_DAYS:
        queues = queues.exclude(retention_days=0)
    for queue_id, own_days, oldest in queues.values_list("pk", "retention_days", "oldest"):
        days = own_days or settings.RETENTION_DAYS
        if oldest and oldest <= now - timedelta(days=days):
            yield queue_id, days
    if settings.RETENTION_DAYS:
        yield _NO_QUEUE, settings.RETENTION_DAYS


def _erase(
    ids: Sequence[int], now: datetime, summary: str, *, actor: Reviewer | None, reason: str = ""
) -> None:
    erase_evidence(ids, now)
    Event.objects.bulk_create(
        Event(
            escalation=each,
            kind=EventKind.ERASED,
            at=now,
            revision=each.revision,
            reviewer=actor,
            summary=summary,
            text=reason,
        )
        for each in erase_escalations(ids, now)
    )
