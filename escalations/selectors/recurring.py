"""Reading recurring failures: which a person may see, their escalations and their trend."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any
from uuid import UUID

from django.db.models import Count, Max, Q, QuerySet
from django.utils import timezone

from escalations.domain.periods import DAY, Period, part_of
from escalations.models import OPEN, Escalation, RecurringFailure
from escalations.models.choices import Reason, RecurringStatus
from escalations.selectors.access import parse_id
from loose_ends.core.db.fast.compiled import compiled
from loose_ends.core.refusals import NotFound
from reviewers.grants import Role, require_role, roles_of
from reviewers.models import Reviewer
from transactions.retention import ERASED

TREND_DAYS = 28
# A request for approval is not a failure, however often it happens: the agent is working as designed.
FAILURES = ~Q(reason=Reason.APPROVAL_REQUIRED.value) & ~Q(cause="")


@dataclass(frozen=True)
class Trend:
    """A recurring failure's counts. `days` is the last four weeks in the reader's zone, oldest first."""

    total: int
    open: int
    last_at: datetime | None
    days: list[tuple[date, int]]

    @property
    def this_week(self) -> int:
        return sum(count for _, count in self.days[-7:])

    @property
    def week_before(self) -> int:
        return sum(count for _, count in self.days[-14:-7])


def visible_failures(reviewer: Reviewer) -> QuerySet[RecurringFailure]:
    return RecurringFailure.objects.filter(queue__in=list(roles_of(reviewer))).select_related(
        "queue", "owner"
    )


def get_failure(failure_id: UUID | str, *, actor: Reviewer, role: Role = Role.VIEWER) -> RecurringFailure:
    rows = RecurringFailure.objects.select_related("queue__owner", "owner")
    failure = rows.filter(pk=parse_id(failure_id)).first()
    if failure is None:
        raise NotFound
    require_role(actor, failure.queue, role)
    return failure


def escalations_of(queue_id: int, cause: str) -> QuerySet[Escalation]:
    return Escalation.objects.filter(FAILURES, queue=queue_id, cause=cause)


def trends(failures: Sequence[RecurringFailure]) -> dict[UUID, Trend]:
    """Return each failure's trend by id, in one query that reads only the `escalations_by_cause` index."""
    today = timezone.localdate()
    days = Period(today - (TREND_DAYS - 1) * DAY, today).parts(TREND_DAYS)
    rows = Escalation.objects.filter(
        FAILURES, cause__in={each.cause for each in failures}, queue__in={each.queue_id for each in failures}
    )
    counted: Any = rows.values("queue", "cause", day=part_of("created_at", days)).annotate(
        count=Count("*"), still_open=Count("created_at", filter=OPEN), last_at=Max("created_at")
    )
    by_day: dict[tuple[int, str], dict[int, Any]] = defaultdict(dict)
    for row in counted:
        by_day[row["queue"], row["cause"]][row["day"]] = row
    return {each.pk: _trend(by_day[each.queue_id, each.cause], days) for each in failures}


def _trend(by_day: Mapping[int, Any], days: Sequence[Period]) -> Trend:
    return Trend(
        total=sum(row["count"] for row in by_day.values()),
        open=sum(row["still_open"] for row in by_day.values()),
        last_at=max((row["last_at"] for row in by_day.values()), default=None),
        days=[(day.first, by_day[n]["count"] if n in by_day else 0) for n, day in enumerate(days, 1)],
    )


@compiled
def is_known_to_recur(queue_id: int, cause: str) -> QuerySet[RecurringFailure, tuple[int]]:
    """Select the recurring failure for this cause, if counting one more escalation would not change it.

    Counting would change a fixed failure, by reopening it, and an erased one, by restoring its text.
    """
    known = RecurringFailure.objects.filter(queue=queue_id, cause=cause).exclude(status=RecurringStatus.FIXED)
    return known.exclude(cause_text__endswith=ERASED).values_list("queue")
