"""A transaction's numbered evidence, and how it stood at a decision. The record and sign-off share this."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from escalations.domain.labels import ATTEMPTS, CHECKS, READINGS, STEP_STATES, Label
from loose_ends_client.rules import AttemptOutcome, CheckResult, StepState
from transactions.evidence import Evidence
from transactions.models import Attempt, Check, Expectation, Observation, Step

_EXHIBITS_SHOWN = 4


@dataclass
class Exhibit:
    """An attempt, a check or an observation, numbered in the order in which they were stored."""

    kind: str
    about: Step | Expectation
    row: Attempt | Check | Observation
    label: Label | None = None
    number: int = 0


@dataclass(frozen=True)
class StateAtDecision:
    """A step or expectation as it was at a decision, with its latest exhibits and a count of older ones."""

    row: Step | Expectation
    label: Label
    exhibits: list[Exhibit]
    earlier: int

    @property
    def is_expectation(self) -> bool:
        return isinstance(self.row, Expectation)


def exhibits_of(evidence: Evidence) -> list[Exhibit]:
    exhibits: list[Exhibit] = []
    for step in evidence.steps.values():
        exhibits += (
            Exhibit("attempt", step.row, a, ATTEMPTS[AttemptOutcome(a.outcome)]) for a in step.attempts
        )
        exhibits += (Exhibit("check", step.row, check, _check_label(check)) for check in step.checks)
    for expectation in evidence.expectations.values():
        exhibits += (Exhibit("observation", expectation.row, each) for each in expectation.observations)
    exhibits.sort(key=lambda each: (each.row.arrival, each.row.at))
    for number, exhibit in enumerate(exhibits, 1):
        exhibit.number = number
    return exhibits


def _check_label(check: Check) -> Label:
    if check.withdraws_id:
        return Label("Withdraws an earlier check", "doubt")
    return CHECKS[CheckResult(check.result)]


def states_at(
    seen: Mapping[str, Any], evidence: Evidence, exhibits: Sequence[Exhibit]
) -> list[StateAtDecision]:
    """Return each step and then each expectation of `seen`, a result of `what_was_seen`."""
    about = defaultdict(list)
    for exhibit in exhibits:
        if exhibit.row.arrival <= seen["arrivals"]:
            about[exhibit.about].append(exhibit)
    labelled: list[tuple[Step | Expectation, Label]] = [
        *((evidence.steps[name].row, STEP_STATES[StepState(state)]) for name, state in seen["steps"].items()),
        *((evidence.expectations[name].row, READINGS[state]) for name, state in seen["expectations"].items()),
    ]
    return [
        StateAtDecision(row, label, about[row][-_EXHIBITS_SHOWN:], len(about[row][:-_EXHIBITS_SHOWN]))
        for row, label in labelled
    ]
