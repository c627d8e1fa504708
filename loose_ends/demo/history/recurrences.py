"""The sample history's recurring failures, written directly because the actions would notify people."""

from collections import defaultdict
from datetime import datetime, timedelta

from escalations.domain.labels import label
from escalations.models import Escalation, RecurringEntry, RecurringFailure
from escalations.models.choices import RecurringStatus
from reviewers.models import Reviewer

_SOON = timedelta(hours=2)
# For causes that contain each phrase: the failure's status, a note, and the link to its fix.
_OUTCOMES = {
    "Service Unavailable": (
        RecurringStatus.FIXED,
        "The gateway was down for an hour. Charges now fail over to its second region.",
        "https://example.com/shop/pull/412",
    ),
    "billing: its record did not match": (
        RecurringStatus.FIXED,
        "Renewals added the delivery fee a second time. Taken out of the monthly plan.",
        "https://example.com/shop/pull/431",
    ),
    "cards: Read timed out": (
        RecurringStatus.FIXING,
        "Trying a longer timeout, then a lookup by reference.",
        "",
    ),
    "account is closed": (
        RecurringStatus.TOLERATED,
        "Customers close accounts. There is nothing to fix.",
        "",
    ),
}


def write_recurring_failures(manager: Reviewer, engineer: Reviewer) -> None:
    by_cause: dict[tuple[int, str], list[Escalation]] = defaultdict(list)
    for each in Escalation.objects.filter(sample=True).select_related("queue__owner").order_by("created_at"):
        by_cause[each.queue_id, each.cause].append(each)
    for arrivals in by_cause.values():
        if failure := _open_if_recurring(arrivals):
            _write_follow_up(failure, [each.created_at for each in arrivals], manager, engineer)


def _open_if_recurring(arrivals: list[Escalation]) -> RecurringFailure | None:
    """Create a recurring failure, dated when these escalations reached the queue's threshold, if they did."""
    queue = arrivals[0].queue
    times, days = queue.recurring_threshold, queue.recurring_days
    for first, last in zip(arrivals, arrivals[times - 1 :], strict=False):
        if last.created_at - first.created_at < timedelta(days=days):
            failure = queue.recurring_failures.create(
                cause=last.cause, cause_text=last.cause_text, owner=queue.owner, created_at=last.created_at
            )
            summary = f"{times} sample transactions failed in this way within {days} days."
            _add_entry(failure, last.created_at, None, summary, status=RecurringStatus.OPEN)
            return failure
    return None


def _write_follow_up(
    failure: RecurringFailure, times: list[datetime], manager: Reviewer, engineer: Reviewer
) -> None:
    outcome = next((outcome for phrase, outcome in _OUTCOMES.items() if phrase in failure.cause_text), None)
    if outcome is None:
        return
    status, note, failure.fix_url = outcome
    at, failure.owner = failure.created_at + _SOON, engineer
    _add_entry(failure, at, manager, f"Gave it to {engineer}.")
    _add_entry(failure, at, engineer, "Wrote a note.", text=note)
    _add_entry(failure, at, engineer, f"Set it to “{label(status, 'recurring_status')}”.", status=status)
    if status == RecurringStatus.FIXED:
        failure.fixed_at = at
        if back_at := min((each for each in times if each > at), default=None):
            failure.times_reopened = 1
            _add_entry(
                failure, back_at, None, "It came back after it was marked fixed.", status=RecurringStatus.OPEN
            )
    failure.save()


def _add_entry(
    failure: RecurringFailure,
    at: datetime,
    by: Reviewer | None,
    summary: str,
    text: str = "",
    status: str = "",
) -> None:
    failure.status = status or failure.status
    RecurringEntry.objects.create(
        failure=failure, at=at, reviewer=by, summary=summary, text=text, status=status
    )
