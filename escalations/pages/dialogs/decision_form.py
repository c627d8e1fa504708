"""The form of the decision dialog, whose fields depend on which steps can be edited or dropped."""

from dataclasses import dataclass
from typing import Any

from django import forms
from django.http import QueryDict

from escalations.domain.situation import Situation
from escalations.models import Remediation
from escalations.pages.dialogs.json_widget import LONGEST_TYPED, JsonField, as_text, control_name
from escalations.pages.forms import PageForm, TextField
from loose_ends_client import rules
from loose_ends_client.exact_json import canonical
from loose_ends_client.rules.edits import editable_fields


@dataclass(frozen=True)
class EditableStep:
    """One step's input fields by input name and, for a paused action, the checkbox that drops it."""

    step: rules.Step
    fields: dict[str, forms.BoundField]
    drop: forms.BoundField | None
    locked_by_key: bool

    @property
    def dropped(self) -> bool:
        return self.drop is not None and bool(self.drop.data)


def as_typed(decision: Remediation) -> QueryDict:
    """Return the form data that would give the same edits and reason as an earlier decision."""
    typed = QueryDict(mutable=True)
    typed["reason"] = decision.reason
    for step_id, edit in decision.edits.items():
        if edit is False:
            typed[control_name("drop", step_id)] = "on"
        elif isinstance(edit, dict):
            typed.update({control_name("edit", step_id, name): as_text(edit[name]) for name in edit})
    return typed


class DecisionForm(PageForm):
    revision = TextField()
    reason = TextField()
    shown = TextField()  # The digest of the edits that the user has seen in the preview.
    proposes = TextField()  # Set if the button said that a second person must approve.

    def __init__(self, data: QueryDict, situation: Situation, kind: rules.Kind) -> None:
        super().__init__(data)
        self.steps: list[EditableStep] = []
        case = self.case = situation.case
        for each in situation.assessments.values() if kind.goes_on else ():
            is_failed = each.step.id == case.failed_step
            is_skipped = is_failed and kind == rules.Kind.SKIP
            if case.is_live(each.step) and not each.state.applied and not is_skipped:
                is_retried = is_failed and kind == rules.Kind.RETRY
                self._add_step(each, may_drop=each.step.id in case.paused_actions and not is_retried)

    def edits(self) -> dict[str, Any]:
        """Return the changed inputs by step id, and False for a dropped step. Raise Invalid for bad input."""
        edits: dict[str, Any] = {}
        for each in self.steps:
            if each.dropped:
                edits[each.step.id] = False
            elif changed := {
                name: value
                for name, field in each.fields.items()
                if (value := self.value(field.name)) is not None
                and canonical(value) != canonical(each.step.input[name])
            }:
                edits[each.step.id] = changed
        return edits

    def stranded_edits(self) -> list[tuple[rules.Step, str, str]]:
        """Return (step, field, text) for what was typed into fields that can no longer be edited."""
        return [
            (step, name, text)
            for step in self.case.steps
            for name in editable_fields(step)
            if (control := control_name("edit", step.id, name)) not in self.fields
            and (text := self.data.get(control)) is not None
            and as_text(text) != as_text(step.input[name])
        ]

    def _add_step(self, assessment: rules.Assessment, *, may_drop: bool) -> None:
        step = assessment.step
        inputs = {
            name: JsonField(value, label=name, initial=text)
            for name in editable_fields(step)
            if (value := step.input[name]) is not None and len(text := as_text(value)) <= LONGEST_TYPED
        }
        if not (inputs or may_drop):
            return
        locked = bool(inputs) and assessment.verdict.reason == rules.VerdictReason.KEY_PROTECTS
        fields = {} if locked else {name: self._add(inputs[name], "edit", step.id, name) for name in inputs}
        drop = self._add(forms.BooleanField(required=False), "drop", step.id) if may_drop else None
        self.steps.append(EditableStep(step, fields, drop, locked))

    def _add(self, field: forms.Field, *about: str) -> forms.BoundField:
        name = control_name(*about)
        self.fields[name] = field
        return self[name]
