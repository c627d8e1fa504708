"""Whether a row's date fits a step's attempts."""

from datetime import UTC, datetime, timedelta

from django.utils import timezone

from escalations.situation import Situation
from escalations.storms.provider_export.dates import instants
from escalations.storms.provider_export.payments import Payment

# An attempt is dated when it ended, and a provider dates its row when the request arrived.
BEFORE_THE_ATTEMPT = timedelta(minutes=5)


def covered_from(situation: Situation) -> datetime:
    """From when an export must be complete to show that this step never happened."""
    first = min(
        (attempt.at for attempt in situation.failed.step.writes), default=situation.escalation.created_at
    )
    return first - BEFORE_THE_ATTEMPT


def landed_by(situation: Situation) -> datetime:
    return situation.failed.settled_at() or situation.escalation.created_at


def is_too_early(payment: Payment, situation: Situation) -> bool:
    """However its date is read."""
    return payment.when is not None and payment.when.latest < covered_from(situation)


def doubt_about_date(payment: Payment, situation: Situation) -> str:
    """Why it may be an earlier payment under the same reference, if it may."""
    when, start = payment.when, covered_from(situation)
    if when is None or not when.unclear or when.earliest >= start or payment.reading.none_earlier:
        return ""
    if when.local:
        # Exports with no zone are in UTC or in the reader's. One must fit, and neither may be too early.
        readings = instants(when.local, [UTC, timezone.get_current_timezone()])
        if start <= min(readings) <= landed_by(situation) + BEFORE_THE_ATTEMPT:
            return ""
    return f"Line {payment.row.line} could be an earlier payment: “{payment.date[:40]}” {when.unclear}."
