"""A form field for editing a JSON value without changing its type."""

from typing import Any

from django import forms

from loose_ends_client import exact_json
from loose_ends_client.rules.edits import json_type
from transactions.schemas.parsing import digest
from transactions.schemas.values import read_amount

LONGEST_TYPED = 20_000
_CONTROLS = {"a number": "number", "true or false": "flag", "text": "text"}


def control_name(*about: str) -> str:
    """Name a field after its subject, not its position, so that input never lands on another step."""
    return f"field-{digest(about)[:16]}"


def as_text(value: Any) -> str:
    text = value if isinstance(value, str) else exact_json.dumps(value, indent=2, ensure_ascii=False)
    return _with_lf(text)


def _with_lf(text: str) -> str:
    # Browsers send every kind of line ending as CRLF.
    return text.replace("\r\n", "\n").replace("\r", "\n")


class BoundJsonField(forms.BoundField):
    """What dialogs/control.html needs to draw a JsonField."""

    @property
    def text(self) -> str:
        return _with_lf(self.initial if self.data is None else self.data)

    @property
    def rows(self) -> int:
        return min(8, self.text.count("\n") + 1 + len(self.text) // 70)


class JsonField(forms.Field):
    """Cleans to a value of the same JSON type as `like`, or to None if the text was left as `initial`.

    With `required=False`, blank text also cleans to None.
    """

    bound_field_class = BoundJsonField

    def __init__(self, like: Any, *, label: str, initial: str = "", required: bool = True) -> None:
        super().__init__(label=label, initial=initial, required=required)
        self.type = json_type(like)
        self.control = _CONTROLS.get(self.type, "json")

    def clean(self, value: str | None) -> Any:
        if value is None or _with_lf(value) == self.initial or not (self.required or value.strip()):
            return None
        try:
            parsed = self._parse(_with_lf(value))
        except ValueError as error:
            raise forms.ValidationError(f"{self.label}: {error}") from None
        if json_type(parsed) != self.type:
            raise forms.ValidationError(f"{self.label} must be {self.type}.")
        return parsed

    def _parse(self, text: str) -> Any:
        if self.control == "text":
            return text
        return exact_json.loads(f"{read_amount(text):f}" if self.control == "number" else text)
