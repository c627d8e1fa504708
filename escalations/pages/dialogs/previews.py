"""The preview of what a remediation would do, shown before a person decides or approves it."""

from dataclasses import dataclass
from typing import Any

from escalations.domain.approvals import second_approval_reason
from escalations.domain.situation import Situation
from escalations.domain.summary import answers
from escalations.models import PausedAction
from escalations.models.choices import RemediationState
from escalations.pages.detail.agent_presence import why_agent_is_away
from escalations.pages.detail.effects import amount_moved
from escalations.pages.detail.expectations import affected_by_edits
from escalations.pages.detail.steps import ShownStep
from escalations.pages.detail.views import unmet_preconditions
from escalations.pages.dialogs.edit_warnings import edit_warnings
from escalations.pages.safe_text import hides_something
from loose_ends_client import rules
from loose_ends_client.exact_json import dumps
from loose_ends_client.rules.duplicates import duplicates
from loose_ends_client.rules.phrases import listed, named, quoted

_MOST_NAMED = 5


@dataclass(frozen=True)
class StepToRun:
    planned: rules.PlannedStep
    paused_action: PausedAction | None
    undoes: ShownStep | None
    whole_url: str
    amount: str
    edit_warnings: list[str]

    @property
    def differences(self) -> list[tuple[str, Any, Any]]:
        return [(name, self.planned.step.input[name], value) for name, value in self.planned.edits.items()]

    @property
    def destination(self) -> str:
        return self.paused_action.destination if self.paused_action else ""


def preview(situation: Situation, plan: rules.Plan) -> dict[str, Any]:
    """Return the context for dialogs/plan.html and dialogs/headline.html."""
    steps = situation.evidence.steps
    shown = {step_id: ShownStep(situation, evidence) for step_id, evidence in steps.items()}
    run = [
        StepToRun(
            planned,
            None if planned.added else shown[planned.step.id].paused_action,
            shown[planned.step.undoes] if planned.step.undoes else None,
            shown[planned.step.undoes or planned.step.id].whole_url,
            amount_moved(situation, planned),
            edit_warnings(situation.transaction, planned),
        )
        for planned in plan.run
    ]
    left_out = [(shown[step_id].step, how) for step_id, how in plan.set_aside.items()]
    stops = plan.allowed and plan.kind in (rules.Kind.COMPENSATE, rules.Kind.ABORT)
    return {
        "plan": plan,
        "run": run,
        "left_out": left_out,
        "never_run": [each.step for each in answers(situation).waiting] if stops else [],
        "edited_expectations": affected_by_edits(situation, plan),
        "edit_warnings": [warning for each in run for warning in each.edit_warnings],
        "warnings": _warnings(situation, plan, run) if plan.allowed else [],
        "agent_away": why_agent_is_away(situation)
        if plan.allowed and situation.escalation.needs_the_agent(plan.kind)
        else "",
        # The case's amount, beside a heading about an edited step or an undo, could be read as that step's.
        "hides_amount": any(each.amount or each.undoes or each.differences for each in run),
        "second_person": second_approval_reason(situation, plan),
    }


def _warnings(situation: Situation, plan: rules.Plan, run: list[StepToRun]) -> list[str]:
    found = []
    if plan.kind == rules.Kind.SKIP and run and not situation.failed.state.done:
        found.append(_runs_without(situation.failed, run))
    if plan.kind.goes_on and (unmet := unmet_preconditions(situation)):
        found.append(f"This should be true first, and is not: {listed([quoted(text) for text in unmet])}.")
    found += [f"{named(step)} {text}" for step, text in rules.cautions(plan, situation.assessments)]
    running = {each.planned.step.id for each in run}
    doubts = [
        named(a.step) for a in situation.assessments.values() if a.state.in_doubt and a.step.id not in running
    ]
    if doubts and plan.kind != rules.Kind.VERIFY:
        found.append(f"Nobody knows whether {listed(doubts)} happened, so this will close without an answer.")
    if plan.kind.goes_on or plan.kind == rules.Kind.COMPENSATE:
        found += duplicates(situation.assessments, standing=True)
    if plan.kind.goes_on and had_unknown_result(situation):
        found.append(UNDECLARED_STEPS)
    for each in run:
        if hides_something(each.destination + dumps(each.planned.input, ensure_ascii=False)):
            found.append(f"{named(each.planned.step)} holds invisible characters. They are marked in red.")
    return found


def _runs_without(skipped: rules.Assessment, run: list[StepToRun]) -> str:
    """Say what a skip still runs, and for whom. Steps that cannot be undone come first."""

    def described(each: StepToRun) -> str:
        step = each.planned.step
        to = f" for {quoted(each.destination)}" if each.destination else ""
        return f"{named(step)}{to}{' (cannot be undone)' if step.irreversible else ''}"

    steps = sorted(run, key=lambda each: not each.planned.step.irreversible)
    if skipped.state.in_doubt:
        standing = "may not have happened"
    else:
        standing = "does not match what was intended" if skipped.state.applied else "is not done"
    return (
        f"{named(skipped.step)} {standing}, but the agent will go on as if it were done. "
        f"It will run {listed([described(each) for each in steps], _MOST_NAMED)}."
    )


UNDECLARED_STEPS = (
    "An earlier run ended with no known result. Loose Ends guards only the steps listed here: "
    "anything else the agent does when it goes on may already have been done."
)


def had_unknown_result(situation: Situation) -> bool:
    remediations = situation.transaction.remediations.filter(state=RemediationState.UNKNOWN)
    return remediations.exclude(kind=rules.Kind.VERIFY).exists()
