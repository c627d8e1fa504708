"""Check a step after an attempt, especially before trusting that a failure wrote nothing.

An error describes only an action's last request. An earlier request may have written, and some systems keep a
record of what they refuse.
"""

from dataclasses import replace
from datetime import timedelta

from .. import rules
from ..rules.idempotency import key_flaws
from .checking import FOUND_RESULTS
from .failures import Failure
from .patience import Patience
from .progress import Progress


def follow_up(progress: Progress, patience: Patience, step_id: str, failure: Failure | None) -> None:
    """Check the step after an attempt, and record `failure`, which `Progress.attempt` returned."""
    if failure is None:
        if progress.assess()[step_id].step.writes:
            progress.look(step_id)
        return
    checks = progress.steps[step_id]["checks"]
    before, is_answered = len(checks), False
    try:
        is_answered = _check_until_answered(progress, patience, step_id, failure)
    finally:
        if not is_answered:
            why = "No check could show that this did not happen."
            failure = replace(failure, outcome="unknown", error=f"{failure.error}\n{why}")
        progress.add_failure(step_id, failure, before=checks[before] if checks[before:] else None)


def left_a_record(progress: Progress, step_id: str) -> bool:
    """Return whether a check has found a record although the last attempt reported writing nothing."""
    step = progress.assess()[step_id].step
    return step_id in progress.guarding.denied and any(
        check.result in FOUND_RESULTS and check.at > step.attempts[-1].at for check in step.checks
    )


def describe_record_left(progress: Progress, step_id: str) -> str:
    step = progress.steps[step_id]
    error = step["attempts"][-1].get("error", "a refusal").partition("\n")[0].rstrip(".")
    found = next(check for check in reversed(step["checks"]) if check["result"] in FOUND_RESULTS)
    record = f"the record {found['reference']}" if found.get("reference") else "a record of it"
    return (
        f"{progress.name(step_id)} ended with {error}, yet its check found {record}. That record may be "
        f"unfinished, so check it before you continue. {found.get('detail', '')}"
    ).strip()


def _check_until_answered(progress: Progress, patience: Patience, step_id: str, failure: Failure) -> bool:
    """Check until the result is clear, and return whether it is.

    The action already has its response, so this waits only for the check's lag, not for `settle_seconds`.
    """
    check = progress.check_of(step_id)
    assert check is not None
    shows_at = progress.now() + timedelta(seconds=check.lag_seconds)
    has_spare_check = True
    while True:
        is_early = progress.now() < shows_at
        result = progress.look(step_id)
        if result in FOUND_RESULTS or (result == rules.CheckResult.ABSENT and not is_early):
            return True
        if not failure.is_final and not key_flaws(progress.assess()[step_id].step, progress.now()):
            # Whatever the attempt wrote, the idempotency key makes the next try safe.
            return False
        if not patience.pause(not_before=shows_at if is_early else None):
            # Check once more even with no time left, so one dropped request does not escalate a decline.
            if is_early or not has_spare_check:
                return False
            has_spare_check = False
