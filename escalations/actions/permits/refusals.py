"""The reasons to refuse a permit, in the order in which they are tested."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from math import ceil

from escalations.actions.permits.standing import Standing
from escalations.domain.permits import may_lack_permits
from escalations.models import Remediation
from escalations.models.choices import RemediationState
from escalations.models.remediation import PUSHED
from escalations.schemas.permits import PermitRequest
from loose_ends.core.refusals import Conflict
from loose_ends_client import rules
from loose_ends_client.rules.ordering import Writes, disproves
from loose_ends_client.rules.permits import needs_a_person, plan_step
from loose_ends_client.rules.phrases import named
from loose_ends_client.rules.wire import reference_of
from reviewers.tokens import digest_of
from transactions.evidence import StepEvidence
from transactions.models import Status
from transactions.permitted_input import PermittedInput
from transactions.retention import ERASED

_LONGEST_RETRY_AFTER = timedelta(seconds=5)


@dataclass
class Asking:
    """A request for a permit, after its steps have been merged in memory."""

    standing: Standing
    request: PermitRequest
    step: StepEvidence
    input: PermittedInput
    assessments: dict[str, rules.Assessment]

    @property
    def assessment(self) -> rules.Assessment:
        return self.assessments[self.request.step.id]

    @property
    def runner(self) -> str:
        return digest_of(self.request.runner)

    @property
    def remediation(self) -> Remediation | None:
        """Return the started remediation that the request names, if this runner started it."""
        running = self.standing.work.in_flight if self.request.remediation else None
        if running and running.pk == self.request.remediation and running.state == RemediationState.STARTED:
            return running if running.runner in (self.runner, PUSHED) else None
        return None

    def refusal(self, code: str, detail: str, **extra: object) -> Conflict:
        assessment = self.assessment
        verdict = assessment.verdict
        shown = {name: getattr(verdict, name) for name in ("retry", "reason", "explanation", "until")}
        return Conflict(code, detail, state=assessment.state, verdict=shown, **extra)


def require_not_written(asking: Asking) -> None:
    step, assessment = asking.step, asking.assessment
    if asking.input.differs_from_written(step, assessment):
        detail = f"{named(assessment.step)} may have been written with other input. Run nothing."
        raise asking.refusal("input_differs", detail, edits=step.starts[-1].edits if step.starts else {})
    if not assessment.state.done:
        return
    if assessment.finding.found_despite_refusal and not step.row.left_out_at:
        _require_not_with_people(asking)
        only_this = {assessment.step.id: assessment}
        raise asking.refusal("unsafe", " ".join(needs_a_person(rules.Plan(rules.Kind.CONFIRM), only_this)))
    successes = (row for row in reversed(step.attempts) if row.outcome == rules.AttemptOutcome.SUCCEEDED)
    response = next((row.response for row in successes if row.response not in (None, ERASED)), None)
    check = assessment.finding.deciding_check
    reference = (check and check.whole_reference) or reference_of(response)
    record = {"reference": reference, "response": response}
    undos = (each for each in asking.assessments.values() if each.step.undoes == assessment.step.id)
    if not asking.request.remediation and any(undo.state.in_doubt or undo.state.applied for undo in undos):
        # The record is still given, for the process that finishes the undo.
        _require_not_with_people(asking, **record)
        raise asking.refusal(
            "unsafe", f"{named(assessment.step)} may have been undone. Run nothing.", **record
        )
    raise asking.refusal(
        "already_applied", f"{named(assessment.step)} is done. Do not run it again.", **record
    )


def require_not_escalated(asking: Asking) -> None:
    remediation, step, standing = asking.remediation, asking.step, asking.standing
    if remediation is None:
        _require_not_with_people(asking)
        row = step.row
        if not (standing.closed and (step.starts or row.set_aside or row.left_out_at)):
            return
        escalation_id, detail = standing.closed[0].pk, "Only a person's decision can run this step."
    else:
        escalation_id = remediation.escalation_id
        if step.row.external_id not in remediation.run:
            detail = "The remediation does not list this step. Report its result, and then ask again."
        elif asking.input.differs_from_stored(step):
            detail = (
                "This is not the input that was approved. Apply the instruction's edits, and nothing else."
            )
        elif remediation.act_before and remediation.act_before <= standing.work.now:
            detail = "The remediation's `act_before` has passed. Report its result."
        else:
            return
    raise asking.refusal("escalated", detail, escalation_id=str(escalation_id))


def _require_not_with_people(asking: Asking, **extra: object) -> None:
    if escalation := asking.standing.with_people:
        is_open = bool(asking.standing.work.open_escalations)
        detail = "A person has this transaction." if is_open else "This transaction was stopped."
        raise asking.refusal("escalated", f"{detail} Run nothing.", escalation_id=str(escalation.pk), **extra)


def require_no_other_runner(asking: Asking) -> None:
    work = asking.standing.work
    if others := [each for each in work.evidence.permits_out.values() if each.runner != asking.runner]:
        wait = seconds_to_wait(max(each.act_before for each in others) - work.now)
        detail = "Another runner holds a permit in this transaction. Run nothing, and ask again later."
        raise asking.refusal("in_progress", detail, retry_after=wait)


def seconds_to_wait(left: timedelta) -> int:
    """Return the `Retry-After` for another's permit or claim. Most end long before their time is up."""
    return max(ceil(min(left, _LONGEST_RETRY_AFTER).total_seconds()), 1)


def require_not_in_doubt(asking: Asking) -> None:
    assessment, then = asking.assessment, "Look, and ask again with the check, or hand over."
    verdict = assessment.verdict
    is_covered = verdict.safe and not assessment.step.undoes
    if verdict.retry == rules.Retry.CHECK_FIRST or (assessment.state.in_doubt and not is_covered):
        detail = f"{named(assessment.step)} may have happened. {then}"
        raise asking.refusal("in_doubt", detail, settled_at=assessment.settled_at())
    if verdict.safe and not asking.remediation and (forgotten := _forgotten_attempt(asking)):
        step = assessment.step
        absences = (check for check in step.checks if check.result == rules.CheckResult.ABSENT)
        if not any(disproves(check, forgotten, step.settle_seconds) for check in absences):
            detail = f"Loose Ends was restored from a backup, and {named(step)} may have run since. {then}"
            settled_at = Writes([forgotten]).settled_at(step.settle_seconds)
            raise asking.refusal("in_doubt", detail, settled_at=settled_at)


def _forgotten_attempt(asking: Asking) -> rules.Attempt | None:
    """Return the last attempt that a permit lost in a restore could have allowed, if one is likely."""
    transaction = asking.standing.work.transaction
    restored_at = transaction.agent.restored_at
    if restored_at is None or not may_lack_permits(transaction, transaction.agent):
        return None
    if any(permit.at > restored_at for permit in asking.step.permits):
        return None
    return rules.Attempt(
        restored_at + timedelta(seconds=asking.request.seconds), rules.AttemptOutcome.UNKNOWN
    )


def require_safe(asking: Asking) -> rules.PlannedStep:
    """Return the step as the rules would run it."""
    work, step_id, remediation = asking.standing.work, asking.request.step.id, asking.remediation
    steps = tuple(each.step for each in asking.assessments.values())
    run = remediation.run if remediation else []
    case = rules.Case(steps, step_id, frozenset(run), aborted=work.transaction.aborted)
    plan = plan_step(case, asking.standing.conditions(), asking.assessments, after=run)
    if obstacles := plan.obstacles or [
        *(_repeated(asking, plan) if remediation else _undecided(asking, plan))
    ]:
        raise asking.refusal("unsafe", " ".join(obstacles))
    return plan.run[0]


def _repeated(asking: Asking, plan: rules.Plan) -> Iterator[str]:
    """Refuse a second try within one remediation, if it would need a new key or another decision."""
    is_again = any(each.remediation_id == asking.request.remediation for each in asking.step.permits)
    planned = plan.run[0]
    if is_again and (planned.needs_new_key or rules.may_complete_later(planned.step)):
        yield f"The provider would answer {named(planned.step)} with the same error. Report the result."


def _undecided(asking: Asking, plan: rules.Plan) -> Iterator[str]:
    """Describe what the rules allow only after a person's decision."""
    evidence, row = asking.standing.work.evidence, asking.step.row
    if row.awaits_approval:
        yield f"{named(asking.assessment.step)} needs a person's approval. Hand it over."
    if evidence.transaction.status != Status.RUNNING and not row.undoes:
        yield f"This transaction was reported as {evidence.transaction.status}. New work needs a new id."
    # A person saw the warnings about the steps that were there when a decision started.
    unseen = {
        step_id: each
        for step_id, each in asking.assessments.items()
        if not (evidence.steps[step_id].row.left_out_at or evidence.steps[step_id].starts)
    }
    yield from needs_a_person(plan, unseen)
