"""The printable record of an escalation: what each person saw, what they decided and what followed."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render

from escalations.domain.labels import ATTEMPTS, CHECKS, READINGS, STEP_STATES, Label
from escalations.domain.report_columns import expectation_status
from escalations.domain.summary import explain_outcome
from escalations.http.page_decorator import Visit, page, roles
from escalations.http.permissions import VIEWER
from escalations.models import Escalation, Event
from escalations.pages.detail.steps import ShownStep
from escalations.pages.detail.views import situation_of
from escalations.reports.snapshot import read_snapshot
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


@dataclass(frozen=True)
class Decision:
    event: Event
    steps: list[StateAtDecision]
    expectations: list[StateAtDecision]
    followed: list[Event] = field(default_factory=list)


@page("GET", VIEWER)
def printed_record(request: Visit, escalation_id: UUID) -> HttpResponse:
    with read_snapshot():
        situation = situation_of(request, escalation_id)
        related = Escalation.objects.filter(transaction=situation.transaction, queue__in=list(roles(request)))
        keys = dict(related.order_by("pk").values_list("pk", "key"))
        found = Event.objects.filter(escalation__in=keys).select_related("reviewer", "agent", "remediation")
        events = list(found.order_by("pk"))
    escalation, evidence = situation.escalation, situation.evidence
    exhibits = _exhibits(evidence)
    context = {
        "situation": situation,
        "escalation": escalation,
        "transaction": situation.transaction,
        "outcome": explain_outcome(situation) if escalation.is_closed else "",
        "patterns": list(situation.patterns.items()),
        "references": list(situation.transaction.references.items()),
        "decisions": _decisions(evidence, [e for e in events if e.escalation_id == escalation.pk], exhibits),
        "steps": [ShownStep(situation, step) for step in evidence.steps.values()],
        "readings": [
            (evidence.expectations[each.expectation.id].row, each, READINGS[expectation_status(each)])
            for each in situation.readings
        ],
        "exhibits": exhibits,
        "others": [(pk, key) for pk, key in keys.items() if pk != escalation.pk],
        "history": [(event, keys[event.escalation_id]) for event in events],
    }
    return render(request, "record/page.html", context)


def _exhibits(evidence: Evidence) -> list[Exhibit]:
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


def _decisions(evidence: Evidence, events: list[Event], exhibits: list[Exhibit]) -> list[Decision]:
    about = defaultdict(list)
    for exhibit in exhibits:
        about[exhibit.about].append(exhibit)

    def state_then(seen: Any, row: Step | Expectation, label: Label) -> StateAtDecision:
        by_then = [each for each in about[row] if each.row.arrival <= seen["arrivals"]]
        return StateAtDecision(row, label, by_then[-_EXHIBITS_SHOWN:], len(by_then[:-_EXHIBITS_SHOWN]))

    decisions: list[Decision] = []
    for event in events:
        if seen := event.seen:
            steps = [
                state_then(seen, evidence.steps[name].row, STEP_STATES[StepState(state)])
                for name, state in seen["steps"].items()
            ]
            expectations = [
                state_then(seen, evidence.expectations[name].row, READINGS[standing])
                for name, standing in seen["expectations"].items()
            ]
            decisions.append(Decision(event, steps, expectations))
        elif decisions:
            decisions[-1].followed.append(event)
    return decisions
