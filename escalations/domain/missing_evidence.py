"""Blocking a plan whose evidence is missing because it is awaited, erased, shortened or lost in a restore."""

from collections.abc import Iterator, Set

from escalations.models import Escalation
from loose_ends_client import rules
from loose_ends_client.rules import CheckResult, Kind
from loose_ends_client.rules.phrases import listed, named
from loose_ends_client.shortened import cannot_be_shown
from transactions.evidence import Evidence, StepEvidence


def evidence_obstacles(
    plan: rules.Plan, escalation: Escalation, evidence: Evidence, shortened: Set[str]
) -> Iterator[str]:
    """Yield a sentence for each piece of missing evidence that blocks the plan.

    `shortened` has the ids of the paused actions that cannot be shown in full.
    """
    if not plan.kind.goes_on and plan.kind != Kind.COMPENSATE:
        return
    if escalation.erased_at or evidence.transaction.erased_at:
        yield "The evidence was erased, so nobody can see what would run. Finish it by hand, then close it."
        return
    if running := [named(evidence.steps[step_id].record()) for step_id in evidence.permits_out]:
        yield f"The agent may be running {listed(running)} right now. Wait for its result, or its time limit."
    ids = dict.fromkeys(name for each in plan.run for name in (each.step.undoes, each.step.id) if name)
    steps = [evidence.steps[step_id] for step_id in ids if step_id in evidence.steps]
    if erased := [named(step.record()) for step in steps if step.row.erased]:
        yield f"The evidence of {listed(erased)} was erased, so that can only be run or undone by hand."
    if cut := [named(each.step) for each in plan.run if each.step.id in shortened]:
        yield cannot_be_shown(listed(cut))
    if unchecked := [named(step.record()) for step in steps if unchecked_since_restore(step)]:
        yield (
            f"This was restored from a backup, and {listed(unchecked)} may have been run or undone since. "
            "Ask the agent to check again, or check it yourself and record what you find."
        )


def unchecked_since_restore(step: StepEvidence) -> bool:
    restored_at = step.row.restored_at
    return restored_at is not None and not any(
        check.at > restored_at and check.authoritative and check.result != CheckResult.INCONCLUSIVE
        for check in step.checks
    )
