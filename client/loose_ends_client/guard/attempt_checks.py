"""The looks around an attempt: before any repeat, and before believing that a failure wrote nothing.

An error describes only an action's last request. An earlier one may have written, and some systems keep a
record of what they refuse.
"""

from dataclasses import replace
from datetime import timedelta

from .. import rules
from ..rules.idempotency import key_flaws
from .checking import SIGHTINGS
from .failures import Failure
from .patience import Patience
from .progress import Progress


def follow_up(progress: Progress, patience: Patience, step_id: str, failure: Failure | None) -> None:
    """Look after an attempt. `failure` is what `Progress.attempt` returned, and is recorded here."""
    if failure is None:
        if progress.assess()[step_id].step.writes:
            progress.look(step_id)
        return
    checks = progress.steps[step_id]["checks"]
    before, is_answered = len(checks), False
    try:
        is_answered = _look_until_answered(progress, patience, step_id, failure)
    finally:
        if not is_answered:
            why = "No check could show that this wrote nothing."
            failure = replace(failure, outcome="unknown", error=f"{failure.error}\n{why}")
        progress.add_failure(step_id, failure, before=checks[before] if checks[before:] else None)


def left_a_record(progress: Progress, step_id: str) -> bool:
    """Whether a check has found a record since the step's last attempt, which said that it made none."""
    step = progress.assess()[step_id].step
    return step_id in progress.guarding.denied and any(
        check.result in SIGHTINGS and check.at > step.attempts[-1].at for check in step.checks
    )


def describe_record_left(progress: Progress, step_id: str) -> str:
    step = progress.steps[step_id]
    error = step["attempts"][-1].get("error", "a refusal").partition("\n")[0].rstrip(".")
    found = next(check for check in reversed(step["checks"]) if check["result"] in SIGHTINGS)
    record = f"the record {found['reference']}" if found.get("reference") else "a record of it"
    return (
        f"{progress.name(step_id)} ended with {error}, yet its check found {record}. That record may be "
        f"unfinished, so look at it before going on. {found.get('detail', '')}"
    ).strip()


def _look_until_answered(progress: Progress, patience: Patience, step_id: str, failure: Failure) -> bool:
    """The action has had its answer, so only the check's lag is waited for, and not `settle_seconds`."""
    check = progress.check_of(step_id)
    assert check is not None
    shows_at = progress.now() + timedelta(seconds=check.lag_seconds)
    has_spare_look = True
    while True:
        is_early = progress.now() < shows_at
        result = progress.look(step_id)
        if result in SIGHTINGS or (result == rules.CheckResult.ABSENT and not is_early):
            return True
        if not failure.is_final and not key_flaws(progress.assess()[step_id].step, progress.now()):
            # Whatever it wrote, the key will make the next try harmless.
            return False
        if not patience.pause(not_before=shows_at if is_early else None):
            # Even with no time to wait, one dropped request should not send a plain decline to a person.
            if is_early or not has_spare_look:
                return False
            has_spare_look = False
