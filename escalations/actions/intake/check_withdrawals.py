"""Withdraws a manual check. The check stays on record, but the rules ignore it."""

from uuid import UUID

from escalations.actions.intake.evidence import raise_revision, with_open
from escalations.actions.intake.reopening import question_endings, reopen_for_doubt
from escalations.actions.unit_of_work import working_on
from escalations.domain import labels
from escalations.models.choices import EventKind
from escalations.schemas.escalations import CheckWithdrawal
from loose_ends.core.refusals import Conflict, Forbidden, Invalid
from loose_ends_client.rules import CheckResult
from loose_ends_client.rules.phrases import named
from reviewers.grants import Role, roles_of
from reviewers.models import Reviewer
from transactions import merging
from transactions.evidence import Evidence, StepEvidence
from transactions.models import Check


def withdraw_check(escalation_id: UUID, withdrawal: CheckWithdrawal, *, actor: Reviewer) -> None:
    with working_on(escalation_id, actor=actor) as (work, escalation):
        step, check = find_manual_check(work.evidence, withdrawal.step, withdrawal.check)
        if check.made_by != actor and roles_of(actor).get(escalation.queue_id) != Role.MANAGER:
            raise Forbidden(f"Only {check.made_by}, who made this check, or a manager can withdraw it.")
        if check.pk in step.withdrawn:
            raise Conflict("already_withdrawn", "This check has already been withdrawn.")

        before = work.situation(escalation).assessments[step.row.external_id]
        arrival = merging.Arrival(work.evidence, work.now, reviewer=actor)
        merging.withdraw_check(arrival, step, check, withdrawal.reason)
        arrival.save()
        summary = f"Withdrew a check that {check.made_by} made by hand. The step needs a new check."
        text = (
            f"{named(before.step)}: {labels.label(check.result, 'check').text.lower()}.\n{withdrawal.reason}"
        )
        affected = with_open(work, escalation)
        for each in affected:
            work.record(each, EventKind.CHECK_WITHDRAWN, summary, actor=actor, text=text)
        raise_revision(work, affected)
        question_endings(work)
        if not before.state.in_doubt:
            reopen_for_doubt(work, before.step.id, f"A check of {named(before.step)} was withdrawn.")


def find_manual_check(evidence: Evidence, step_id: str, number: int) -> tuple[StepEvidence, Check]:
    """Return the step and its check with this number, counted from 1, if that check can be withdrawn."""
    if (step := evidence.steps.get(step_id)) is None:
        raise Invalid("step", f"There is no step “{step_id}”.")
    if not 0 < number <= len(step.checks):
        raise Invalid("check", "This step has no check with that number.")
    if not can_be_withdrawn(check := step.checks[number - 1]):
        raise Invalid("check", "Only a check that was made by hand, and gave an answer, can be withdrawn.")
    return step, check


def can_be_withdrawn(check: Check) -> bool:
    return check.made_by_id is not None and check.result != CheckResult.INCONCLUSIVE
