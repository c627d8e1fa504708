"""The preview of what a remediation would do, shown before a person decides or approves it."""

from dataclasses import dataclass
from typing import Any

from escalations.domain.approvals import second_approval_reason
from escalations.domain.situation import Situation
from escalations.models import PausedAction
from escalations.models.choices import RemediationState
from escalations.pages.detail.expectations import affected_by_edits
from escalations.pages.detail.steps import ShownStep
from escalations.pages.detail.views import unmet_preconditions
from escalations.pages.safe_text import hides_something
from loose_ends_client import rules
from loose_ends_client.exact_json import dumps
from loose_ends_client.rules.duplicates import duplicates
from loose_ends_client.rules.phrases import listed, named, quoted
from transactions.agents import is_polling


@dataclass(frozen=True)
class StepToRun:
    planned: rules.PlannedStep
    paused_action: PausedAction | None
    undoes: ShownStep | None
    whole_url: str

    @property
    def differences(self) -> list[tuple[str, Any, Any]]:
        return [(name, self.planned.step.input[name], value) for name, value in self.planned.edits.items()]


def preview(situation: Situation, plan: rules.Plan) -> dict[str, Any]:
    """Return the context for dialogs/plan.html."""
    steps = situation.evidence.steps
    shown = {step_id: ShownStep(situation, evidence) for step_id, evidence in steps.items()}
    run = [
        StepToRun(
            planned,
            None if planned.added else shown[planned.step.id].paused_action,
            shown[planned.step.undoes] if planned.step.undoes else None,
            shown[planned.step.undoes or planned.step.id].whole_url,
        )
        for planned in plan.run
    ]
    return {
        "plan": plan,
        "run": run,
        "left_out": [(shown[step_id].step, how) for step_id, how in plan.set_aside.items()],
        "edited_expectations": affected_by_edits(situation, plan),
        "warnings": _warnings(situation, plan, run) if plan.allowed else [],
        "second_person": second_approval_reason(situation, plan),
    }


def _warnings(situation: Situation, plan: rules.Plan, run: list[StepToRun]) -> list[str]:
    found, agent = [], situation.escalation.agent
    if plan.kind.goes_on and (unmet := unmet_preconditions(situation)):
        found.append(f"A precondition is not met: {listed([quoted(text) for text in unmet])}.")
    if not agent.callback_url and not is_polling(agent, situation.now):
        found.append(f"{agent} has no callback address and is not polling, so it may never hear of this.")
    found += [f"{named(step)} {text}" for step, text in rules.cautions(plan, situation.assessments)]
    running = {each.planned.step.id for each in run}
    doubts = [
        named(a.step) for a in situation.assessments.values() if a.state.in_doubt and a.step.id not in running
    ]
    if doubts and plan.kind != rules.Kind.VERIFY:
        found.append(f"Nobody knows whether {listed(doubts)} happened, so this will close as unknown.")
    if plan.kind.goes_on or plan.kind == rules.Kind.COMPENSATE:
        found += duplicates(situation.assessments, standing=True)
    if plan.kind.goes_on and had_unknown_result(situation):
        found.append(UNDECLARED_STEPS)
    for each in run:
        destination = each.paused_action.destination if each.paused_action else ""
        if hides_something(destination + dumps(each.planned.input, ensure_ascii=False)):
            found.append(f"{named(each.planned.step)} holds invisible characters. They are marked in red.")
    return found


UNDECLARED_STEPS = (
    "An earlier run ended with no known result. Loose Ends guards only the steps listed here: "
    "anything else the agent does when it goes on may already have been done."
)


def had_unknown_result(situation: Situation) -> bool:
    remediations = situation.transaction.remediations.filter(state=RemediationState.UNKNOWN)
    return remediations.exclude(kind=rules.Kind.VERIFY).exists()
