"""The periodic sweep, which does all work that falls due. Sweeps may safely overlap or be missed."""

from collections.abc import Callable, Sequence
from typing import Any
from uuid import UUID

from django.db.models import OuterRef, QuerySet, Subquery
from django.utils import timezone

from escalations.actions.batches.lifecycle import orphaned_batches, stop_orphaned_batch
from escalations.actions.batches.pacing import wake_batches
from escalations.actions.held_names.lasting_conflicts import escalate_if_still_held
from escalations.actions.intake.overdue_agents import escalate_if_overdue
from escalations.actions.lookups.rounds import wake_due_connections
from escalations.actions.ownership.deadlines import handle_deadlines
from escalations.actions.ownership.lost_grants import orphans, release_orphan
from escalations.actions.permits.overdue import handle_due_permits
from escalations.actions.reindex import reindex_some
from escalations.actions.remediation.deliveries import wake_due_deliveries
from escalations.actions.remediation.results import time_out
from escalations.actions.remediation.standing_orders import (
    end_orphaned_standing_order,
    orphaned_standing_orders,
)
from escalations.actions.retention.erase import ERASING, erase_what_is_due
from escalations.actions.review.recurring import (
    COUNTING,
    count_causes,
    just_fixed,
    orphaned_failures,
    reassign_failure,
    reopen_if_back,
)
from escalations.actions.rotas.refresh import wake_due_rotas
from escalations.actions.settings.agents import wake_unsent_tests
from escalations.actions.settings.queues import restore_queues_with_work
from escalations.actions.transitions import expire_if_due
from escalations.actions.unit_of_work import working_on, working_on_remediation
from escalations.models import OPEN, Escalation, Remediation, TouchedName
from escalations.models.choices import NOT_STARTED, RemediationState
from escalations.monitoring.failing_work import AT_A_TIME, Key, how_many_to_fetch, run_each, run_step
from escalations.notifications.pagers.states import changed_incidents, refresh_unless_busy
from escalations.notifications.sending import sweep_notifications
from escalations.selectors.open_counts import add_up_backlog
from reviewers.models import Queue
from transactions.models import Transaction

_RETIMING = "deadlines in changed queues"


def sweep() -> None:
    """Run every step. Only a database outage ends it early. The names are shown to people if a step fails."""
    now = timezone.now()
    run_step("callbacks", wake_due_deliveries)
    run_step("test callbacks", wake_unsent_tests)
    run_step("lookups", wake_due_connections)
    run_step("rotas", wake_due_rotas)
    run_step("deleted queues", restore_queues_with_work)
    _each("cases of people who lost access", release_orphan, orphans)
    _each("batches of people who lost access", stop_orphaned_batch, orphaned_batches)
    _each("recurring failures of people who lost access", reassign_failure, orphaned_failures)
    _each("standing orders of people who lost access", end_orphaned_standing_order, orphaned_standing_orders)

    remediations = Remediation.objects.values_list("pk", flat=True)
    still_open = Escalation.objects.filter(OPEN).values_list("pk", flat=True)
    transactions = Transaction.objects.values_list("pk", flat=True)
    awaited = TouchedName.objects.values_list("transaction", flat=True)
    unstarted = remediations.filter(state__in=NOT_STARTED, expires_at__lte=now)
    _each("expired decisions", _expire, unstarted.all)
    started = remediations.filter(state=RemediationState.STARTED, result_due_at__lte=now)
    _each("late results", time_out, started.all)
    _each("verdicts", _refresh_verdict, still_open.filter(verdict_changes_at__lte=now).all)
    unreported = transactions.filter(permit_due_at__lte=now).order_by("permit_due_at")
    _each("permits with no result", handle_due_permits, unreported.all)
    overdue = transactions.filter(silent_at__lte=now).order_by("silent_at")
    _each("silent agents", escalate_if_overdue, overdue.all)
    lasting = awaited.filter(escalate_at__lte=now).order_by("escalate_at")
    _each("held names", escalate_if_still_held, lasting.all)
    _each("deadlines", handle_deadlines, still_open.filter(attend_at__lte=now).order_by("attend_at").all)
    _each(_RETIMING, handle_deadlines, _to_retime)

    run_step(COUNTING, count_causes)
    _each("fixed failures", reopen_if_back, just_fixed)
    run_step("the inbox's counts", add_up_backlog)
    run_step("batches", wake_batches)
    _each("pager incidents", refresh_unless_busy, changed_incidents)
    # After the steps above, so that all of this sweep's notifications go out together.
    run_step("notifications", sweep_notifications)
    run_step(ERASING, erase_what_is_due)
    run_step("the search index", reindex_some)


def _each(
    step: str, action: Callable[[Key], None], due: Callable[[], Sequence[Key] | QuerySet[Any, Key]]
) -> None:
    run_step(step, lambda: run_each(step, action, due()))


def _to_retime() -> list[UUID]:
    """Return some of each queue's open escalations whose due dates predate its latest settings."""
    # One index seek for each queue. A join on the two versions would read every open escalation.
    oldest = Escalation.objects.filter(OPEN, queue=OuterRef("pk")).order_by("queue_version")
    changed = Queue.objects.filter(version__gt=Subquery(oldest.values("queue_version")[:1]))
    still_open = Escalation.objects.filter(OPEN).values_list("pk", flat=True)
    most = how_many_to_fetch(_RETIMING, AT_A_TIME)
    return [
        pk
        for queue, version in changed.values_list("pk", "version")
        for pk in still_open.filter(queue=queue, queue_version__lt=version)[:most]
    ]


def _expire(remediation_id: UUID) -> None:
    with working_on_remediation(remediation_id, actor=None) as (work, remediation):
        expire_if_due(work, remediation)


def _refresh_verdict(escalation_id: UUID) -> None:
    with working_on(escalation_id, actor=None) as (work, escalation):
        work.copy_for_lists(escalation)
        work.touch(escalation)
