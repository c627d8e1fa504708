"""Decide whether an agent may run one step now, from the plan that a person's decision would have."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from loose_ends_client.rules.cautions import cautions
from loose_ends_client.rules.closing import wrong_writes
from loose_ends_client.rules.phrases import NOT_DONE, named
from loose_ends_client.rules.plans import Plan, plan
from loose_ends_client.rules.records import Case, Conditions
from loose_ends_client.rules.verdicts import Assessments
from loose_ends_client.rules.vocabulary import Kind


def plan_step(
    case: Case, conditions: Conditions, assessments: Assessments, after: Sequence[str] = ()
) -> Plan:
    """Plan to run only `case.failed_step`. `after` has the ids of the steps that must be done first."""
    step = assessments[case.failed_step].step
    whole = plan(Kind.COMPENSATE if step.undoes else Kind.RETRY, case, conditions, assessments=assessments)
    run = tuple(planned for planned in whole.run if planned.step.id == step.id)
    obstacles = whole.obstacles or (() if step.undoes else tuple(_unfinished(case, assessments, after)))
    if not obstacles and not run:
        obstacles = (f"There is nothing for {named(step)} to undo.",)
    return Plan(whole.kind, obstacles) if obstacles else replace(whole, run=run, until=run[0].verdict.until)


def _unfinished(case: Case, assessments: Assessments, after: Sequence[str]) -> Iterator[str]:
    """Describe the earlier steps in doubt. A whole plan would first run again any that a key protects."""
    for step_id, each in assessments.items():
        if step_id == case.failed_step:
            return
        if case.is_live(each.step) and (each.state.in_doubt or (step_id in after and not each.state.done)):
            yield f"{named(each.step)} comes first, and {NOT_DONE[each.state]}."


def needs_a_person(step_plan: Plan, assessments: Assessments) -> list[str]:
    """Return what forbids the plan if nobody decided on it: a caution, a duplicate or an unapproved write."""
    warned = [f"{named(step)} {text}" for step, text in cautions(step_plan, assessments)]
    return [*warned, *wrong_writes(assessments)]
