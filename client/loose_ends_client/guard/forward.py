"""Run a guarded transaction automatically: complete it, compensate it, or stop for a person.

Each decision is made from the journal alone, so a run that resumes after a crash uses the same code.
"""

from uuid import uuid4

from .. import rules
from ..rules import StepState, VerdictReason
from ..rules.phrases import CHECK_FINDINGS
from .attempt_checks import describe_record_left, follow_up, left_a_record
from .declaration import commits
from .patience import Patience
from .permits import NoPermit
from .progress import Permitting, Progress
from .reporting import Reporter, TakenOver

_ENDINGS = {"timeout": "timed out", "error": "ended in an error"}
_LEASE_NOT_RENEWED = (
    "Loose Ends did not confirm that the agent could go on, so someone else may have stepped in."
)


class _Stop(Exception):
    """Raised to stop the transaction and escalate it to a person."""

    def __init__(self, reason: str, step_id: str, title: str, summary: str) -> None:
        self.handoff = {"reason": reason, "failed_step": step_id, "title": title, "summary": summary}


class _DefiniteFailure(_Stop):
    """The step certainly did not happen and will not, so the earlier steps can be undone."""


def run(progress: Progress, reporter: Reporter | None = None) -> None:
    guarding = progress.guarding
    try:
        progress.report_permit()
        if reporter:
            progress.cover = reporter.cover
            reporter.resume()
        if guarding.status == "running":
            _go_forward(progress)
        if guarding.status == "compensating":
            _compensate(progress)
    except _Stop as stop:
        title = guarding.handoff["title"] or f"{progress.transaction.id}: {stop.handoff['title']}"
        guarding.handoff.update(stop.handoff, title=title)
        guarding.status, guarding.detail = "stopped", stop.handoff["summary"]
    except TakenOver:
        guarding.status = "escalated"
    progress.report_permit()
    if reporter:
        reporter.end()
    progress.save()


def _go_forward(progress: Progress) -> None:
    try:
        for step_id in progress.steps:
            _drive(progress, step_id)
            _require_done(progress, step_id)
    except _DefiniteFailure as failure:
        progress.report_permit()
        # An undo reverses one write, and there may have been two.
        if excess := rules.excess_writes(progress.assess()):
            failure.handoff["summary"] = " ".join([failure.handoff["summary"], *excess])
        if excess or not _can_compensate(progress):
            raise
        progress.guarding.status, progress.guarding.detail = "compensating", failure.handoff["summary"]
        progress.save()
        return
    for step_id in progress.steps:
        if not Patience(progress).stands(step_id):
            raise _disagreement(progress, step_id)
    _reconcile(progress)
    progress.guarding.status = "completed"


def _drive(progress: Progress, step_id: str) -> None:
    """Try the step while that is safe and within budget, checking after every try that may have written."""
    patience, guarding = None, progress.guarding
    assessment = progress.assess()[step_id]
    if assessment.step.attempts and not (assessment.state.done and assessment.step.checks):
        progress.look(step_id)
    while True:
        assessment = progress.assess()[step_id]
        attempts = assessment.step.attempts
        if left_a_record(progress, step_id):
            raise _record_left(progress, step_id)
        # If a check contradicts a success, one of the two is wrong, so a retry is not safe.
        if assessment.state.applied or any(attempt.outcome == "succeeded" for attempt in attempts):
            return
        if attempts:
            patience = patience or Patience(progress)
        may_try = len(attempts) < progress.transaction.budget.tries and step_id not in guarding.refused
        if assessment.verdict.safe and may_try and not rules.may_complete_later(assessment.step):
            if patience and not _pause_before_retry(progress, patience, assessment):
                return
            if _get_ready(progress, step_id):
                failure = progress.attempt(step_id, guarding.act_before)
                patience = patience or Patience(progress)
                if failure is None:
                    progress.report_permit()
                    progress.cover(0)
                follow_up(progress, patience, step_id, failure)
                progress.report_permit()
                progress.cover(0)
            else:
                progress.report_permit()
        elif not (assessment.state.in_doubt and patience and patience.look_again(step_id)):
            return


def _pause_before_retry(progress: Progress, patience: Patience, assessment: rules.Assessment) -> bool:
    not_before = progress.guarding.not_before.get(assessment.step.id)
    if patience.pause(not_before=not_before):
        return True
    # Waiting for proof of absence may have used up the budget, but with that proof no wait is needed.
    return assessment.state == StepState.ABSENT and not_before is None


def _get_ready(progress: Progress, step_id: str) -> bool:
    """Pass the step's gates, check again before a retry, and return whether it may still be tried."""
    if not progress.steps[step_id].get("undoes"):
        _pass_gates(progress, step_id)
    if progress.steps[step_id]["attempts"]:
        progress.look(step_id)
    if not progress.cover(0):
        raise _held_back(progress, step_id, _LEASE_NOT_RENEWED)
    if progress.permits and not _take_permit(progress, progress.permits, step_id):
        return False
    # Gates and pauses take time, during which a key or the authority can expire.
    assessment = progress.assess()[step_id]
    if not assessment.verdict.safe or left_a_record(progress, step_id):
        return False
    if rules.PlannedStep(assessment.step, assessment.verdict).needs_new_key:
        progress.replace_key(step_id, str(uuid4()))
    return True


def _take_permit(progress: Progress, permits: Permitting, step_id: str) -> bool:
    """Wait for the step's permit, and return whether the step is still to be run."""
    if not progress.assess()[step_id].verdict.safe or left_a_record(progress, step_id):
        return False
    try:
        if not permits.take(step_id):
            return False
    except NoPermit as refusal:
        if progress.steps[step_id].get("undoes") and not progress.steps[step_id]["attempts"]:
            # Otherwise the server would have to assume that the undo was sent.
            progress.add_attempt(step_id, "not_sent", error=str(refusal))
        raise _held_back(progress, step_id, str(refusal)) from None
    if not progress.steps[step_id].get("undoes"):
        # Another agent may have changed things since the last test. Under the permit, none can.
        _require_preconditions(progress, step_id)
    return True


def _pass_gates(progress: Progress, step_id: str) -> None:
    order, name = list(progress.steps), progress.name(step_id)
    earlier = order[: order.index(step_id)]
    if commits(progress.steps[step_id]):
        for other in earlier:
            if not Patience(progress).confirm(other):
                raise _disagreement(progress, other, held=name)
    _require_preconditions(progress, step_id)
    if progress.guarding.pausable.get(step_id, {}).get("needs_approval"):
        raise _Stop(
            "approval_required", step_id, f"{name} was held for approval", f"{name} waits for a person."
        )


def _require_preconditions(progress: Progress, step_id: str) -> None:
    order, name = list(progress.steps), progress.name(step_id)
    earlier = order[: order.index(step_id)]
    is_commit_point = commits(progress.steps[step_id]) and not any(
        commits(progress.steps[s]) for s in earlier
    )
    if is_commit_point or not (earlier or progress.steps[step_id]["attempts"]):
        are_met, why_not = progress.test_preconditions()
        if not are_met:
            if progress.assess()[step_id].state.in_doubt:
                raise _in_doubt(progress, step_id, why_not)
            stop = _Stop if are_met is None else _DefiniteFailure
            raise stop("rejected", step_id, f"{name} was held back by a failed condition", why_not)


def _require_done(progress: Progress, step_id: str) -> None:
    assessment, name = progress.assess()[step_id], progress.name(step_id)
    attempts = progress.steps[step_id]["attempts"]
    if assessment.state.done:
        return
    if assessment.state in (StepState.DIFFERS, StepState.COMPENSATED) or any(
        attempt["outcome"] == "succeeded" for attempt in attempts
    ):
        raise _disagreement(progress, step_id)
    if assessment.state.in_doubt:
        raise _in_doubt(progress, step_id)
    if rules.may_complete_later(assessment.step):
        summary = f"{_last_error(progress, step_id)} No check found it, but the system may complete it later."
        raise _Stop("unknown_outcome", step_id, f"{name} ended in an error", summary)
    if step_id in progress.guarding.refused:
        raise _DefiniteFailure("rejected", step_id, f"{name} was refused", _last_error(progress, step_id))
    if assessment.verdict.reason == VerdictReason.AUTHORITY_EXPIRED:
        title = f"The agent's permission expired before {name}"
        raise _Stop("rejected", step_id, title, f"{name} was held back, because the permission had run out.")
    raise _Stop("retries_exhausted", step_id, f"{name} kept failing", _last_error(progress, step_id))


def _can_compensate(progress: Progress) -> bool:
    """Return whether to undo automatically: never past the commit point, or if a step has no undo."""
    applied = [each.step for each in progress.assess().values() if each.state.applied]
    return progress.transaction.compensates and all(s.compensation and not s.commit_point for s in applied)


def _compensate(progress: Progress) -> None:
    for step_id, assessment in reversed(progress.assess().items()):
        if assessment.step.undoes or not assessment.state.applied:
            continue
        undo_id = f"{step_id}:undo"
        progress.add_undo(step_id, undo_id)
        _drive(progress, undo_id)
        if not Patience(progress).stands(undo_id):
            summary = f"{progress.guarding.detail} Then {_last_error(progress, undo_id)}"
            raise _Stop(
                "compensation_failed", undo_id, f"{progress.name(undo_id)} could not be confirmed", summary
            )
        if excess := rules.excess_writes(progress.assess()):
            title = f"{progress.name(undo_id)} was sent more than once"
            raise _Stop("compensation_failed", undo_id, title, " ".join([progress.guarding.detail, *excess]))
    progress.guarding.status = "compensated"


def _reconcile(progress: Progress) -> None:
    problems = Patience(progress).observe() if progress.guarding.expectations else []
    case = progress.case()
    if gaps := rules.reconcile(case, progress.assess()).gaps:
        about = [each.expectation.step for each in rules.read_expectations(case) if not each.met]
        step_id = next(filter(None, about), case.steps[-1].id)
        raise _Stop(
            "reconciliation_failed", step_id, "The final check did not pass", " ".join([*gaps, *problems])
        )


def _in_doubt(progress: Progress, step_id: str, more: str = "") -> _Stop:
    summary = f"{_last_error(progress, step_id)} Nothing had shown whether it happened. {more}".strip()
    # The title says what went wrong, which stays true after a check has found the answer.
    ending = _ENDINGS.get(progress.steps[step_id]["attempts"][-1]["outcome"], "got no clear answer")
    return _Stop("unknown_outcome", step_id, f"{progress.name(step_id)} {ending}", summary)


def _record_left(progress: Progress, step_id: str) -> _Stop:
    reason = "compensation_failed" if progress.steps[step_id].get("undoes") else "reconciliation_failed"
    title = f"{progress.name(step_id)} failed, but left a record"
    return _Stop(reason, step_id, title, describe_record_left(progress, step_id))


def _held_back(progress: Progress, step_id: str, why: str) -> _Stop:
    if progress.steps[step_id].get("undoes"):
        return _Stop("compensation_failed", step_id, f"{progress.name(step_id)} was held back", why)
    if progress.assess()[step_id].state.in_doubt:
        return _in_doubt(progress, step_id, why)
    return _Stop("rejected", step_id, f"{progress.name(step_id)} was held back", why)


def _disagreement(progress: Progress, step_id: str, held: str = "") -> _Stop:
    checks, name = progress.steps[step_id]["checks"], progress.name(step_id)
    found = checks[-1] if checks else {"result": "inconclusive"}
    summary = f"The last check of {name} {CHECK_FINDINGS[found['result']]}. {found.get('detail', '')}".strip()
    if held:
        summary += f" {held} is held until that is confirmed."
    problem = "was not as intended" if found["result"] in ("differs", "undone") else "could not be confirmed"
    return _Stop("reconciliation_failed", step_id, f"{name} {problem}", summary)


def _last_error(progress: Progress, step_id: str) -> str:
    attempts = progress.steps[step_id]["attempts"]
    times = "once" if len(attempts) == 1 else f"{len(attempts)} times"
    ending = attempts[-1].get("error", "success, which no check bore out").partition("\n")[0].rstrip(".")
    return f"{progress.name(step_id)} was tried {times} and ended with {ending}."
