"""The periodic sweep, which does all work that falls due. Sweeps may safely overlap or be missed."""

import logging
from collections.abc import Callable, Iterable
from typing import TypeVar
from uuid import UUID

from django.db import OperationalError
from django.db.models import OuterRef, Subquery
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
from escalations.actions.retention.erase import erase_what_is_due
from escalations.actions.review.recurring import (
    count_causes,
    just_fixed,
    orphaned_failures,
    reassign_failure,
    reopen_if_back,
)
from escalations.actions.settings.agents import wake_unsent_tests
from escalations.actions.settings.queues import restore_queues_with_work
from escalations.actions.transitions import expire_if_due
from escalations.actions.unit_of_work import working_on, working_on_remediation
from escalations.models import OPEN, Escalation, Remediation, TouchedName
from escalations.models.choices import NOT_STARTED, RemediationState
from escalations.notifications.sending import sweep_notifications
from escalations.selectors.open_counts import add_up_backlog
from reviewers.models import Queue
from transactions.models import Transaction

logger = logging.getLogger(__name__)

Id = TypeVar("Id", UUID, int)

_AT_A_TIME = 200


def sweep() -> None:
    now = timezone.now()
    wake_due_deliveries()
    wake_unsent_tests()
    wake_due_connections()
    restore_queues_with_work()
    _each(release_orphan, orphans())
    _each(stop_orphaned_batch, orphaned_batches())
    _each(reassign_failure, orphaned_failures())
    _each(end_orphaned_standing_order, orphaned_standing_orders())

    remediations = Remediation.objects.values_list("pk", flat=True)
    _each(_expire, remediations.filter(state__in=NOT_STARTED, expires_at__lte=now)[:_AT_A_TIME])
    _each(time_out, remediations.filter(state=RemediationState.STARTED, result_due_at__lte=now)[:_AT_A_TIME])
    outdated = Escalation.objects.filter(OPEN, verdict_changes_at__lte=now)
    _each(_refresh_verdict, outdated.values_list("pk", flat=True)[:_AT_A_TIME])
    unreported = Transaction.objects.filter(permit_due_at__lte=now).order_by("permit_due_at")
    _each(handle_due_permits, unreported.values_list("pk", flat=True)[:_AT_A_TIME])
    overdue = Transaction.objects.filter(silent_at__lte=now).order_by("silent_at")
    _each(escalate_if_overdue, overdue.values_list("pk", flat=True)[:_AT_A_TIME])
    awaited = TouchedName.objects.filter(escalate_at__lte=now).order_by("escalate_at")
    _each(escalate_if_still_held, dict.fromkeys(awaited.values_list("transaction", flat=True)[:_AT_A_TIME]))

    still_open = Escalation.objects.filter(OPEN).values_list("pk", flat=True)
    _each(handle_deadlines, still_open.filter(attend_at__lte=now).order_by("attend_at")[:_AT_A_TIME])
    for queue, version in _queues_to_retime():
        _each(handle_deadlines, still_open.filter(queue=queue, queue_version__lt=version)[:_AT_A_TIME])
    count_causes()
    _each(reopen_if_back, just_fixed())
    add_up_backlog()
    wake_batches()
    # After the steps above, so that all of this sweep's notifications go out together.
    sweep_notifications()
    erase_what_is_due()
    reindex_some()


def _queues_to_retime() -> Iterable[tuple[int, int]]:
    """Return the id and version of each queue with due dates that predate its latest settings."""
    # One index seek for each queue. A join on the two versions would read every open escalation.
    oldest = Escalation.objects.filter(OPEN, queue=OuterRef("pk")).order_by("queue_version")
    changed = Queue.objects.filter(version__gt=Subquery(oldest.values("queue_version")[:1]))
    return changed.values_list("pk", "version")


def _each(action: Callable[[Id], None], ids: Iterable[Id]) -> None:
    for record_id in ids:
        try:
            action(record_id)
        except OperationalError:
            raise
        except Exception:
            # One record that fails must not block all the others.
            logger.exception("The sweep could not handle %s", record_id)


def _expire(remediation_id: UUID) -> None:
    with working_on_remediation(remediation_id, actor=None) as (work, remediation):
        expire_if_due(work, remediation)


def _refresh_verdict(escalation_id: UUID) -> None:
    with working_on(escalation_id, actor=None) as (work, escalation):
        work.copy_for_lists(escalation)
        work.touch(escalation)
