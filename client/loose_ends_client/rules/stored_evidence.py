"""Summarize the server's stored evidence for the agent, which uses it to detect what a restore lost."""

from collections.abc import Iterable, Mapping
from typing import Any

from loose_ends_client.rules.edits import editable_fields
from loose_ends_client.rules.ordering import disproves, follows
from loose_ends_client.rules.records import Step
from loose_ends_client.rules.vocabulary import CheckResult


def stored_evidence(step: Step, attempt_ids: Mapping[int, str], check_ids: Iterable[str]) -> dict[str, Any]:
    """Summarize one step. `attempt_ids` maps an index in `step.attempts` to the agent's id for it."""
    absences = (c for c in step.checks if c.is_by_a_person and c.result == CheckResult.ABSENT)
    absence = max(absences, key=lambda check: (check.arrival, check.at), default=None)
    attempts = {name: step.attempts[index] for index, name in attempt_ids.items() if name}
    return {
        "step": step.id,
        "undoes": step.undoes,
        "attempts": list(attempts),
        "checks": [name for name in check_ids if name],
        "disproved": [
            name
            for name, attempt in attempts.items()
            if absence and follows(absence, attempt) and disproves(absence, attempt, step.settle_seconds)
        ],
        "editable": {name: step.input[name] for name in editable_fields(step)},
    }
