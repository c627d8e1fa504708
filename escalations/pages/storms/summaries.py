"""Summarise a batch for its preview: the steps it would run, its warnings and what it leaves out."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from django.db.models import QuerySet

from escalations.actions.batches.screening import Screening, Taken, add_up
from escalations.models import Escalation, Remediation
from escalations.models.choices import RemediationState
from escalations.pages.detail.views import unmet_preconditions
from escalations.pages.dialogs.previews import UNDECLARED_STEPS
from escalations.pages.safe_text import hides_something
from escalations.storms.duplicates import find_duplicates
from loose_ends.core.db.fast.compiled import compiled
from loose_ends_client.exact_json import dumps
from loose_ends_client.rules import Kind, VerdictReason, cautions
from transactions.agents import is_polling

_MOST_LINES = 12
_EXAMPLES = 3
_DUPLICATE = (
    "Another case has the same references and amount. If the two are one order, this could do it "
    "twice. Put one on hold to leave it out."
)
_LEFT_OUT = {
    "closed": "Already closed",
    "claimed": "Claimed by someone else",
    "in_flight": "Another decision is under way",
    "stale_revision": "Changed since the preview",
    "not_offered": "The agent cannot do this",
    "unsafe": "Not safe, or not possible",
    "forbidden": "Not permitted",
    "kind_not_granted": "Not permitted",
    "not_found": "Not found",
    "needs_approval": "Now needs a second person",
}


@dataclass
class Line:
    """One line of the summary, which applies to `count` escalations. `examples` holds the first few."""

    text: str
    detail: str = ""
    irreversible: bool = False
    count: int = 0
    examples: list[Escalation] = field(default_factory=list)
    names: Counter[str] = field(default_factory=Counter)

    def add(self, escalation: Escalation | None) -> None:
        self.count += 1
        if escalation and len(self.examples) < _EXAMPLES:
            self.examples.append(escalation)


def left_out_heading(code: str) -> str:
    return _LEFT_OUT.get(code, "Refused")


def summarise(screening: Screening, visible: QuerySet[Escalation]) -> dict[str, Any]:
    """Return the summary's template context. Duplicate transactions are searched for within `visible`."""
    steps: dict[tuple[str, str, bool], Line] = {}
    warnings: dict[str, Line] = {}
    left_out: dict[str, Line] = {}
    stays_done = Counter(step.id for each in screening.taken for step in each.plan.stays_done)
    after_unknown = set(_had_unknown_results([each.situation.transaction.pk for each in screening.taken]))
    duplicates = find_duplicates([each.situation for each in screening.taken if each.plan.run], visible)
    for each in screening.taken:
        escalation, transaction = each.situation.escalation, each.situation.transaction
        for planned in each.plan.run:
            step = planned.step
            line = steps.setdefault(
                (step.id, step.system, step.irreversible), Line(step.id, step.system, step.irreversible)
            )
            line.add(escalation)
            line.names[step.name or step.id] += 1
        for text in dict.fromkeys(_warnings(each, transaction.pk in after_unknown)):
            warnings.setdefault(text, Line(text)).add(escalation)
        if transaction.pk in duplicates and each.plan.run:
            warnings.setdefault(_DUPLICATE, Line(_DUPLICATE)).add(escalation)
    for line in steps.values():
        # Show a step's name only if all share it: "Charge Visa 4242" would misdescribe the other cards.
        line.text = next(iter(line.names)) if len(line.names) == 1 else line.text
    for refused in screening.left_out:
        text = left_out_heading(refused.refusal.code)
        left_out.setdefault(text, Line(text, refused.refusal.detail)).add(refused.escalation)
    return {
        "taken": len(screening.taken),
        "steps": list(steps.values())[:_MOST_LINES],
        "more_steps": sum(line.count for line in list(steps.values())[_MOST_LINES:]),
        "irreversible": sum(line.count for line in steps.values() if line.irreversible),
        "at_stake": add_up(each.situation.transaction.amounts for each in screening.taken),
        "stays_done": stays_done.most_common(_MOST_LINES),
        "warnings": sorted(warnings.values(), key=lambda line: -line.count)[:_MOST_LINES],
        "more_warnings": max(0, len(warnings) - _MOST_LINES),
        "left_out": list(left_out.values()),
    }


@compiled
def _had_unknown_results(transactions: list[int]) -> QuerySet[Remediation, int]:
    unknown = Remediation.objects.filter(transaction__in=transactions, state=RemediationState.UNKNOWN)
    return unknown.exclude(kind=Kind.VERIFY).values_list("transaction", flat=True)


def _warnings(taken: Taken, had_unknown_result: bool) -> Iterator[str]:
    situation, plan, agent = taken.situation, taken.plan, taken.situation.escalation.agent
    if plan.kind.goes_on and unmet_preconditions(situation):
        yield "Something that had to be true first is not."
    if not agent.sealed_callback_url and not is_polling(agent, situation.now):
        yield f"{agent} is not connected, so it may never hear of this."
    yield from (f"A step {text}" for _, text in cautions(plan, situation.assessments))
    running = {planned.step.id for planned in plan.run}
    in_doubt = {step_id for step_id, each in situation.assessments.items() if each.state.in_doubt}
    if in_doubt - running and plan.kind != Kind.VERIFY:
        yield "Nobody knows whether a step happened, so the case will close without an answer."
    if plan.kind.goes_on and had_unknown_result:
        yield UNDECLARED_STEPS
    destinations = {step.row.external_id: action.destination for step, action in situation.paused}
    for planned in plan.run:
        if planned.verdict.reason == VerdictReason.KEY_PROTECTS:
            yield "A step may have happened. Only its duplicate protection keeps it from happening twice."
        if hides_something(destinations.get(planned.step.id, "") + dumps(planned.input, ensure_ascii=False)):
            yield "A step's input or destination holds invisible characters."
