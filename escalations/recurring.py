"""Reading recurring failures: which a person may see, their escalations and their trend."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from uuid import UUID

from django.db.models import Count, Max, Q, QuerySet
from django.db.models.functions import TruncDate
from django.utils import timezone

from escalations.models import OPEN, Escalation, RecurringFailure
from escalations.vocabulary import Reason
from reviewers.grants import Role, require_role, roles_of
from reviewers.models import Reviewer
from reviewers.refusals import NotFound

TREND_DAYS = 28
# Asking for approval is an agent working as designed, however often it does so.
FAILURES = ~Q(reason=Reason.APPROVAL_REQUIRED.value) & ~Q(cause="")


@dataclass(frozen=True)
class Trend:
    """`days` are the last four weeks in the reader's zone, oldest first, each with its escalations."""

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
    try:
        failure = RecurringFailure.objects.select_related("queue__owner", "owner").get(
            pk=UUID(str(failure_id))
        )
    except (ValueError, RecurringFailure.DoesNotExist):
        raise NotFound from None
    require_role(actor, failure.queue, role)
    return failure


def escalations_of(queue_id: int, cause: str) -> QuerySet[Escalation]:
    return Escalation.objects.filter(FAILURES, queue=queue_id, cause=cause)


def trends(failures: Sequence[RecurringFailure]) -> dict[UUID, Trend]:
    """Two queries, however many failures."""
    rows = Escalation.objects.filter(
        FAILURES, cause__in={each.cause for each in failures}, queue__in={each.queue_id for each in failures}
    )
    by_cause = rows.values_list("queue", "cause")
    totals = {
        (queue, cause): rest
        for queue, cause, *rest in by_cause.annotate(
            total=Count("pk"), still_open=Count("pk", filter=OPEN), last_at=Max("created_at")
        )
    }
    days = [timezone.localdate() - timedelta(days=back) for back in reversed(range(TREND_DAYS))]
    recent = by_cause.filter(created_at__gte=timezone.make_aware(datetime.combine(days[0], time.min)))
    daily: Counter[tuple[int, str, date]] = Counter()
    for queue, cause, day, count in recent.annotate(day=TruncDate("created_at")).annotate(count=Count("pk")):
        daily[queue, cause, day] = count
    found = {}
    for each in failures:
        total, still_open, last_at = totals.get((each.queue_id, each.cause), (0, 0, None))
        counts = [(day, daily[each.queue_id, each.cause, day]) for day in days]
        found[each.pk] = Trend(total, still_open, last_at, counts)
    return found
