"""A person decides for many escalations at once, and people approve, pause, resume or stop that."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from uuid import UUID

from django.db import connection
from django.db.models import Q, QuerySet
from django.db.transaction import atomic
from django.utils import timezone

from escalations.actions.batches.screening import screen
from escalations.actions.transitions import cancel_remediation
from escalations.actions.unit_of_work import working_on_remediation
from escalations.models import Batch, BatchEvent, BatchItem
from escalations.models.batch_choices import UNFINISHED, BatchState, ItemState
from escalations.models.choices import NOT_STARTED
from escalations.notifications.recipients import notify_person
from escalations.schemas.batches import BatchDecision
from escalations.storms.access import get_batch
from loose_ends.core.celery import wake
from loose_ends.core.refusals import Conflict, Forbidden, Invalid
from reviewers.decision_rights import decidable_kinds, kinds_by_queue, people_deciding
from reviewers.grants import Role, people_with
from reviewers.models import Queue, Reviewer

_DECIDING_LOCK = int.from_bytes(b"LEbatch")


def decide_batch(decision: BatchDecision, *, actor: Reviewer) -> Batch:
    """Nothing is sent here: `pacing` puts each item through the single decision when its turn comes."""
    if decision.kind.needs_reason and not decision.reason.strip():
        raise Invalid("reason", f"Say why. A {decision.kind} needs a reason.")
    with atomic():
        # One at a time, or two sent together would each miss the other's items and total.
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_DECIDING_LOCK])
        screening, now = screen(decision.kind, decision.distinct_items, actor=actor), timezone.now()
        batch = Batch(
            kind=decision.kind,
            also_counts_as=screening.kinds[1:],
            reason=decision.reason,
            per_second=decision.per_second,
            queues=sorted(queue.pk for queue in screening.queues),
            causes=sorted({each.situation.escalation.cause for each in screening.taken}),
            size=len(screening.taken),
            amounts={currency: f"{amount:f}" for currency, amount in screening.amounts.items()},
            decided_by=actor,
            created_at=now,
            next_at=now,
        )
        what = f"to {batch.kind} {batch.size:,}, at up to {batch.per_second:g} a second."
        if not batch.size:
            move(batch, BatchState.DONE, "Every item was left out, so nothing was sent.", actor=actor)
        elif why := screening.second_person:
            seconds = min(queue.start_within_seconds for queue in screening.queues)
            batch.approve_by = now + timedelta(seconds=seconds)
            move(batch, BatchState.PROPOSED, f"Proposed {what} {why}", actor=actor)
        else:
            move(batch, BatchState.RUNNING, f"Decided {what}", actor=actor)
        items = [
            BatchItem(
                escalation=each.situation.escalation, given_id=each.item.id, revision=each.item.revision
            )
            for each in screening.taken
        ] + [
            BatchItem(
                escalation=each.escalation,
                given_id=each.item.id,
                revision=each.item.revision,
                state=ItemState.LEFT_OUT,
                code=each.refusal.code,
                detail=each.refusal.detail,
            )
            for each in screening.left_out
        ]
        for item in items:
            item.batch = batch
        BatchItem.objects.bulk_create(items)
    return batch


def approve(batch_id: UUID, *, actor: Reviewer) -> Batch:
    with _steering(batch_id, actor) as batch:
        _require_kind(batch, actor)
        expire_if_due(batch)
        if batch.state == BatchState.PROPOSED:
            if batch.decided_by == actor:
                detail = "You proposed this, so a second, different person must approve it."
                raise Forbidden(detail, "own_proposal")
            batch.approved_by = actor
            move(batch, BatchState.RUNNING, "Approved it.", actor=actor)
            return batch
    raise Conflict("not_proposed", f"This batch is {batch.state}, not proposed.")


def pause(batch_id: UUID, *, actor: Reviewer) -> Batch:
    """No more are sent. The few that the agent already has may still start."""
    with _steering(batch_id, actor) as batch:
        if batch.state == BatchState.RUNNING:
            move(batch, BatchState.PAUSED, "Paused it.", actor=actor)
        elif batch.state != BatchState.PAUSED:
            raise Conflict("not_running", f"This batch is {batch.state}, not running.")
    return batch


def resume(batch_id: UUID, *, actor: Reviewer) -> Batch:
    with _steering(batch_id, actor) as batch:
        _require_kind(batch, actor)
        if batch.state == BatchState.PAUSED:
            move(batch, BatchState.RUNNING, "Resumed it.", actor=actor)
        elif batch.state != BatchState.RUNNING:
            raise Conflict("not_paused", f"This batch is {batch.state}, not paused.")
    return batch


def stop(batch_id: UUID, *, actor: Reviewer) -> Batch:
    """Any of its queues' reviewers may, since stopping is the safe direction."""
    with _steering(batch_id, actor) as batch:
        if batch.state == BatchState.DONE:
            raise Conflict("not_running", "This batch is done, so there is nothing to stop.")
        if batch.state != BatchState.STOPPED:
            _stop(batch, "Declined it." if batch.state == BatchState.PROPOSED else "Stopped it.", actor)
    return batch


def stop_unfinished(summary: str) -> None:
    for batch_id in Batch.objects.filter(state__in=UNFINISHED).values_list("pk", flat=True):
        with atomic():
            _stop(Batch.objects.select_for_update(no_key=True).get(pk=batch_id), summary, None)


def expire_if_due(batch: Batch) -> None:
    if batch.state == BatchState.PROPOSED and batch.approve_by and batch.approve_by <= timezone.now():
        _stop(batch, "Stopped: nobody approved it in time. Nothing ran.", None)


def orphaned_batches() -> list[UUID]:
    return [batch.pk for batch in _standing_still() if _no_longer_granted(batch)]


@atomic
def stop_orphaned_batch(batch_id: UUID) -> None:
    batch = _standing_still().select_for_update(no_key=True, of=["self"]).filter(pk=batch_id).first()
    if batch and (person := _no_longer_granted(batch)):
        _stop(batch, f"Stopped: {person} may no longer decide this.", None)


def _standing_still() -> QuerySet[Batch]:
    """A running batch needs no such look: each item is tested at its turn."""
    waiting = Batch.objects.filter(state__in=(BatchState.PROPOSED, BatchState.PAUSED))
    return waiting.select_related("decided_by", "approved_by")


def _no_longer_granted(batch: Batch) -> Reviewer | None:
    queues = Queue.with_deleted.filter(pk__in=batch.queues)
    for person in filter(None, (batch.decided_by, batch.approved_by)):
        if any(batch.kind not in decidable_kinds(person, queue) for queue in queues):
            return person
    return None


def move(batch: Batch, state: BatchState, summary: str, *, actor: Reviewer | None) -> None:
    """For a batch that is locked, or new."""
    now = timezone.now()
    batch.state, batch.failures = state, []
    batch.ended_at = now if batch.is_finished else None
    batch.save()
    BatchEvent.objects.create(batch=batch, at=now, reviewer=actor, summary=summary)
    if state == BatchState.RUNNING:
        wake("escalations.pace", str(batch.pk))
    elif batch.size:
        _tell_people(batch, actor)


def _tell_people(batch: Batch, actor: Reviewer | None) -> None:
    """A proposal goes to those who could approve it. Its decider hears of whatever else they did not do."""
    first, *others = Queue.with_deleted.filter(pk__in=batch.queues).order_by("pk")
    people, news = [batch.decided_by], f"is {batch.state}"
    if batch.state == BatchState.PROPOSED:
        able = people_deciding(first, *batch.kinds)
        for queue in others:
            able = able.filter(pk__in=people_deciding(queue, *batch.kinds))
        granted = able.filter(pk__in=people_with(first, Role.REVIEWER, administrators=False))
        people = list(granted.exclude(pk=batch.decided_by_id)) or list(able)
        news = "needs a second person"
    for person in people:
        if person != actor:
            title = f"A batch to {batch.kind} {batch.size:,} {news}"
            notify_person(person, first, title=title, link=batch.get_absolute_url())


def _stop(batch: Batch, summary: str, actor: Reviewer | None) -> None:
    waiting = batch.items.filter(state=ItemState.WAITING)
    waiting.filter(~Q(repeats=0)).update(state=ItemState.ENDED)
    waiting.update(state=ItemState.CANCELLED)
    unstarted = batch.items.filter(remediation__state__in=NOT_STARTED).order_by("escalation__transaction")
    for remediation_id in unstarted.values_list("remediation", flat=True):
        with working_on_remediation(remediation_id, actor=None) as (work, remediation):
            # The agent may have won the lock first. Then it runs, and its result counts as any other.
            if remediation.state in NOT_STARTED:
                cancel_remediation(work, remediation, "its batch was stopped.", actor=actor)
    move(batch, BatchState.STOPPED, summary, actor=actor)


@contextmanager
def _steering(batch_id: UUID, actor: Reviewer) -> Iterator[Batch]:
    with atomic():
        yield get_batch(batch_id, actor=actor, role=Role.REVIEWER, lock=True)


def _require_kind(batch: Batch, actor: Reviewer) -> None:
    granted = kinds_by_queue(actor)
    for kind in batch.kinds:
        if any(kind not in granted.get(queue, ()) for queue in batch.queues):
            raise Forbidden(f"Your grant does not let you {kind} here.", "kind_not_granted")
