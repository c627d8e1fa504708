"""Create, approve, pause, resume and stop batches."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, timedelta
from uuid import UUID

from django.db import connection
from django.db.models import Q, QuerySet
from django.db.transaction import atomic
from django.utils import timezone

from escalations.actions.batches.screening import Candidates, Screening
from escalations.actions.transitions import cancel_remediation
from escalations.actions.unit_of_work import working_on_remediation
from escalations.domain.labels import label
from escalations.domain.local_times import with_full_dates
from escalations.models import Batch, BatchEvent, BatchItem, Escalation
from escalations.models.batch_choices import UNFINISHED, BatchState, ItemState
from escalations.models.choices import NOT_STARTED, EventKind
from escalations.notifications.recipients import notify_person
from escalations.notifications.staleness import unchanged
from escalations.schemas.batches import BatchDecision, PostedItem
from escalations.storms.access import get_batch, missing_kind
from escalations.storms.words import name_of
from loose_ends.core.celery import wake
from loose_ends.core.refusals import Conflict, Forbidden, Invalid
from reviewers.decision_rights import decidable_kinds, kinds_by_queue, people_deciding
from reviewers.grants import Role, people_with
from reviewers.models import Queue, Reviewer

_DECIDING_LOCK = int.from_bytes(b"LEbatch")
_RELEASED = "Released it, because only the stopped bulk decision had claimed it."
_NEWS = {
    BatchState.PROPOSED: "needs a second person",
    BatchState.RUNNING: "is running",
    BatchState.PAUSED: "is paused",
    BatchState.STOPPED: "was stopped",
    BatchState.DONE: "has finished",
}


def decide_batch(decision: BatchDecision, *, actor: Reviewer) -> Batch:
    """Create a batch. Nothing is sent yet: `pacing` later decides each item as a single decision."""
    if decision.kind.needs_reason and not decision.reason.strip():
        raise Invalid("reason", "Say why. This decision needs a reason.")
    # The reasons for leaving items out are stored, so their times are in UTC.
    with atomic(), timezone.override(UTC):
        # Serialise batch creation, or two concurrent batches would each miss the other's items and total.
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_DECIDING_LOCK])
        screening, now = Candidates(decision.distinct_items, actor).screen(decision.kind), timezone.now()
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
        what = f"“{name_of(batch)}”, at up to {batch.per_second:g} a second."
        if not batch.size:
            set_state(batch, BatchState.DONE, "Every case was left out, so nothing was sent.", actor=actor)
        elif why := screening.second_person:
            seconds = min(queue.start_within_seconds for queue in screening.queues)
            batch.approve_by = now + timedelta(seconds=seconds)
            set_state(batch, BatchState.PROPOSED, f"Proposed {what} {why}", actor=actor)
        else:
            set_state(batch, BatchState.RUNNING, f"Decided {what}", actor=actor)
        BatchItem.objects.bulk_create(_new_items(batch, screening))
    return batch


def _new_items(batch: Batch, screening: Screening) -> Iterator[BatchItem]:
    def item(posted: PostedItem, escalation: Escalation | None, **fields: str) -> BatchItem:
        return BatchItem(
            batch=batch, escalation=escalation, given_id=posted.id, revision=posted.revision, **fields
        )

    for taken in screening.taken:
        yield item(taken.item, taken.situation.escalation)
    for each in screening.left_out:
        code, detail = each.refusal.code, with_full_dates(each.refusal.detail)
        yield item(each.item, each.escalation, state=ItemState.LEFT_OUT, code=code, detail=detail)


def approve(batch_id: UUID, *, actor: Reviewer) -> Batch:
    with _locked_batch(batch_id, actor) as batch:
        _require_kind(batch, actor)
        expire_if_due(batch)
        if batch.state == BatchState.PROPOSED:
            if batch.decided_by == actor:
                detail = "You proposed this, so a second, different person must approve it."
                raise Forbidden(detail, "own_proposal")
            batch.approved_by = actor
            set_state(batch, BatchState.RUNNING, "Approved it.", actor=actor)
            return batch
    raise Conflict("not_proposed", f"There is nothing to approve. This bulk decision {_news(batch)}.")


def pause(batch_id: UUID, *, actor: Reviewer) -> Batch:
    """Stop sending items. Those that the agent has already received may still start."""
    with _locked_batch(batch_id, actor) as batch:
        if batch.state == BatchState.RUNNING:
            set_state(batch, BatchState.PAUSED, "Paused it.", actor=actor)
        elif batch.state != BatchState.PAUSED:
            raise Conflict("not_running", f"There is nothing to pause. This bulk decision {_news(batch)}.")
    return batch


def resume(batch_id: UUID, *, actor: Reviewer) -> Batch:
    with _locked_batch(batch_id, actor) as batch:
        _require_kind(batch, actor)
        if batch.state == BatchState.PAUSED:
            set_state(batch, BatchState.RUNNING, "Resumed it.", actor=actor)
        elif batch.state != BatchState.RUNNING:
            raise Conflict("not_paused", f"There is nothing to resume. This bulk decision {_news(batch)}.")
    return batch


def stop(batch_id: UUID, *, actor: Reviewer) -> Batch:
    """Stop a batch and cancel its unstarted items. Stopping is safe, so any reviewer of its queues may."""
    with _locked_batch(batch_id, actor) as batch:
        if batch.state == BatchState.DONE:
            raise Conflict("not_running", f"There is nothing to stop. This bulk decision {_news(batch)}.")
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
    """Return the ids of proposed or paused batches whose decider or approver has lost the permission."""
    return [batch.pk for batch in _idle_batches() if _person_without_grant(batch)]


@atomic
def stop_orphaned_batch(batch_id: UUID) -> None:
    batch = _idle_batches().select_for_update(no_key=True, of=["self"]).filter(pk=batch_id).first()
    if batch and (person := _person_without_grant(batch)):
        _stop(batch, f"Stopped: {person} may no longer decide this.", None)


def _idle_batches() -> QuerySet[Batch]:
    """Return proposed and paused batches. In a running batch, permissions are tested for each item."""
    waiting = Batch.objects.filter(state__in=(BatchState.PROPOSED, BatchState.PAUSED))
    return waiting.select_related("decided_by", "approved_by")


def _person_without_grant(batch: Batch) -> Reviewer | None:
    queues = Queue.with_deleted.filter(pk__in=batch.queues)
    for person in filter(None, (batch.decided_by, batch.approved_by)):
        if any(not decidable_kinds(person, queue).issuperset(batch.kinds) for queue in queues):
            return person
    return None


def set_state(batch: Batch, state: BatchState, summary: str, *, actor: Reviewer | None) -> None:
    """Change the state of a locked or new batch, record the event, and wake the worker or notify people."""
    now = timezone.now()
    batch.state, batch.failures = state, []
    batch.ended_at = now if batch.is_finished else None
    batch.save()
    BatchEvent.objects.create(batch=batch, at=now, reviewer=actor, summary=summary)
    if state == BatchState.RUNNING:
        wake("escalations.pace", str(batch.pk))
    elif batch.size:
        _notify_people(batch, actor)


def _notify_people(batch: Batch, actor: Reviewer | None) -> None:
    """Notify possible approvers of a proposal, or the decider of any other change that they did not make."""
    first, *others = Queue.with_deleted.filter(pk__in=batch.queues).order_by("pk")
    people = [batch.decided_by]
    if batch.state == BatchState.PROPOSED:
        able = people_deciding(first, *batch.kinds)
        for queue in others:
            able = able.filter(pk__in=people_deciding(queue, *batch.kinds))
        granted = able.filter(pk__in=people_with(first, Role.REVIEWER, administrators=False))
        people = list(granted.exclude(pk=batch.decided_by_id)) or list(able)
    same_state = unchanged(batch, state=batch.state)
    for person in people:
        if person != actor:
            title = f"The bulk decision “{name_of(batch)}” {_news(batch)}"
            notify_person(person, first, title=title, link=batch.get_absolute_url(), only_while=same_state)


def _news(batch: Batch) -> str:
    return _NEWS[BatchState(batch.state)]


def _stop(batch: Batch, summary: str, actor: Reviewer | None) -> None:
    waiting = batch.items.filter(state=ItemState.WAITING)
    waiting.filter(~Q(repeats=0)).update(state=ItemState.ENDED)
    waiting.update(state=ItemState.CANCELLED)
    unstarted = batch.items.filter(remediation__state__in=NOT_STARTED).order_by("escalation__transaction")
    for item_id, remediation_id, took_claim in unstarted.values_list("pk", "remediation", "took_claim"):
        with working_on_remediation(remediation_id, actor=None) as (work, remediation):
            # The agent may have taken the lock first and started. Its result then counts as usual.
            if remediation.state not in NOT_STARTED:
                continue
            cancel_remediation(work, remediation, "its bulk decision was stopped.", actor=actor)
            batch.items.filter(pk=item_id).update(state=ItemState.CANCELLED)
            escalation = remediation.escalation
            if took_claim and escalation.assignee_id == batch.decided_by_id:
                escalation.assignee = None
                work.record(escalation, EventKind.RELEASED, _RELEASED, actor=actor)
    set_state(batch, BatchState.STOPPED, summary, actor=actor)


@contextmanager
def _locked_batch(batch_id: UUID, actor: Reviewer) -> Iterator[Batch]:
    with atomic():
        yield get_batch(batch_id, actor=actor, role=Role.REVIEWER, lock=True)


def _require_kind(batch: Batch, actor: Reviewer) -> None:
    if kind := missing_kind(batch, kinds_by_queue(actor)):
        raise Forbidden(f"Your access does not include “{label(kind, 'kind')}” here.", "kind_not_granted")
