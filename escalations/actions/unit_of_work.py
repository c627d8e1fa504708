"""The unit of work that actions use: it locks one transaction, tracks changes, and saves them at the end."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import Any
from uuid import UUID

from django.db.models import F, Model, QuerySet
from django.db.transaction import atomic
from django.utils import timezone

from escalations.actions.lookups.schedule import Schedule, may_need_looks
from escalations.domain import labels
from escalations.domain.causes import cause_of
from escalations.domain.held_names import Names
from escalations.domain.patterns import relabel
from escalations.domain.report_columns import DECISIONS, copy_for_reports, what_was_seen
from escalations.domain.situation import Situation, in_flight_on, load_paused
from escalations.domain.standing import standing_of
from escalations.domain.timing.auto_checks import check_useful_from
from escalations.domain.timing.due_dates import note_activity, update_due_dates
from escalations.domain.timing.expiry import not_yet_warned_of
from escalations.models import OPEN, Escalation, Event, PausedAction, Remediation, TouchedName
from escalations.models.choices import EventKind
from escalations.models.escalation import NEEDS_SIGN_OFF
from escalations.monitoring.events import observe_events
from escalations.notifications.notices import write_notices
from escalations.selectors.access import Actor, authorise
from escalations.selectors.recurring import is_known_to_recur
from escalations.selectors.search import failed_results, terms_of
from loose_ends.core.db.fast import bulk_write
from loose_ends.core.db.fast.compiled import compiled
from loose_ends.core.refusals import Conflict, NotFound
from loose_ends_client.rules import Retry
from reviewers.grants import Role
from reviewers.models import Reviewer
from transactions.evidence import Evidence, load_evidence
from transactions.models import Agent, Status, Transaction

# Besides new evidence, these change which steps a connection should look for.
_REPLAN_LOOKS = frozenset(
    {
        EventKind.HANDED_OVER,
        EventKind.TRANSFERRED,
        EventKind.RESULT,
        EventKind.TIMED_OUT,
        EventKind.CANCELLED,
        EventKind.CLOSED,
    }
)


class Work:
    """The records of one locked transaction. Each is loaded once, so a whole action shares one instance."""

    def __init__(self, transaction: Transaction, *, is_new: bool = False) -> None:
        self.transaction = transaction
        self.is_new = is_new
        self._arrivals_before = transaction.arrivals
        # Read after taking the lock, so that one transaction's times never run backwards.
        self.now = timezone.now()
        self._escalations: dict[UUID, Escalation] = {}
        self._paused: dict[UUID, list[PausedAction]] = {}
        self._revisions_read: dict[UUID, int] = {}
        self._touched: dict[UUID, Escalation] = {}
        self._events: list[Event] = []
        self._is_transaction_touched = False
        if is_new:
            self.evidence = Evidence(transaction)
            self.in_flight = None
        else:
            self._remember(_open_escalations(transaction.pk))

    @cached_property
    def evidence(self) -> Evidence:
        return load_evidence(self.transaction)

    @cached_property
    def names(self) -> Names:
        return Names(_touched_names(self.transaction.pk) if self.transaction.has_names else [])

    @cached_property
    def lookups(self) -> Schedule:
        return Schedule(self)

    @cached_property
    def in_flight(self) -> Remediation | None:
        remediation = in_flight_on.first(self.transaction.pk)
        if remediation:
            remediation.transaction = self.transaction
            remediation.escalation = self.escalation(remediation.escalation_id)
        return remediation

    @property
    def open_escalations(self) -> list[Escalation]:
        """Return the transaction's open escalations, oldest first."""
        still_open = (each for each in self._escalations.values() if not each.is_closed)
        return sorted(still_open, key=lambda each: (each.created_at, each.pk))

    def escalation(self, escalation_id: UUID) -> Escalation:
        if escalation_id not in self._escalations:
            self._remember(_escalation(self.transaction.pk, escalation_id))
        return self._escalations[escalation_id]

    def remediation(self, remediation_id: UUID) -> Remediation:
        if self.in_flight and self.in_flight.pk == remediation_id:
            return self.in_flight
        remediation = Remediation.objects.get(pk=remediation_id)
        remediation.escalation = self.escalation(remediation.escalation_id)
        return remediation

    def situation(self, escalation: Escalation) -> Situation:
        if escalation.pk not in self._paused:
            self._paused[escalation.pk] = load_paused([escalation])[escalation.pk]
        return Situation(escalation, self.evidence, self._paused[escalation.pk], self.now)

    def create(self, escalation: Escalation, paused: list[PausedAction]) -> Situation:
        self._escalations[escalation.pk] = escalation
        self._paused[escalation.pk] = paused
        cause = cause_of(self.evidence, escalation.failed_step, escalation.reason)
        escalation.cause, escalation.cause_text = cause.digest, cause.text
        if is_known_to_recur(escalation.queue_id, cause.digest):
            # Mark it as counted now. Otherwise, in a storm, the sweep would write every row a second time.
            escalation.counted_in = escalation.queue_id
        situation = self.copy_for_lists(escalation)
        vars(escalation).update(self._amount_columns())
        update_due_dates(escalation, self.now)
        bulk_write.insert([escalation], paused)
        return situation

    def touch(self, escalation: Escalation) -> None:
        """Mark the escalation to be saved when the work ends."""
        self._touched[escalation.pk] = escalation

    def touch_transaction(self) -> None:
        """Mark the transaction to be saved when the work ends."""
        self._is_transaction_touched = True

    def record(
        self, escalation: Escalation, kind: EventKind, summary: str, *, actor: Actor | None, **fields: Any
    ) -> None:
        """Append to the timeline. The escalation is saved with it when the work ends."""
        if kind != EventKind.HANDED_OVER:
            self.touch(escalation)
        event = Event(escalation=escalation, kind=kind, summary=summary, at=self.now, **fields)
        event.reviewer = actor if isinstance(actor, Reviewer) else None
        event.agent = actor if isinstance(actor, Agent) else None
        if event.reviewer and kind in DECISIONS:
            seen = what_was_seen(self.situation(escalation), self._revisions_read[escalation.pk])
            event.seen = seen | fields.get("seen", {})
        self._events.append(event)
        if event.reviewer and event.reviewer == escalation.assignee and not escalation.is_closed:
            note_activity(escalation, self.now)

    @contextmanager
    def without_news(self) -> Iterator[None]:
        """Store evidence that changes no state. It outdates no sign-off, and does not prolong retention."""
        was_unchanged = self.transaction.arrivals == self._arrivals_before
        yield
        if was_unchanged:
            self._arrivals_before = self.transaction.arrivals

    def save(self) -> None:
        self._plan_looks()
        self._copy_amounts()
        for escalation in self._touched.values():
            if "evidence" in vars(self):
                self.copy_for_lists(escalation)
            update_due_dates(escalation, self.now)
            escalation.save()
        for event in self._events:
            event.revision = event.escalation.revision
        bulk_write.insert(self._events)
        write_notices(self._events)
        observe_events(self._events)
        self._outdate_sign_offs()
        self._update_retention()
        if self._is_transaction_touched:
            bulk_write.update(self.transaction)
        if self.transaction.has_names:
            self._settle_names()

    def _plan_looks(self) -> None:
        has_changed = self.transaction.arrivals != self._arrivals_before or any(
            event.kind in _REPLAN_LOOKS for event in self._events
        )
        if "lookups" in vars(self) or (has_changed and may_need_looks(self)):
            self.lookups.save()

    def _amount_columns(self) -> dict[str, Any]:
        transaction = self.transaction
        counted = transaction.amount_value if transaction.edited_amount is None else transaction.edited_amount
        return {
            "amount_value": transaction.amount_value,
            "amount_currency": transaction.amount_currency,
            "counted_amount": counted and counted.copy_abs(),
            "shares_transaction": len(self.open_escalations) > 1,
        }

    def _copy_amounts(self) -> None:
        """Bring the amount up to date on every open escalation, even one that the action left alone."""
        columns = self._amount_columns()
        for escalation in self.open_escalations:
            if any(getattr(escalation, name) != value for name, value in columns.items()):
                vars(escalation).update(columns)
                Escalation.objects.filter(pk=escalation.pk).update(**columns)

    def _settle_names(self) -> None:
        """Hold or let go each name that the transaction has touched, as its evidence and cases now stand."""
        has_ended = self.transaction.status != Status.RUNNING or any(
            each.closed_at == self.now for each in self._touched.values()
        )
        if has_ended and not self.open_escalations:
            self.names.stop_waiting()
        self.names.settle(self.evidence, self.open_escalations, self.now)
        self.names.save()

    def _outdate_sign_offs(self) -> None:
        """Raise the revision of the closings that await a manager, if their shared evidence has grown.

        Otherwise a sign-off could cover evidence that was posted to another escalation, and never shown.
        """
        if self.is_new or self.transaction.arrivals == self._arrivals_before:
            return
        raised = [pk for pk, each in self._touched.items() if each.revision != self._revisions_read.get(pk)]
        if unsigned := [each.pk for each in _unsigned(self.transaction.pk) if each.pk not in raised]:
            Escalation.objects.filter(pk__in=unsigned).update(revision=F("revision") + 1)

    def _update_retention(self) -> None:
        """Restart the retention period if anything was stored. It does not run while open or watched."""
        transaction = self.transaction
        since, queue_id = transaction.kept_since, transaction.kept_in
        stored = transaction.arrivals != self._arrivals_before or any(e.text or e.data for e in self._events)
        if (
            self.open_escalations
            or transaction.permit_due_at
            or (transaction.silent_at and not self._escalations)
        ):
            since = None
        elif stored or self.is_new or not (since or transaction.erased_at):
            since = self.now
            queue_id = next((each.queue_id for each in self._escalations.values()), queue_id)
        if (since, queue_id) != (transaction.kept_since, transaction.kept_in):
            transaction.kept_since, transaction.kept_in = since, queue_id
            self.touch_transaction()

    def _remember(self, loaded: list[Escalation]) -> None:
        for escalation in loaded:
            escalation.transaction = self.transaction
            self._revisions_read[escalation.pk] = escalation.revision
            self._escalations[escalation.pk] = escalation

    def copy_for_lists(self, escalation: Escalation) -> Situation:
        """Recompute the columns that lists, reports and the sweep read instead of loading the evidence."""
        situation = self.situation(escalation)
        verdict = situation.verdict
        escalation.verdict_retry, escalation.verdict_reason = verdict.retry, verdict.reason
        escalation.step_standing = standing_of(situation)
        expires_at = self.transaction.authority_expires_at
        will_expire = verdict.retry == Retry.CHECK_FIRST and expires_at is not None and expires_at > self.now
        escalation.verdict_changes_at = expires_at if will_expire else verdict.until
        relabel(escalation, situation.found_patterns)
        copy_for_reports(situation)
        results = failed_results([escalation], self._events)[escalation.pk]
        escalation.terms = terms_of(escalation, self.evidence, situation.paused_rows, results)
        escalation.warn_at = min((lapse.warn_at for lapse in not_yet_warned_of(situation)), default=None)
        escalation.look_from = check_useful_from(situation)
        return situation


def _escalations_of(transaction_id: int) -> QuerySet[Escalation]:
    found = Escalation.objects.filter(transaction=transaction_id)
    return found.select_related("agent", "queue__owner", "assignee").defer("state_snapshot", "resume")


_open_escalations = compiled(lambda transaction_id: _escalations_of(transaction_id).filter(OPEN))
_escalation = compiled(lambda transaction_id, pk: _escalations_of(transaction_id).filter(pk=pk))
_unsigned = compiled(lambda pk: Escalation.objects.filter(NEEDS_SIGN_OFF, transaction=pk).only("pk"))
_touched_names = compiled(lambda pk: TouchedName.objects.filter(transaction=pk).order_by("pk"))
_LOCKING = Transaction.objects.select_for_update(no_key=True, of=["self"])
_lock = compiled(lambda pk: _LOCKING.filter(pk=pk))
_lock_by_escalation = compiled(lambda pk: _LOCKING.filter(escalations=pk))
_lock_by_remediation = compiled(lambda pk: _LOCKING.filter(escalations__remediations=pk))
_lock_by_permit = compiled(lambda pk, agent_id: _LOCKING.filter(steps__permits=pk, agent=agent_id))
_lock_by_name = compiled(lambda agent_id, name: _LOCKING.filter(agent=agent_id, external_id=name))


@contextmanager
def _locked(lock: compiled[Transaction], *keys: UUID | int) -> Iterator[Work]:
    with atomic():
        transaction = lock.first(*keys)
        if transaction is None:
            raise NotFound
        work = Work(transaction)
        yield work
        work.save()


@contextmanager
def working_on_transaction(external_id: str, *, actor: Agent) -> Iterator[Work]:
    """Lock the agent's transaction, creating it if it is new."""
    with atomic():
        transaction = Transaction(agent=actor, external_id=external_id)
        if not (created := bulk_write.insert_unless_taken(transaction)):
            transaction = _lock_by_name(actor.pk, external_id)[0]
        work = Work(transaction, is_new=created)
        yield work
        work.save()


@contextmanager
def working_on_new_transaction(
    external_id: str, ids: Mapping[type[Model], Sequence[int]], *, actor: Agent
) -> Iterator[Work]:
    """Create a transaction, inserting all its rows at the end. Raise IntegrityError if it already exists."""
    with atomic(), bulk_write.deferring_inserts(ids):
        work = Work(Transaction(agent=actor, external_id=external_id), is_new=True)
        yield work
        work.save()


def working_on_recorded(transaction_id: int) -> AbstractContextManager[Work]:
    """Lock a transaction that may have no escalation. No permission is checked."""
    return _locked(_lock, transaction_id)


def working_on_permit(permit_id: UUID, *, actor: Agent) -> AbstractContextManager[Work]:
    """Lock the transaction of one of the agent's permits."""
    return _locked(_lock_by_permit, permit_id, actor.pk)


@contextmanager
def working_on(
    escalation_id: UUID, *, actor: Actor | None, role: Role = Role.REVIEWER
) -> Iterator[tuple[Work, Escalation]]:
    """Lock the escalation's transaction, and check the actor's role. No actor means the server itself."""
    with _locked(_lock_by_escalation, escalation_id) as work:
        escalation = work.escalation(escalation_id)
        if actor:
            authorise(escalation, actor, role)
        yield work, escalation


@contextmanager
def working_on_remediation(
    remediation_id: UUID, *, actor: Actor | None
) -> Iterator[tuple[Work, Remediation]]:
    with _locked(_lock_by_remediation, remediation_id) as work:
        remediation = work.remediation(remediation_id)
        if actor:
            authorise(remediation.escalation, actor, Role.REVIEWER)
        yield work, remediation


def require_open(escalation: Escalation) -> None:
    if escalation.is_closed:
        outcome = escalation.outcome
        raise Conflict(
            "closed",
            f"This case has already closed: {labels.label(outcome, 'outcome').text.lower()}.",
            outcome=outcome,
        )


def require_revision(escalation: Escalation, revision: int) -> None:
    if revision != escalation.revision:
        detail = "This case has changed since you read it. Read what is new, then decide again."
        raise Conflict("stale_revision", detail, revision=escalation.revision)
