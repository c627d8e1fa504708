"""Compare the date of an export row with the times of a step's attempts."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from django.utils import timezone

from escalations.domain.lookups.questions import LONGEST_CALL
from escalations.domain.situation import Situation
from escalations.models.choices import Origin
from escalations.storms.provider_export.dates import instants
from escalations.storms.provider_export.payments import Payment
from loose_ends_client.rules import AttemptOutcome
from loose_ends_client.rules.records import CLOCK_TOLERANCE, PROCESS_ENDED
from transactions.evidence import StepEvidence
from transactions.models import Attempt

# An attempt is dated when it ended, and a provider dates its row when the request arrived.
BEFORE_THE_ATTEMPT = timedelta(minutes=5)


def first_write(situation: Situation, call_lasts: timedelta = timedelta()) -> datetime | None:
    """Return the earliest time at which the failed step can have written, or None if that is unknown.

    `call_lasts` applies to an attempt of which only the end is known.
    """
    step = situation.evidence.steps[situation.escalation.failed_step]
    writes = (each for each in step.attempts if AttemptOutcome(each.outcome).may_have_written)
    times = [_earliest_start(attempt, step, situation, call_lasts) for attempt in writes]
    return min(filter(None, times)) if times and all(times) else None


def is_dated_late(gained: bool, error: str) -> bool:
    """Return whether an attempt is dated when it was discovered, which may be long after the write."""
    return gained or error == PROCESS_ENDED


def _earliest_start(
    attempt: Attempt, step: StepEvidence, situation: Situation, call_lasts: timedelta
) -> datetime | None:
    if permit := next((each for each in step.permits if each.pk == attempt.permit_id), None):
        return permit.at
    start = next((each for each in step.starts if each.pk == attempt.start_id), None)
    if not is_dated_late(attempt.gained, attempt.error):
        return min(start.at, attempt.at) if start else attempt.at - call_lasts
    if start:
        if not (step.row.restored_at and attempt.at == start.at):
            return start.at
        # A restore adds a placeholder for any start since the backup. Those starts are later than anything in
        # the backup, so use a time from the backup.
        opened_at = situation.escalation.created_at
        return opened_at if opened_at < start.at else situation.transaction.created_at
    if not attempt.gained:
        # The guard makes one attempt at a time, so this one began after the last that it finished.
        attempts = (each for other in situation.evidence.steps.values() for each in other.attempts)
        finished = [each.at for each in attempts if not is_dated_late(each.gained, each.error)]
        if earlier := [at for at in finished if at < attempt.at]:
            return max(earlier)
    return _recorded_from(situation)


def _recorded_from(situation: Situation) -> datetime | None:
    """Return when the transaction began, if it went overdue and the agent had recorded it well in advance."""
    transaction, escalation = situation.transaction, situation.escalation
    if escalation.origin != Origin.SILENCE or transaction.due_at is None:
        return None
    if min(transaction.due_at, escalation.created_at) <= transaction.created_at + CLOCK_TOLERANCE:
        return None
    return min(
        [transaction.created_at, *(each.at for step in situation.case.steps for each in step.attempts)]
    )


def covered_from(situation: Situation) -> datetime | None:
    """Return the time from which an export must be complete to prove the failed step absent, if known."""
    first = first_write(situation, LONGEST_CALL)
    return first and first - BEFORE_THE_ATTEMPT


def all_covered_from(situations: Iterable[Situation]) -> datetime | None:
    """Return the earliest `covered_from` of the situations that have one."""
    return min(filter(None, map(covered_from, situations)), default=None)


def expected_from(situation: Situation) -> datetime:
    """Return the time from which a row is assumed to be the failed step's.

    This may be an estimate, so only `covered_from` can rule an older row out.
    """
    first_known = min([situation.escalation.created_at, *(each.at for each in situation.failed.step.writes)])
    return (first_write(situation) or first_known) - BEFORE_THE_ATTEMPT


def landed_by(situation: Situation) -> datetime:
    return situation.failed.settled_at() or situation.escalation.created_at


def is_too_early(payment: Payment, situation: Situation) -> bool:
    """Return whether the payment predates the step's attempts under every interpretation of its date."""
    start = covered_from(situation)
    return payment.when is not None and start is not None and payment.when.latest < start


def doubt_about_date(payment: Payment, situation: Situation) -> str:
    """Return why the row may be an earlier payment with the same reference, or "" if it is not."""
    when, start = payment.when, expected_from(situation)
    if when is None or when.earliest >= start or payment.mapping.none_earlier:
        return ""
    if when.latest < start:
        unsaid = "when its call began" if first_write(situation) else "when it tried"
        return (
            f"Line {payment.row.line} could be an earlier payment: the agent did not say {unsaid}. "
            "If none of these references was paid before, state that above."
        )
    if not when.unclear:
        return ""
    if when.local:
        # Exports with no time zone use UTC or the reviewer's zone. One of the two must fit, and neither may
        # be too early.
        readings = instants(when.local, [UTC, timezone.get_current_timezone()])
        if start <= min(readings) <= landed_by(situation) + BEFORE_THE_ATTEMPT:
            return ""
    return f"Line {payment.row.line} could be an earlier payment: “{payment.date[:40]}” {when.unclear}."
