"""The preview of what a remediation would do, shown before a person decides or approves it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from escalations.domain.approvals import second_approval_reason
from escalations.domain.situation import Situation
from escalations.domain.summary import answers
from escalations.models import PausedAction
from escalations.models.choices import RemediationState
from escalations.pages.detail.expectations import affected_by_edits
from escalations.pages.detail.steps import ShownStep
from escalations.pages.detail.views import unmet_preconditions
from escalations.pages.dialogs.edit_warnings import edit_warnings
from escalations.pages.safe_text import hides_something
from loose_ends_client import rules
from loose_ends_client.exact_json import dumps
from loose_ends_client.rules.duplicates import duplicates
from loose_ends_client.rules.phrases import listed, named, quoted
from transactions.agents import is_polling
from transactions.edited_amounts import amount_in
from transactions.models import Transaction
from transactions.money import format_money

_MOST_NAMED = 5


@dataclass(frozen=True)
class StepToRun:
    transaction: Transaction
    planned: rules.PlannedStep
    paused_action: PausedAction | None
    undoes: ShownStep | None
    whole_url: str

    @property
    def differences(self) -> list[tuple[str, Any, Any]]:
        return [(name, self.planned.step.input[name], value) for name, value in self.planned.edits.items()]

    @cached_property
    def edit_warnings(self) -> list[str]:
        return edit_warnings(self.transaction, self.planned)

    @property
    def destination(self) -> str:
        return self.paused_action.destination if self.paused_action else ""

    @cached_property
    def amount(self) -> str:
        """Return the amount that the step would send or undo, or "" unless the evidence shows it."""
        step, sent = self.planned.step, self.planned.input
        if self.undoes and sent is None:
            if not self.undoes.assessment.state.done:
                return ""
            step, sent = self.undoes.step, self.undoes.step.input
        value, currency = self.transaction.amount_value, self.transaction.amount_currency
        found = None if value is None else amount_in(step.unedited_input or step.input, sent, value, currency)
        return "" if found is None else format_money(found, currency)


def preview(situation: Situation, plan: rules.Plan) -> dict[str, Any]:
    """Return the context for dialogs/plan.html and dialogs/headline.html."""
    steps = situation.evidence.steps
    shown = {step_id: ShownStep(situation, evidence) for step_id, evidence in steps.items()}
    run = [
        StepToRun(
            situation.transaction,
            planned,
            None if planned.added else shown[planned.step.id].paused_action,
            shown[planned.step.undoes] if planned.step.undoes else None,
            shown[planned.step.undoes or planned.step.id].whole_url,
        )
        for planned in plan.run
    ]
    left_out = [(shown[step_id].step, how) for step_id, how in plan.set_aside.items()]
    if plan.allowed and plan.kind in (rules.Kind.COMPENSATE, rules.Kind.ABORT):
        never_run = [each.step for each in answers(situation).waiting]
    else:
        never_run = []
    return {
        "plan": plan,
        "run": run,
        "left_out": left_out,
        "never_run": never_run,
        "edited_expectations": affected_by_edits(situation, plan),
        "edit_warnings": [warning for each in run for warning in each.edit_warnings],
        "warnings": _warnings(situation, plan, run) if plan.allowed else [],
        "is_uncollected": plan.allowed and _is_uncollected(situation),
        "second_person": second_approval_reason(situation, plan),
    }


def _is_uncollected(situation: Situation) -> bool:
    agent = situation.escalation.agent
    return not agent.callback_url and not is_polling(agent, situation.now)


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
