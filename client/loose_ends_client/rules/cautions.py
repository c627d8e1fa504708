"""Warnings to show a reviewer before a decision that the rules allow."""

from collections.abc import Iterator

from loose_ends_client.rules.idempotency import may_complete_later
from loose_ends_client.rules.plans import Plan
from loose_ends_client.rules.records import Step
from loose_ends_client.rules.verdicts import Assessments
from loose_ends_client.rules.vocabulary import Kind, StepState


def cautions(plan: Plan, assessments: Assessments) -> Iterator[tuple[Step, str]]:
    """Yield (step, warning) pairs. Each warning completes a sentence that starts with the step's name."""
    if plan.kind == Kind.VERIFY:
        return
    running = {planned.step.id for planned in plan.run}
    for each in assessments.values():
        step = each.step
        if may_complete_later(step) and not each.state.applied and each.state != StepState.COMPENSATED:
            then = (
                "Running it again could then do it twice."
                if step.id in running
                else "Check for it again later."
            )
            yield (
                step,
                f"ended in an error, and {step.system or 'the provider'} may complete that attempt "
                f"later, although no check finds it now. {then}",
            )
        if plan.kind.goes_on and each.finding.found_despite_refusal:
            yield (
                step,
                "was refused or not sent, yet a check found a record of it. That record may be unfinished, "
                "such as an order that is still pending.",
            )
