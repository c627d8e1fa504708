"""Opens a new, linked escalation when evidence contradicts a closed one. The closed one stays closed."""

from collections.abc import Sequence

from escalations.actions.intake.open_by_server import open_without_handoff
from escalations.actions.unit_of_work import Work
from escalations.domain.endings import SHOWN_BY, facts_against
from escalations.domain.late_evidence import Contradiction, contradictions
from escalations.models import Escalation, PausedAction
from escalations.models.choices import EventKind, FollowUp, Origin, Reason
from escalations.models.escalation import NEEDS_SIGN_OFF
from loose_ends_client.rules import Outcome
from transactions.merging import Arrival

_MOST_FACTS = 5
_PREFIX = "After closing: "


def last_closed(work: Work) -> Escalation | None:
    """Return the transaction's most recently closed escalation, or None if any is still open."""
    if work.open_escalations:
        return None
    newest = work.transaction.escalations.order_by("-closed_at", "-pk").values_list("pk", flat=True).first()
    return work.escalation(newest) if newest else None


def reopen_if_surprised(work: Work, arrival: Arrival, *, is_result: bool = False) -> None:
    """Open a follow-up if the new evidence contradicts the last closing, unless an escalation is open."""
    if not arrival.is_new_evidence:
        return
    question_endings(work)
    closed = last_closed(work)
    if closed and (found := contradictions(work.situation(closed), arrival.number, is_result=is_result)):
        _reopen(work, closed, found)


def question_endings(work: Work) -> None:
    """Mark each closing by hand that an open escalation's evidence now denies.

    No follow-up opens, because the open escalation already has that evidence.
    """
    if work.is_new or not work.open_escalations:
        return
    ended = work.transaction.escalations.filter(outcome__in=[*SHOWN_BY, Outcome.ATTESTED], follow_up="")
    for closed in map(work.escalation, ended.values_list("pk", flat=True)):
        situation, outcome = work.situation(closed), Outcome(closed.outcome)
        if outcome == Outcome.HAPPENED and situation.case.undo_attempted:
            # Undoing a step does not deny that it happened.
            continue
        if fact := next(facts_against(situation, outcome), ""):
            summary = "Evidence in another case calls this closing into question."
            _question(work, closed, work.open_escalations[-1], summary, fact)
            # The open escalation may close in this same work, which then looks for what is in question.
            closed.save(update_fields=["follow_up"])


def reopen_if_contradicted(work: Work) -> None:
    """Open a follow-up because the agent contradicted a record on which the last closing may depend."""
    if closed := last_closed(work):
        fact = "The agent contradicted a stored record. The closed case's timeline has what it sent."
        _reopen(work, closed, [Contradiction(closed.failed_step, fact)])


def reopen_for_doubt(work: Work, step_id: str, fact: str) -> None:
    if closed := last_closed(work):
        _reopen(work, closed, [Contradiction(step_id, fact)])


def _reopen(work: Work, closed: Escalation, found: Sequence[Contradiction]) -> None:
    escalation = Escalation(
        origin=Origin.LATE_EVIDENCE,
        follows=closed,
        title=_PREFIX + closed.title.removeprefix(_PREFIX),
        summary=" ".join(each.fact for each in found[:_MOST_FACTS]),
        reason=Reason.RECONCILIATION_FAILED,
        severity=closed.severity,
        failed_step=found[0].step,
        offered=closed.offered,
        state_snapshot=closed.state_snapshot,
        resume=closed.resume,
        sealed_callback_url=closed.sealed_callback_url,
    )
    paused = [
        PausedAction(
            step=step.row,
            destination=action.destination,
            consequence=action.consequence,
            disputed_input=action.disputed_input,
        )
        for step, action in work.situation(closed).paused
    ]
    open_without_handoff(
        work, escalation, paused, "evidence that came after a closing calls it into question"
    )
    # The transaction's other closings that await a manager rest on the same evidence.
    unsigned = work.transaction.escalations.filter(NEEDS_SIGN_OFF).exclude(pk=closed.pk)
    for questioned in [closed, *map(work.escalation, unsigned.values_list("pk", flat=True))]:
        summary = "Opened a new case, because later evidence calls this closing into question."
        _question(work, questioned, escalation, summary, escalation.summary)


def _question(work: Work, closed: Escalation, follow_up: Escalation, summary: str, facts: str) -> None:
    closed.follow_up = FollowUp.OPEN
    if closed.needs_sign_off:
        closed.revision += 1
    data = {"escalation_id": str(follow_up.pk)}
    work.record(closed, EventKind.FOLLOWED_UP, summary, actor=None, text=facts, data=data)
