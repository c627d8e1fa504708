"""Compare the journal with the server's evidence, which is incomplete after a restore from backup."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..evidence import comparable
from ..exact_json import canonical
from ..instruction import Instruction
from ..record import Guarding, Json
from ..redaction import has_redaction
from ..rules import AttemptOutcome, StepState
from .checking import FOUND_RESULTS


def correct_reported(guarding: Guarding, instruction: Instruction) -> None:
    """Mark as unreported whatever the server lacks, so that the next result sends it again."""
    if instruction.held is not None:
        held = filter(None, (_held(step, instruction) for step in guarding.steps.values()))
        guarding.reported = [
            name for each in held for name in (f"step {each['step']}", *each["attempts"], *each["checks"])
        ]


def objections(guarding: Guarding, instruction: Instruction) -> Iterator[str]:
    """Yield a sentence for the reviewer for each fact in the journal that contradicts the decision."""
    if instruction.held is None:
        return
    states = {each["id"]: StepState(each["state"]) for each in instruction.steps}
    to_run = {item["step"] for item in instruction.run}
    for step_id, step in guarding.steps.items():
        writes = [each for each in step["attempts"] if AttemptOutcome(each["outcome"]).may_have_written]
        sightings = [each for each in step["checks"] if each["result"] in FOUND_RESULTS]
        done = [each for each in writes if sightings or each["outcome"] == "succeeded"]
        held = _held(step, instruction)
        known = {*held["attempts"], *held["checks"]} if held else set()
        is_known_done = held and (states[step_id].applied or states[step_id] == StepState.COMPENSATED)
        if not is_known_done and any(each["id"] not in known for each in (*writes, *sightings)):
            yield (
                f"The agent's journal shows that “{step['name']}” {'was' if done else 'may have been'} done, "
                "which Loose Ends did not know. That evidence has now been added."
            )
        elif held and step_id in to_run and not {each["id"] for each in done} <= set(held["disproved"]):
            yield (
                f"The agent's journal shows that “{step['name']}” was done. It runs again only if a person "
                "checks now, and records that it did not happen."
            )


def lost_edits(guarding: Guarding, step_id: str, instruction: Instruction) -> Json:
    """Return the input values that the reviewer saw, where the journal has a lost decision's edits."""
    step = guarding.steps[step_id]
    held = _held(step, instruction) if step_id in guarding.edited else None
    return {
        name: value
        for name, value in (held["editable"] if held else {}).items()
        if name in guarding.edited_fields.get(step_id, [name]) and not has_redaction(value)
        if canonical(value) != canonical(comparable(step["input"].get(name)))
    }


def _held(step: Json, instruction: Instruction) -> Mapping[str, Any] | None:
    """Return the server's evidence for a step. Ignore an undo that 0.1.0 resent as an ordinary step."""
    held = (instruction.held or {}).get(step["id"])
    return held if held and held["undoes"] == step.get("undoes") else None
