"""Computing an escalation's due dates from its state, so that no action has to set them itself."""

from datetime import datetime

from escalations.domain.standing_order import awaits_standing_order
from escalations.domain.timing.auto_checks import auto_check_due_at
from escalations.domain.timing.deadlines import Deadlines
from escalations.models import Escalation
from escalations.models.choices import State

_OWNER_REMINDERS_BEFORE_BACKOFF = 3


def note_activity(escalation: Escalation, now: datetime) -> None:
    """Record that the assignee acted: mark the escalation claimed and reset the reminders."""
    if escalation.claimed_at is None:
        escalation.claim_missed |= _passed(escalation.claim_due_at, now)
        escalation.claimed_at, escalation.unclaimed_since = now, None
        escalation.first_claimed_at = escalation.first_claimed_at or now
    escalation.idle_since = escalation.chased_at = now
    escalation.chain_step = 0


def end_claim(escalation: Escalation, now: datetime) -> None:
    """Clear the claim's times, and start the clock for the claim deadline unless it is already running."""
    escalation.claimed_at = escalation.idle_since = None
    escalation.unclaimed_since = escalation.unclaimed_since or now


def start_in_new_queue(escalation: Escalation, now: datetime) -> None:
    """Restart the time to claim and the escalation chain. The time to close still runs from the handoff."""
    escalation.claim_missed |= _passed(escalation.claim_due_at, now)
    escalation.close_missed |= _passed(escalation.close_due_at, now)
    escalation.claimed_at = escalation.idle_since = None
    escalation.unclaimed_since, escalation.chain_step, escalation.close_chased = now, 0, False


def update_due_dates(escalation: Escalation, now: datetime) -> None:
    """Recompute the escalation's deadlines, and the time at which the sweep must next handle it."""
    if escalation.closed_at:
        if escalation.attend_at:
            # If no scheduler was running, missed deadlines have not been marked yet.
            escalation.claim_missed |= _passed(escalation.claim_due_at, escalation.closed_at)
            escalation.close_missed |= _passed(escalation.close_due_at, escalation.closed_at)
        escalation.attend_at = escalation.held_until = None
        return
    if escalation.assignee_id is None:
        end_claim(escalation, now)
    elif escalation.state != State.OPEN:
        escalation.idle_since = None
    else:
        escalation.idle_since = escalation.idle_since or now

    allowed, since = Deadlines.of(escalation.queue, escalation.severity), escalation.unclaimed_since
    escalation.claim_due_at = allowed.after(since, allowed.claim_seconds) if since else None
    escalation.close_due_at = allowed.after(escalation.created_at, allowed.close_seconds)
    # A manager may have allowed more time since.
    escalation.close_chased &= _passed(escalation.close_due_at, now)
    times = (
        next_reminder_at(escalation),
        claim_expires_at(escalation),
        auto_check_due_at(escalation),
        now if awaits_standing_order(escalation) else None,
        escalation.held_until,
        escalation.warn_at,
    )
    escalation.attend_at = min(filter(None, times))
    escalation.queue_version = escalation.queue.version


def claim_expires_at(escalation: Escalation) -> datetime | None:
    if escalation.idle_since is None:
        return None
    allowed = Deadlines.of(escalation.queue, escalation.severity)
    return allowed.after(escalation.idle_since, escalation.queue.claim_lapses_seconds)


def next_reminder_at(escalation: Escalation) -> datetime | None:
    """Return when the next step of the escalation chain is due to be notified, or None if none is.

    Each step counts from when the previous one was really notified, so scheduler downtime skips nobody and
    causes no flood of reminders.
    """
    allowed, last = Deadlines.of(escalation.queue, escalation.severity), escalation.chased_at
    claim_due_at, overdue = escalation.claim_due_at, escalation.close_chased
    if claim_due_at is None and escalation.held_until:
        again = None
    elif last and escalation.chain_step and (overdue or _passed(claim_due_at, last)):
        again = allowed.after(last, _seconds_between_steps(escalation, allowed))
    elif last and overdue and claim_due_at is None:
        again = allowed.after(last, allowed.close_seconds)
    else:
        again = claim_due_at
    return min(filter(None, (again, None if overdue else escalation.close_due_at)), default=None)


def _seconds_between_steps(escalation: Escalation, allowed: Deadlines) -> int:
    """Return the gap between reminders, which starts as the time to claim.

    Once the queue's owner has been notified a few times, it doubles at each step, up to the time to close.
    """
    repeats = escalation.chain_step - len(escalation.queue.chain) - _OWNER_REMINDERS_BEFORE_BACKOFF + 1
    return min(allowed.claim_seconds << min(max(repeats, 0), 32), allowed.close_seconds)


def _passed(due_at: datetime | None, moment: datetime) -> bool:
    return due_at is not None and due_at <= moment
