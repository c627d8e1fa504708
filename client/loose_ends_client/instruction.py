"""The `Instruction` that the server returns when an agent starts a remediation."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any


@dataclass(frozen=True)
class Instruction:
    """A person's decision, to be carried out once by the process that received it.

    Execute only the steps in `run`, in order, and finish every write by `act_before`.

    kind: the kind of remediation, such as "retry" or "compensate".
    run: the steps to execute, each with `step`, `undoes`, `idempotency_key` and `edits`.
    steps: all declared steps, each with `id`, `state`, `live` and `reference`.
    resume: the value that the agent gave as `resume` in its handoff.
    held: by step, the ids of the `attempts` and `checks` that the server has stored.
    runner: what this process started it as. A request for a permit needs that, and `id` as `remediation`.

    A 0.1.0 server sends neither `held` nor `started_at`, so they are None.
    """

    id: str
    kind: str
    key: str
    escalation_id: str
    transaction_id: str
    act_before: datetime
    run: tuple[Mapping[str, Any], ...]
    steps: tuple[Mapping[str, Any], ...]
    reason: str | None
    decided_by: str | None
    resume: Any
    started_at: datetime | None = None
    held: Mapping[str, Mapping[str, Any]] | None = None
    runner: str | None = field(default=None, repr=False, compare=False)


def read_instruction(answer: Mapping[str, Any]) -> Instruction:
    return Instruction(
        id=answer["id"],
        kind=answer["kind"],
        key=answer["key"],
        escalation_id=answer["escalation_id"],
        transaction_id=answer["transaction_id"],
        act_before=datetime.fromisoformat(answer["act_before"]),
        run=tuple(answer["run"]),
        steps=tuple(answer["steps"]),
        reason=answer.get("reason"),
        decided_by=answer.get("decided_by"),
        resume=answer.get("resume"),
        started_at=datetime.fromisoformat(answer["started_at"]) if answer.get("started_at") else None,
        held={each["step"]: each for each in answer["held"]} if "held" in answer else None,
    )
