"""Doing what falls due on an open case. Only a standing order, never a deadline, leads to a write."""

from uuid import UUID

from escalations.actions.ownership.holds import take_off_hold
from escalations.actions.remediation.auto_checks import request_check_if_due
from escalations.actions.remediation.standing_orders import follow_standing_order
from escalations.actions.unit_of_work import Work, working_on
from escalations.domain.timing.due_dates import claim_expires_at, next_reminder_at, update_due_dates
from escalations.domain.timing.expiry import not_yet_warned_of
from escalations.models import Escalation
from escalations.models.choices import EventKind
from escalations.notifications.chain import next_step
from loose_ends_client.rules.phrases import clock, listed, named


def handle_deadlines(escalation_id: UUID) -> None:
    """Do whatever is due: end a hold, expire a claim, send reminders and warnings, follow the standing
    order, request a check.

    Each due date is tested again under the lock, so a second scheduler finds nothing left to do.
    """
    with working_on(escalation_id, actor=None) as (work, escalation):
        if escalation.is_closed:
            return
        work.touch(escalation)
        if escalation.held_until and escalation.held_until <= work.now:
            take_off_hold(work, escalation, "Took it off hold: the hold has ended.")
        _expire_claim(work, escalation)
        work.copy_for_lists(escalation)
        update_due_dates(escalation, work.now)
        _notify_next_in_chain(work, escalation)
        _warn_of_expiries(work, escalation)
        follow_standing_order(work, escalation)
        request_check_if_due(work, escalation)


def _expire_claim(work: Work, escalation: Escalation) -> None:
    holder, expires_at = escalation.assignee, claim_expires_at(escalation)
    if holder and expires_at and expires_at <= work.now:
        escalation.assignee = None
        summary = f"Released it from {holder}, who had done nothing on it for too long."
        work.record(escalation, EventKind.CLAIM_LAPSED, summary, actor=None, data={"assignee": holder.email})


def _notify_next_in_chain(work: Work, escalation: Escalation) -> None:
    due_at = next_reminder_at(escalation)
    if due_at is None or due_at > work.now:
        return
    unclaimed, unclosed = (
        bool(at and at <= work.now) for at in (escalation.claim_due_at, escalation.close_due_at)
    )
    escalation.claim_missed |= unclaimed
    escalation.close_missed |= unclosed
    escalation.close_chased, escalation.chased_at = unclosed, work.now
    escalation.chain_step += 1

    deadline, step = "close" if unclosed else "claim", next_step(escalation, work.now)
    sentences = [f"Reminder {escalation.chain_step} is for {listed(step.to, 6)}.", *step.notes]
    work.record(
        escalation,
        EventKind.DEADLINE_MISSED,
        "The time to close it has run out." if unclosed else "The time to claim it has run out.",
        actor=None,
        data={"deadline": deadline, "step": escalation.chain_step, **step.data()},
        asides=[[escalation.queue_id, sentence] for sentence in sentences],
    )


def _warn_of_expiries(work: Work, escalation: Escalation) -> None:
    situation = work.situation(escalation)
    due = [expiry for expiry in not_yet_warned_of(situation) if expiry.warn_at <= work.now]
    escalation.warned += [expiry.name for expiry in due]
    if authority := next((expiry for expiry in due if expiry.step is None), None):
        summary = (
            f"The agent's permission expires at {clock(authority.at, situation.conditions)}. "
            "After that it cannot go on until a manager renews it."
        )
        data = {"lapses": "authority", "at": authority.at}
        work.record(escalation, EventKind.LAPSE_WARNING, summary, actor=None, data=data)
    if keys := [(expiry.at, expiry.step) for expiry in due if expiry.step]:
        summary = (
            f"Duplicate protection runs out at {clock(keys[0][0], situation.conditions)}. "
            "After that only a check can make a retry safe."
        )
        text = f"This concerns {listed([named(step) for _, step in keys])}."
        data = {"lapses": "key", "at": keys[0][0]}
        work.record(escalation, EventKind.LAPSE_WARNING, summary, actor=None, text=text, data=data)
