"""What `start` tells the one runner that may act."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any


@dataclass(frozen=True)
class Instruction:
    """Execute only the steps in `run`, in order, and end every write by `act_before`.

    Each item of `run` has `step`, `undoes`, `idempotency_key` and `edits`. Each of `steps`, which lists all
    that were declared, has `id`, `state`, `live` and `reference`. `held` has, by step, the ids of the
    `attempts` and `checks` that Loose Ends holds. It and `started_at` are None from a 0.1.0 server.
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
