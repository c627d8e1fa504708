"""Send a batch's items at its set rate. Each item is one database transaction, so a crash is safe."""

import logging
import math
import time
from datetime import datetime, timedelta
from uuid import UUID

from django.db import OperationalError
from django.db.models import Count, Max, Min, Q
from django.db.transaction import atomic
from django.utils import timezone

from escalations.actions.batches.lifecycle import expire_if_due, set_state
from escalations.actions.batches.shared_looks import waits_for_looks
from escalations.actions.remediation.decisions import decide
from escalations.actions.unit_of_work import working_on
from escalations.domain.local_times import with_full_dates
from escalations.domain.situation import Situation, load_situations
from escalations.models import Batch, BatchItem, Escalation, Remediation
from escalations.models.batch_choices import BatchState, ItemState
from escalations.models.choices import IN_FLIGHT, RemediationState
from escalations.schemas.escalations import Decision
from loose_ends.core.celery import wake
from loose_ends.core.refusals import Refusal
from loose_ends_client.rules import CheckResult, Kind
from loose_ends_client.rules.records import CLOCK_TOLERANCE

logger = logging.getLogger(__name__)

_PAUSE_AT_FAILURES, _OF_THE_LAST = 5, 10
# A provider that hangs returns no failures to pause on, so the number of unanswered items is limited too.
_UNANSWERED_SECONDS, _FEWEST_UNANSWERED = 10, 20
# The second repeat is for an agent whose slow clock also dated the first repeat too early.
_MOST_REPEATS = 2
_RUN_SECONDS = 1.5
_LEASE = timedelta(seconds=5)
_POLL_SECONDS = 0.1
_WAIT_FOR_LOOKS_SECONDS = 0.5


def wake_batches() -> None:
    """Queue a pacing task for each batch that has work and no lease, as after a worker died."""
    now = timezone.now()
    has_results = BatchItem.objects.filter(state=ItemState.SENT, batch__state=BatchState.PAUSED).exclude(
        remediation__state__in=IN_FLIGHT
    )
    due = Batch.objects.filter(
        Q(state=BatchState.RUNNING)
        | Q(state=BatchState.PAUSED, pk__in=has_results.values("batch"))
        | Q(state=BatchState.PROPOSED, approve_by__lte=now)
    )
    for batch_id in due.exclude(leased_until__gt=now).values_list("pk", flat=True):
        wake("escalations.pace", str(batch_id))


def pace(batch_id: UUID) -> None:
    """Lease a batch and send items for a moment, then requeue the task so that callbacks get the thread."""
    row, now = Batch.objects.filter(pk=batch_id), timezone.now()
    if not row.exclude(leased_until__gt=now).update(leased_until=now + _LEASE):
        return
    ends = time.monotonic() + _RUN_SECONDS
    while (seconds := advance(batch_id)) is not None and seconds <= _RUN_SECONDS:
        if time.monotonic() > ends:
            break
        time.sleep(seconds)
    row.update(leased_until=None)
    if seconds is not None and seconds <= _RUN_SECONDS:
        wake("escalations.pace", str(batch_id))


def advance(batch_id: UUID) -> float | None:
    """Record new results and send at most one item.

    Return the seconds until the next call is useful, or None to leave the batch to the sweep.
    """
    with atomic():
        batch = Batch.objects.select_for_update(no_key=True).get(pk=batch_id)
        expire_if_due(batch)
        if batch.state not in (BatchState.RUNNING, BatchState.PAUSED):
            return None
        _record_results(batch)
        waiting = batch.items.filter(state=ItemState.WAITING)
        if not waiting.exists():
            if not batch.items.filter(state=ItemState.SENT).exists():
                set_state(batch, BatchState.DONE, "Every case has had its turn.", actor=None)
            return None
        if batch.state == BatchState.RUNNING and sum(batch.failures) >= _PAUSE_AT_FAILURES:
            summary = (
                f"Paused itself: {sum(batch.failures)} of the last {len(batch.failures)} results failed."
            )
            set_state(batch, BatchState.PAUSED, summary, actor=None)
        if batch.state == BatchState.PAUSED:
            return None

        now = timezone.now()
        item = waiting.exclude(repeat_at__gt=now).order_by("pk").first()
        if item and waits_for_looks(batch, item):
            return _WAIT_FOR_LOOKS_SECONDS
        send_at = _next_send_time(batch, now) if item else None
        if item and send_at and send_at <= now:
            if _send_item(batch, item):
                # Count from now, not from when the item was due, so that a delay never causes a burst.
                batch.next_at = now + timedelta(seconds=1 / batch.per_second)
                batch.save(update_fields=["next_at"])
            send_at = batch.next_at
    return max(0.0, (send_at - timezone.now()).total_seconds()) if send_at else None


def _next_send_time(batch: Batch, now: datetime) -> datetime | None:
    """Return when the next item may be sent, or None to leave the batch to the sweep.

    Items sent to an agent that is down, or that polls, would all start together when it comes back. So each
    sent item occupies a slot until it has started, and for about a second after.
    """
    if batch.next_at > now:
        return batch.next_at
    slots = math.ceil(batch.per_second)
    held_for = timedelta(seconds=slots / batch.per_second)
    just_started = Q(started_at__gt=now - held_for)
    sent = Remediation.objects.filter(batch_item__batch=batch).aggregate(
        unstarted=Count("pk", filter=Q(state=RemediationState.PENDING)),
        unanswered=Count("pk", filter=Q(state__in=IN_FLIGHT)),
        just_started=Count("pk", filter=just_started),
        first_start=Min("started_at", filter=just_started),
        last_sent=Max("created_at"),
    )
    if sent["unanswered"] < max(_FEWEST_UNANSWERED, _UNANSWERED_SECONDS * batch.per_second):
        if sent["unstarted"] + sent["just_started"] < slots:
            return now
        if first_start := sent["first_start"]:
            return first_start + held_for  # type: ignore[no-any-return]
    return now + timedelta(seconds=_POLL_SECONDS) if sent["last_sent"] > now - _LEASE else None


def _send_item(batch: Batch, item: BatchItem) -> bool:
    """Decide one item, or leave it out if the decision is refused. Return whether anything was sent."""
    assert item.escalation_id
    try:
        revision = _revision_to_repeat(item.escalation_id) if item.repeats else _revision(batch, item)
        if revision is not None:
            decision = Decision.model_construct(kind=Kind(batch.kind), revision=revision, reason=batch.reason)
            was_unclaimed = Escalation.objects.filter(pk=item.escalation_id, assignee=None).exists()
            item.remediation = decide(item.escalation_id, decision, actor=batch.decided_by, batch=batch)
            item.took_claim = was_unclaimed and batch.kind != Kind.VERIFY
        item.state = ItemState.ENDED if revision is None else ItemState.SENT
    except OperationalError:
        raise
    except Refusal as refusal:
        item.state = ItemState.ENDED if item.repeats else ItemState.LEFT_OUT
        item.code, item.detail = refusal.code, with_full_dates(refusal.detail)
    except Exception:
        # One item that cannot be handled must not hold up all the others.
        logger.exception("Batch %s could not decide on %s", batch.pk, item.escalation_id)
        item.state, item.code = ItemState.LEFT_OUT, "error"
        item.detail = "Loose Ends failed on this one, and sent nothing. Its log says why."
    item.save()
    return item.state == ItemState.SENT and bool(item.remediation and item.remediation.in_flight)


def _revision(batch: Batch, item: BatchItem) -> int | None:
    """Return the revision to decide on. A check's own look may have raised the one that was seen."""
    if batch.kind != Kind.VERIFY or item.escalation_id is None:
        return item.revision
    looked_at = Escalation.objects.filter(pk=item.escalation_id, transaction__has_lookups=True)
    return looked_at.values_list("revision", flat=True).first() or item.revision


def _revision_to_repeat(escalation_id: UUID) -> int | None:
    """Return the current revision for a repeated check, or None if no repeat is needed any more.

    A check writes nothing, so no person needs to have seen this revision.
    """
    with working_on(escalation_id, actor=None) as (work, escalation):
        return escalation.revision if _absence_provable_at(work.situation(escalation)) else None


def _record_results(batch: Batch) -> None:
    """Mark finished items as ended, track failures, and requeue checks that ran too early to be proof."""
    ended = batch.items.filter(state=ItemState.SENT).exclude(remediation__state__in=IN_FLIGHT)
    items = list(ended.select_related("remediation").order_by("remediation__ended_at", "pk"))
    if not items:
        return
    escalations = Escalation.objects.filter(
        pk__in=[item.escalation_id for item in items if item.escalation_id]
    )
    loaded = escalations.select_related("queue", "transaction").defer("state_snapshot", "resume", "terms")
    situations = {each.escalation.pk: each for each in load_situations(list(loaded))}
    for item in items:
        assert item.remediation and item.escalation_id
        remediation, situation = item.remediation, situations[item.escalation_id]
        succeeded, is_check = remediation.state == RemediationState.SUCCEEDED, batch.kind == Kind.VERIFY
        item.state = ItemState.ENDED
        if remediation.state != RemediationState.CANCELLED:
            # A write that succeeds but leaves its escalation open counts as a failure.
            batch.failures.append(not (succeeded and (is_check or situation.escalation.is_closed)))
        provable_at = _absence_provable_at(situation) if succeeded and is_check else None
        if (
            provable_at
            and provable_at > remediation.created_at - CLOCK_TOLERANCE
            and item.repeats < _MOST_REPEATS
        ):
            item.repeats += 1
            item.state = ItemState.WAITING
            item.repeat_at = max(provable_at, situation.now) + timedelta(seconds=item.repeats**3)
    BatchItem.objects.bulk_update(items, ["state", "repeats", "repeat_at"])
    batch.failures = batch.failures[-_OF_THE_LAST:]
    batch.save(update_fields=["failures"])


def _absence_provable_at(situation: Situation) -> datetime | None:
    """For steps in doubt whose last check found nothing, return when such a check starts to count."""
    times = []
    for each in situation.assessments.values():
        check = max(each.step.checks, key=lambda check: (check.at, check.arrival), default=None)
        if each.state.in_doubt and check and check.is_authoritative and check.result == CheckResult.ABSENT:
            times.append(each.settled_at(check.lag_seconds))
    return max(filter(None, times), default=None)
