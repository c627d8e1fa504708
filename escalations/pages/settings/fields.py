"""Form fields for durations and lists, as people type them."""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from django import forms

from escalations.domain import labels
from loose_ends.core.refusals import Invalid

_UNITS = {"d": 86400, "h": 3600, "min": 60, "s": 1}
_PART = r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?(d(?:ays?)?|h(?:(?:ou)?rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)"


class DurationField(forms.CharField):
    """A number of seconds, typed as `15 min` or `1 h 30 min`."""

    def __init__(self, *, most_days: int = 90, **options: Any) -> None:
        super().__init__(**options)
        self.most_days = most_days

    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, int):
            return value
        parts = []
        for unit, size in _UNITS.items():
            whole, value = divmod(value, size)
            parts += [f"{whole} {unit}"] if whole else []
        return " ".join(parts)

    def clean(self, value: Any) -> int:
        text = " ".join(super().clean(value).lower().split())
        if not re.fullmatch(f"(?:{_PART},? ?){{1,4}}", text):
            raise forms.ValidationError("Give a time with its unit, such as 15 min, 4 h or 2 d.")
        sizes = {unit[0]: size for unit, size in _UNITS.items()}
        seconds = round(sum(Decimal(number) * sizes[unit[0]] for number, unit in re.findall(_PART, text)))
        if not 1 <= seconds <= self.most_days * 86400:
            raise forms.ValidationError(f"Give between 1 second and {self.most_days} days.")
        return seconds


class ListField(forms.CharField):
    """A list whose items are separated by newlines, commas or semicolons."""

    widget = forms.Textarea(attrs={"rows": 2, "spellcheck": "false"})
    separators = "[\n,;]"

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> Any:
        return [item.strip() for item in re.split(self.separators, super().clean(value)) if item.strip()]


class LinesField(ListField):
    """A list with one item on each line, for names that may contain commas."""

    separators = "\n"


def labelled(values: Iterable[str], table: str) -> dict[str, str]:
    """Return choices for enumerated values, with the labels in this table of `labels.TABLES`."""
    return {str(value): labels.label(value, table).text for value in values}


def checkboxes(choices: dict[str, str], label: str, **options: Any) -> forms.MultipleChoiceField:
    return forms.MultipleChoiceField(
        label=label, choices=choices, widget=forms.CheckboxSelectMultiple, required=False, **options
    )


def add_refusal(form: forms.Form, refusal: Invalid) -> None:
    """Add a refusal to the form, as an error on the field that its path names."""
    field = next((name for name in re.findall(r"\w+", refusal.path) if name in form.fields), None)
    form.add_error(field, refusal.problem)
