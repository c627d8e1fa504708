"""Merges steps, and keeps them in the order in which they would run."""

from collections.abc import Mapping, Sequence
from typing import Any

from loose_ends.core.refusals import Invalid
from loose_ends_client.rules import DEFAULT_SETTLE_SECONDS, CheckMethod
from transactions.evidence import StepEvidence
from transactions.merging.arrival import Arrival
from transactions.merging.records import merge_attempts, merge_checks
from transactions.models import Step
from transactions.schemas.evidence import PostedStep
from transactions.schemas.parsing import digest


def merge_steps(arrival: Arrival, posted: Sequence[PostedStep]) -> None:
    merge_steps_at(arrival, {f"{arrival.prefix}steps[{index}]": each for index, each in enumerate(posted)})


def merge_steps_at(arrival: Arrival, posted: Mapping[str, PostedStep]) -> None:
    """Merge steps that are given by their paths in the request."""
    steps = arrival.evidence.steps
    waiting = _waiting_tail(steps)
    for path, each in posted.items():
        step = _declare(arrival, each, path)
        merge_attempts(arrival, step, each, path)
        merge_checks(arrival, step, each, path)
        if each.records_left_out:
            arrival.warn(
                f"{path} was shortened: {each.records_left_out:,} attempts and checks were too many to send."
            )
    for step_id in waiting:
        steps[step_id] = steps.pop(step_id)
    for path, each in posted.items():
        if each.undoes and (each.undoes == each.id or each.undoes not in steps):
            raise Invalid(f"{path}.undoes", f"There is no other step “{each.undoes}”.")


def merge_paused(arrival: Arrival, posted: Sequence[PostedStep], needs_approval: Mapping[str, bool]) -> None:
    """Declare each paused action as a step, after the others. `needs_approval` is by id."""
    for index, each in enumerate(posted):
        step = _declare(arrival, each, f"paused_actions[{index}]")
        if not step.row.paused:
            arrival.change(step.row, "needs_approval", step.row.awaits_approval)
            arrival.change(step.row, "paused", True)
    merge_approvals(arrival, needs_approval)


def merge_approvals(arrival: Arrival, needs_approval: Mapping[str, bool]) -> None:
    """Mark the steps that need approval. A later request cannot remove the mark."""
    for step_id, is_needed in needs_approval.items():
        step = arrival.evidence.steps.get(step_id)
        if step and is_needed and not step.row.awaits_approval:
            arrival.change(step.row, "needs_approval", True)
        if step and is_needed and not (step.starts or step.row.left_out_at):
            arrival.change(step.row, "left_out_at", arrival.now)


def salvage_writes(arrival: Arrival, posted: Sequence[PostedStep]) -> None:
    """Store a refused request's signs of a write, and its values that are more cautious than ours."""
    for index, each in enumerate(posted):
        path, signs = f"{arrival.prefix}steps[{index}]", signs_of_writes(each)
        step = arrival.evidence.steps.get(each.id)
        if step:
            _keep_default_settle_time(arrival, step, each)
            arrival.take_corrections(step.row, _declared(step, each), path)
        if signs.attempts or signs.checks:
            step = step or _declare(arrival, each, path)
            merge_attempts(arrival, step, signs, path, salvaging=True)
            merge_checks(arrival, step, signs, path, salvaging=True)


def signs_of_writes(posted: PostedStep) -> PostedStep:
    """Return the step with only attempts that may have written, and agent checks that found a record."""
    attempts = [attempt for attempt in posted.attempts if attempt.outcome.may_have_written]
    checks = [c for c in posted.checks if c.result.found_a_record and c.method != CheckMethod.MANUAL]
    return posted.model_copy(update={"attempts": attempts, "checks": checks})


def _waiting_tail(steps: dict[str, StepEvidence]) -> list[str]:
    """Return the ids of the trailing paused actions that have not run. New steps go before them."""
    tail = []
    for step_id, step in reversed(steps.items()):
        if not step.row.paused or step.attempts or step.starts or step.permits:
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
    # An agent may repeat its step with the key and input that a start gave it. Do not warn of that.
    issued = set()
    if step.starts and posted.idempotency.key in step.known_keys():
        issued.add("idempotency_key")
    if step.starts and digest(posted.input) in step.known_inputs():
        issued.add("input")
    _keep_default_settle_time(arrival, step, posted)
    arrival.fill(step.row, _declared(step, posted), path, issued)
    return step


def _keep_default_settle_time(arrival: Arrival, step: StepEvidence, posted: PostedStep) -> None:
    """Store the default settle time if a write was judged by it, so that a later value cannot shorten it."""
    is_first_given = step.row.settle_seconds is None and posted.settle_seconds is not None
    if is_first_given and not arrival.reviewer and step.record().writes:
        step.row.settle_seconds = DEFAULT_SETTLE_SECONDS


def _declared(step: StepEvidence, posted: PostedStep) -> dict[str, Any]:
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
    return declared
