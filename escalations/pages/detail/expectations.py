"""Expectations prepared for display, as they are now or as they would be after a plan's edits."""

from dataclasses import dataclass, replace

from escalations.domain.labels import READINGS, Label
from escalations.domain.report_columns import expectation_status
from escalations.domain.situation import Situation
from escalations.models.choices import NOT_STARTED
from loose_ends_client import rules
from loose_ends_client.exact_json import canonical
from transactions.models import Expectation

_MOST_IN_A_PREVIEW = 20


@dataclass(frozen=True)
class ShownExpectation:
    situation: Situation
    reading: rules.Reading

    @property
    def row(self) -> Expectation:
        return self.situation.evidence.expectations[self.reading.expectation.id].row

    @property
    def changed_by_edit(self) -> bool:
        return canonical(self.row.expected) != canonical(self.reading.expectation.expected)

    @property
    def label(self) -> Label:
        return READINGS[expectation_status(self.reading)]


def current_readings(situation: Situation) -> list[rules.Reading]:
    """Return the readings, with the edits of a decision that has not started yet applied."""
    remediation = situation.remediation
    if not (remediation and remediation.edits and remediation.state in NOT_STARTED):
        return situation.readings
    steps = tuple(
        rules.PlannedStep(each.step, each.verdict, remediation.edits.get(step_id) or {}).as_started
        for step_id, each in situation.assessments.items()
    )
    return rules.read_expectations(replace(situation.case, steps=steps))


def affected_by_edits(situation: Situation, plan: rules.Plan) -> list[ShownExpectation]:
    """Return the expectations that the plan's edits would change or make outdated."""
    edited = {each.step.id: each.as_started for each in plan.run if each.edits}
    if not edited:
        return []
    steps = tuple(
        replace(edited.get(step.id, step), set_aside=plan.set_aside.get(step.id, step.set_aside))
        for step in situation.case.steps
    )
    readings = rules.read_expectations(replace(situation.case, steps=steps))
    shown = (ShownExpectation(situation, reading) for reading in readings)
    return [each for each in shown if each.reading.outdated or each.changed_by_edit][:_MOST_IN_A_PREVIEW]
