"""Detecting recurring failures, and changing their owner, status and notes."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Count, Exists, F, OuterRef, QuerySet
from django.db.transaction import atomic
from django.utils import timezone

from escalations.domain.labels import label
from escalations.models import Escalation, RecurringEntry, RecurringFailure
from escalations.models.choices import RecurringStatus
from escalations.models.escalation import UNCOUNTED
from escalations.monitoring.failing_work import run_together
from escalations.notifications.recipients import notify_person
from escalations.notifications.staleness import unchanged
from escalations.schemas.escalations import Note
from escalations.schemas.findings import RecurringChanges
from escalations.selectors.recurring import FAILURES, escalations_of, get_failure
from loose_ends.core.db.fast.compiled import compiled
from loose_ends.core.refusals import Forbidden, Invalid
from reviewers.decision_rights import lacks_grant
from reviewers.grants import Role, has_role, people_with, roles_of
from reviewers.models import Queue, Reviewer
from transactions.retention import ERASED

COUNTING = "recurring failures"
_AT_A_TIME = 1000
_JUST_NOW = timedelta(minutes=10)


def count_causes() -> None:
    """Open or reopen recurring failures for the escalations that have not been counted yet.

    The sweep does this so that a handoff need not wait for it. Counting an escalation twice does no harm.
    """
    uncounted = Escalation.objects.filter(UNCOUNTED).order_by("pk")
    run_together(COUNTING, _count_escalations, uncounted.values_list("pk", "queue"), _AT_A_TIME)


def _count_escalations(ids_and_queues: list[tuple[UUID, int]]) -> None:
    fresh: dict[int, list[UUID]] = defaultdict(list)
    for pk, queue_id in ids_and_queues:
        fresh[queue_id].append(pk)
    for queue in Queue.objects.filter(pk__in=fresh).select_related("owner"):
        rows = Escalation.objects.filter(pk__in=fresh[queue.pk], queue=queue)
        _count(queue, dict(rows.filter(FAILURES).order_by("created_at").values_list("cause", "created_at")))
        # A row that an action has locked is left for the next sweep. Waiting for it could deadlock.
        with atomic():
            free = rows.select_for_update(no_key=True, skip_locked=True).values("pk")
            Escalation.objects.filter(pk__in=free).update(counted_in=queue.pk)


def _count(queue: Queue, newest: dict[str, datetime]) -> None:
    """Open or reopen the queue's recurring failures. `newest` maps each cause to its latest arrival time."""
    known = {each.cause: each for each in queue.recurring_failures.filter(cause__in=newest)}
    for failure in known.values():
        if failure.cause_text.endswith(ERASED):
            _restore_cause_text(failure)
        if failure.status == RecurringStatus.FIXED:
            reopen_if_back(failure.pk)
    others = queue.escalations.filter(FAILURES, cause__in=newest.keys() - known.keys()).values_list("cause")
    for cause, _ in others.annotate(count=Count("pk")).filter(count__gte=queue.recurring_threshold):
        # The window ends at the arrival, not now, so that the result is the same after scheduler downtime.
        since = newest[cause] - timedelta(days=queue.recurring_days)
        rows = escalations_of(queue.pk, cause).filter(created_at__gt=since)
        if (times := rows.values("transaction").distinct().count()) >= queue.recurring_threshold:
            _open(queue, cause, rows.order_by("-pk").values_list("cause_text", flat=True)[0], times)


def _restore_cause_text(failure: RecurringFailure) -> None:
    """Replace a failure's erased text with that of its newest escalation that is not erased."""
    readable = escalations_of(failure.queue_id, failure.cause).filter(erased_at=None).order_by("-pk")
    if text := readable.values_list("cause_text", flat=True).first():
        RecurringFailure.objects.filter(pk=failure.pk).update(cause_text=text)


@atomic
def _open(queue: Queue, cause: str, cause_text: str, times: int) -> None:
    defaults = {"cause_text": cause_text, "owner": queue.owner, "created_at": timezone.now()}
    failure, created = RecurringFailure.objects.get_or_create(queue=queue, cause=cause, defaults=defaults)
    if created:
        days = f"{queue.recurring_days} day{'s' * (queue.recurring_days != 1)}"
        summary = f"{times:,} transactions failed in this way within {days}. It went to {queue.owner}."
        _add_entry(failure, summary, actor=None, status=RecurringStatus.OPEN)
        _notify_owner(failure, "A failure keeps recurring")


def just_fixed() -> QuerySet[RecurringFailure, UUID]:
    """Return the ids of the failures that were marked fixed in the last few minutes.

    An escalation that arrives while a failure is being marked fixed can be counted without seeing the mark,
    so the sweep tests these again. The test reads all of a cause's escalations, so it is repeated only
    briefly. If no sweep runs in that time, the next arrival reopens the failure.
    """
    fixed = RecurringFailure.objects.filter(status=RecurringStatus.FIXED)
    return fixed.filter(fixed_at__gt=timezone.now() - _JUST_NOW).values_list("pk", flat=True)


@atomic
def reopen_if_back(failure_id: UUID) -> None:
    """Reopen a fixed failure if a new transaction has met its cause since the fix."""
    failure = RecurringFailure.objects.select_for_update(no_key=True).get(pk=failure_id)
    if failure.status != RecurringStatus.FIXED:
        return
    since = escalations_of(failure.queue_id, failure.cause).filter(created_at__gt=failure.fixed_at)
    # A transaction that had failed before the fix says nothing about the fix.
    before = Escalation.objects.filter(
        transaction=OuterRef("transaction"), cause=failure.cause, created_at__lte=failure.fixed_at
    )
    if not since.exclude(Exists(before)).exists():
        return
    summary = "It came back after it was marked fixed."
    if not has_role(failure.owner, failure.queue, Role.REVIEWER):
        summary += f" {_give_to_queue_owner(failure)}"
    failure.status, failure.times_reopened = RecurringStatus.OPEN, failure.times_reopened + 1
    failure.save()
    _add_entry(failure, summary, actor=None, status=RecurringStatus.OPEN)
    _notify_owner(failure, "A failure that was marked fixed is back")


@compiled
def orphaned_failures() -> QuerySet[RecurringFailure, UUID]:
    return _orphaned().values_list("pk", flat=True)


@atomic
def reassign_failure(failure_id: UUID) -> None:
    """Give a failure to the queue's owner if its own owner has lost the grant."""
    if failure := _orphaned().select_for_update(no_key=True, of=["self"]).filter(pk=failure_id).first():
        summary = _give_to_queue_owner(failure)
        failure.save()
        _add_entry(failure, summary, actor=None)
        _notify_owner(failure, "A recurring failure has lost its owner, and is now yours")


def _give_to_queue_owner(failure: RecurringFailure) -> str:
    """Change the owner without saving, and return the sentence for the failure's history."""
    former, failure.owner = failure.owner, failure.queue.owner
    return f"{former} can no longer act in this queue, so it went to {failure.owner}."


def _orphaned() -> QuerySet[RecurringFailure]:
    """Return the unfixed failures whose owner has lost the grant on their queue."""
    unfixed = RecurringFailure.objects.filter(
        status__in=(RecurringStatus.OPEN, RecurringStatus.FIXING), queue__deleted_at=None
    )
    return unfixed.filter(lacks_grant("owner", "queue")).exclude(owner=F("queue__owner"))


def may_change(failure: RecurringFailure, reviewer: Reviewer, role: Role) -> bool:
    return role >= Role.MANAGER or (role >= Role.REVIEWER and failure.owner_id == reviewer.pk)


def change_failure(failure_id: UUID, changes: RecurringChanges, *, actor: Reviewer) -> None:
    with _working_on(failure_id, actor=actor) as failure:
        if not may_change(failure, actor, roles_of(actor, failure.queue_id)[failure.queue_id]):
            raise Forbidden(f"Only its owner, {failure.owner}, or a manager of the queue can change this.")
        if changes.owner.strip() and (owner := _eligible(failure, changes.owner)) != failure.owner:
            failure.owner = owner
            _add_entry(failure, f"Gave it to {owner}.", actor=actor)
            if owner != actor:
                _notify_owner(failure, f"{actor} gave you a recurring failure")
        if changes.fix_url not in (None, failure.fix_url):
            failure.fix_url = changes.fix_url or ""
            summary = "Linked the fix." if failure.fix_url else "Removed the link to the fix."
            _add_entry(failure, summary, actor=actor, text=failure.fix_url)
        if changes.status and changes.status != failure.status:
            failure.status = changes.status
            if changes.status == RecurringStatus.FIXED:
                failure.fixed_at = timezone.now()
            summary = f"Set it to “{label(changes.status, 'recurring_status')}”."
            _add_entry(failure, summary, actor=actor, status=changes.status)
        failure.save()


def add_failure_note(failure_id: UUID, note: Note, *, actor: Reviewer) -> None:
    with _working_on(failure_id, actor=actor) as failure:
        _add_entry(failure, "Wrote a note.", actor=actor, text=note.text)


@contextmanager
def _working_on(failure_id: UUID, *, actor: Reviewer) -> Iterator[RecurringFailure]:
    with atomic():
        get_failure(failure_id, actor=actor, role=Role.REVIEWER)
        yield RecurringFailure.objects.select_for_update(no_key=True).get(pk=failure_id)


def _eligible(failure: RecurringFailure, email: str) -> Reviewer:
    # The error is the same for an unknown email and for a person with no grant, so it reveals no account.
    if owner := people_with(failure.queue, Role.REVIEWER).filter(email=email.strip().lower()).first():
        return owner
    raise Invalid("owner", f"Give the email of a reviewer or manager of {failure.queue}.")


def _add_entry(
    failure: RecurringFailure, summary: str, *, actor: Reviewer | None, text: str = "", status: str = ""
) -> None:
    RecurringEntry.objects.create(
        failure=failure, at=timezone.now(), reviewer=actor, summary=summary, text=text, status=status
    )


def _notify_owner(failure: RecurringFailure, news: str) -> None:
    title, link = f"{news}: {failure.cause_text}", failure.get_absolute_url()
    statuses = [failure.status, RecurringStatus.OPEN, RecurringStatus.FIXING]
    still_theirs = unchanged(failure, owner=failure.owner_id, status__in=statuses)
    notify_person(failure.owner, failure.queue, title=title, link=link, only_while=still_theirs)
