"""Carry out a person's decision with the transaction's own functions.

The server has judged one execution safe, on evidence that the agent may never have seen. So each listed step
is tried once, and nothing is retried or undone automatically.
"""

from collections.abc import Mapping
from datetime import datetime

from .. import rules
from ..instruction import Instruction
from ..record import Json
from ..rules import StepState
from ..rules.phrases import CHECK_FINDINGS, NOT_DONE
from .after_restore import correct_reported, lost_edits, objections
from .attempt_checks import describe_record_left, follow_up, left_a_record
from .checking import FOUND_RESULTS
from .declaration import commits
from .editing import edited
from .handoff import new_evidence
from .patience import Patience, can_decide
from .permits import NoPermit
from .progress import Progress

CRASHED = "The agent's process ended while it was carrying this out. Nothing was run again."
TOO_LATE = "The time allowed for acting had passed."


class Halt(Exception):
    """Raised to stop a remediation. The message is shown to the reviewer."""


def carry_out(progress: Progress, instruction: Instruction) -> Json:
    progress.guarding.follow(progress.clock)
    kind = rules.Kind(instruction.kind)
    if kind != rules.Kind.VERIFY:
        # After a restore, the server can escalate a finished transaction. The decision then takes over.
        progress.guarding.status = "escalated"
    try:
        take_in(progress, instruction)
        if kind == rules.Kind.VERIFY:
            look_at_everything(progress, instruction)
            problems = progress.observe()
        elif kind.goes_on:
            problems = _go_on(progress, instruction)
        else:
            problems = []
            undo(progress, instruction)
    except Halt as halt:
        progress.report_permit()
        return failed(new_evidence(progress.guarding), instruction, progress.now(), str(halt))
    return {"outcome": "succeeded", "detail": " ".join(problems), **new_evidence(progress.guarding)}


def after_crash(progress: Progress, instruction: Instruction) -> Json:
    """Return the result of an interrupted remediation. The journal shows which steps never ran."""
    look_at_doubts(progress, instruction)
    return failed(new_evidence(progress.guarding), instruction, progress.now(), CRASHED)


def look_at_doubts(progress: Progress, instruction: Instruction) -> None:
    """Check each step that is in doubt."""
    progress.report_permit()
    _add_undos(progress, instruction)
    correct_reported(progress.guarding, instruction)
    for step_id, assessment in progress.assess().items():
        if assessment.state.in_doubt:
            progress.look(step_id)


def nothing_ran(instruction: Instruction, now: datetime, why: str) -> Json:
    attempt = {"id": f"{instruction.id}-not-sent", "at": now, "outcome": "not_sent", "error": why}
    steps = [{"id": item["step"], "attempts": [attempt]} for item in instruction.run[:1]]
    return {"outcome": "failed", "detail": why, "steps": steps}


def failed(evidence: Json, instruction: Instruction, now: datetime, why: str) -> Json:
    listed = {item["step"] for item in instruction.run}
    attempts = [each for step in evidence["steps"] if step["id"] in listed for each in step["attempts"]]
    began = instruction.started_at
    if not any(began is None or each["at"] >= began - rules.CLOCK_TOLERANCE for each in attempts):
        # Without an attempt from this run, the server would have to assume that any step may have run.
        for step in nothing_ran(instruction, now, why)["steps"]:
            checked = next((each for each in evidence["steps"] if each["id"] == step["id"]), None)
            if checked:
                checked["attempts"] = [*checked["attempts"], *step["attempts"]]
            else:
                evidence["steps"].append(step)
    return {"outcome": "failed", "detail": why, **evidence}


def take_in(progress: Progress, instruction: Instruction) -> None:
    """Apply the instruction's undos, keys and edits. Raises Halt if the journal contradicts the decision."""
    _add_undos(progress, instruction)
    correct_reported(progress.guarding, instruction)
    if instruction.kind != rules.Kind.VERIFY and (found := list(objections(progress.guarding, instruction))):
        raise Halt(f"Nothing was run. {' '.join(found)}")
    for listed in instruction.steps:
        if listed.get("reference"):
            progress.guarding.references[listed["id"]] = listed["reference"]
    for item in instruction.run:
        step_id = item["step"]
        if step_id not in progress.steps:
            raise Halt(f"The agent does not know the step {step_id}.")
        step = progress.steps[step_id]
        if item["idempotency_key"] not in (None, step.get("idempotency", {}).get("key")):
            progress.replace_key(step_id, item["idempotency_key"])
        if edits := {**lost_edits(progress.guarding, step_id, instruction), **item["edits"]}:
            try:
                step["input"] = edited(step["input"], edits)
            except ValueError as error:
                raise Halt(f"The edit of {progress.name(step_id)} cannot be used: {error}") from None
            progress.guarding.edited.append(step_id)
            fields = progress.guarding.edited_fields
            fields[step_id] = sorted({*fields.get(step_id, ()), *edits})
    progress.save()


def _add_undos(progress: Progress, instruction: Instruction) -> None:
    undone = {listed["id"]: listed["id"].removesuffix(":undo") for listed in instruction.steps}
    undone |= {item["step"]: item["undoes"] for item in instruction.run if item["undoes"]}
    for undo_id, step_id in undone.items():
        if progress.steps.get(step_id, {}).get("compensation"):
            progress.add_undo(step_id, undo_id)


def look_at_everything(progress: Progress, instruction: Instruction) -> None:
    """Check each step that has been attempted."""
    tried = {listed["id"] for listed in instruction.steps if listed["state"] != StepState.PREPARED}
    for step_id, step in progress.steps.items():
        if step["attempts"] or step_id in tried:
            progress.look(step_id)


def _go_on(progress: Progress, instruction: Instruction) -> list[str]:
    to_run = [item["step"] for item in instruction.run]
    live = {each["id"]: each["state"] for each in instruction.steps if each["live"]}
    order = [step_id for step_id in progress.steps if step_id in live]
    for step_id in order:
        if step_id not in to_run:
            look_before_relying_on(progress, step_id)
    for step_id in to_run:
        earlier = order[: order.index(step_id)]
        is_commit = commits(progress.steps[step_id])
        if is_commit:
            _confirm_earlier(progress, instruction, earlier, live)
        has_conditions = not earlier or (is_commit and not any(commits(progress.steps[s]) for s in earlier))
        run_once(progress, step_id, instruction.act_before, has_conditions=has_conditions)
    set_aside = frozenset(progress.steps) - set(live)
    return Patience(progress, instruction.act_before).observe(set_aside)


def look_before_relying_on(progress: Progress, step_id: str) -> None:
    """Check a step again, and raise Halt if it is not done. This also fetches its record for later steps."""
    progress.look(step_id)
    assessment = progress.assess()[step_id]
    check = assessment.finding.deciding_check
    is_fresh = check is not None and check == assessment.step.checks[-1]
    if is_fresh and not assessment.state.done:
        raise Halt(
            f"{progress.name(step_id)} is not as the decision assumed: it {NOT_DONE[assessment.state]}."
        )


def _confirm_earlier(
    progress: Progress, instruction: Instruction, earlier: list[str], states: Mapping[str, str]
) -> None:
    for other in earlier:
        needs_check = states[other] != StepState.CONFIRMED and can_decide(progress, other)
        if needs_check and not Patience(progress, instruction.act_before).confirm(other):
            raise Halt(f"{progress.name(other)} could not be confirmed, so what cannot be undone is held.")


def _require_preconditions(progress: Progress) -> None:
    are_met, why_not = progress.test_preconditions()
    if not are_met:
        raise Halt(why_not)


def undo(progress: Progress, instruction: Instruction) -> None:
    for item in instruction.run:
        if progress.guarding.results.get(item["undoes"]) is None:
            # A person may have found a write that the agent never saw, and the undo needs its record.
            progress.look(item["undoes"])
        run_once(progress, item["step"], instruction.act_before)


def run_once(progress: Progress, step_id: str, act_before: datetime, *, has_conditions: bool = False) -> None:
    if has_conditions:
        _require_preconditions(progress)
    _check_before_retry(progress, step_id)
    if progress.permits:
        try:
            progress.permits.take(step_id, act_before)
        except NoPermit as refusal:
            raise Halt(str(refusal)) from None
        if has_conditions:
            # Another agent may have changed things since the last test. Under the permit, none can.
            _require_preconditions(progress)
    patience = Patience(progress, act_before)
    if (failure := progress.attempt(step_id, act_before)) is None:
        progress.report_permit()
    follow_up(progress, patience, step_id, failure)
    progress.report_permit()
    attempt = progress.steps[step_id]["attempts"][-1]
    if rules.AttemptOutcome(attempt["outcome"]).may_have_written:
        # An earlier success still reads as accepted here, although the server may know it to be false.
        unsettled = set() if attempt["outcome"] == "succeeded" else {StepState.ACCEPTED}
        state = patience.look_while(
            step_id, lambda each: each.state.in_doubt or each.state in unsettled
        ).state
        if state not in unsettled and patience.stands(step_id) and not left_a_record(progress, step_id):
            return
    if left_a_record(progress, step_id):
        raise Halt(describe_record_left(progress, step_id))
    raise Halt(f"{progress.name(step_id)} is not confirmed. {attempt.get('error', '')}".strip())


def _check_before_retry(progress: Progress, step_id: str) -> None:
    """Check before a retry, and raise Halt if the write is found. The proof of absence may be stale."""
    if progress.steps[step_id]["attempts"] and (result := progress.look(step_id)) in FOUND_RESULTS:
        raise Halt(f"{progress.name(step_id)} was not run again: a new check {CHECK_FINDINGS[result]}.")
