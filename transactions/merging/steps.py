"""Merging steps, and keeping them in the order in which they would run."""

from collections.abc import Mapping, Sequence

from reviewers.refusals import Invalid
from transactions.evidence import StepEvidence
from transactions.merging.arrival import Arrival
from transactions.merging.records import merge_attempts, merge_checks
from transactions.models import Step
from transactions.wire.evidence import PostedStep
from transactions.wire.reading import digest


def merge_steps(arrival: Arrival, posted: Sequence[PostedStep]) -> None:
    steps = arrival.evidence.steps
    waiting = _waiting_tail(steps)
    for index, each in enumerate(posted):
        path = f"{arrival.prefix}steps[{index}]"
        step = _declare(arrival, each, path)
        merge_attempts(arrival, step, each, path)
        merge_checks(arrival, step, each, path)
        if each.records_left_out:
            arrival.warn(
                f"{path} was shortened: {each.records_left_out:,} attempts and checks were too many to send."
            )
    for step_id in waiting:
        steps[step_id] = steps.pop(step_id)
    for index, each in enumerate(posted):
        if each.undoes and (each.undoes == each.id or each.undoes not in steps):
            raise Invalid(
                f"{arrival.prefix}steps[{index}].undoes", f"There is no other step “{each.undoes}”."
            )


def merge_paused(arrival: Arrival, posted: Sequence[PostedStep], needs_approval: Mapping[str, bool]) -> None:
    """Declare each paused action as a step, after the others. `needs_approval` is by id."""
    for index, each in enumerate(posted):
        step = _declare(arrival, each, f"paused_actions[{index}]")
        if not step.row.paused:
            arrival.change(step.row, "needs_approval", step.row.awaits_approval)
            arrival.change(step.row, "paused", True)
    merge_approvals(arrival, needs_approval)


def merge_approvals(arrival: Arrival, needs_approval: Mapping[str, bool]) -> None:
    """A step that has once needed approval always does."""
    for step_id, is_needed in needs_approval.items():
        step = arrival.evidence.steps.get(step_id)
        if step and is_needed and not step.row.awaits_approval:
            arrival.change(step.row, "needs_approval", True)


def salvage_writes(arrival: Arrival, posted: Sequence[PostedStep]) -> None:
    """From a refused request, store each attempt that may have written: it happened all the same."""
    for index, each in enumerate(posted):
        writes = [attempt for attempt in each.attempts if attempt.outcome.may_have_written]
        if writes:
            path = f"{arrival.prefix}steps[{index}]"
            step = arrival.evidence.steps.get(each.id) or _declare(arrival, each, path)
            merge_attempts(arrival, step, each.model_copy(update={"attempts": writes}), path, salvaging=True)


def _waiting_tail(steps: dict[str, StepEvidence]) -> list[str]:
    """The paused actions at the end that have not run. A step declared later still comes before them."""
    tail = []
    for step_id, step in reversed(steps.items()):
        if not step.row.paused or step.attempts or step.starts:
            break
        tail.append(step_id)
    return tail[::-1]


def _declare(arrival: Arrival, posted: PostedStep, path: str) -> StepEvidence:
    steps = arrival.evidence.steps
    step = steps.get(posted.id)
    if step is None:
        if arrival.reviewer:
            raise Invalid(f"{path}.id", f"There is no step “{posted.id}”.")
        row = Step(transaction=arrival.evidence.transaction, external_id=posted.id, position=len(steps))
        step = steps[posted.id] = StepEvidence(row)
        arrival.add(row)
    # An agent may repeat its step with the key and input that a start gave it. That is no difference.
    issued = set()
    if step.starts and posted.idempotency.key in step.known_keys():
        issued.add("idempotency_key")
    if step.starts and digest(posted.input) in step.known_inputs():
        issued.add("input")
    declared = {
        "name": posted.name,
        "system": posted.system,
        "input": posted.input,
        "editable": posted.editable,
        "compensation": posted.compensation,
        "undoes": posted.undoes,
        "irreversible": posted.irreversible,
        "commit_point": posted.commit_point,
        "settle_seconds": posted.settle_seconds,
        "idempotency_key": posted.idempotency.key,
        "key_expires_at": posted.idempotency.expires_at,
        "replays_errors": posted.idempotency.replays_errors,
    }
    if step.key and posted.idempotency.key not in {"", *step.known_keys()}:
        # Another key's lifetime says nothing about the stored key's.
        declared["key_expires_at"] = None
    if step.row.erased:
        declared |= dict.fromkeys(("name", "input", "editable", "compensation"))
    arrival.fill(step.row, declared, path, issued)
    return step
