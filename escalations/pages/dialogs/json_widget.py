"""A form control for a JSON value, which gives back a value of the same type."""

from dataclasses import dataclass
from typing import Any

from django.http import QueryDict

from loose_ends.core.refusals import Invalid
from loose_ends_client import exact_json
from loose_ends_client.rules.edits import json_type
from transactions.schemas.parsing import digest
from transactions.schemas.values import read_amount

LONGEST_TYPED = 20_000
_CONTROLS = {"a number": "number", "true or false": "flag", "text": "text"}


def control_name(*about: str) -> str:
    """Named for what it is about, not for its place, so that typed text can never land on another step."""
    return f"field-{digest(about)[:16]}"


def as_typed(value: Any) -> str:
    text = value if isinstance(value, str) else exact_json.dumps(value, indent=2, ensure_ascii=False)
    return _lines(text)


def _lines(text: str) -> str:
    # Browsers send every kind of line ending as CRLF.
    return text.replace("\r\n", "\n").replace("\r", "\n")


@dataclass(frozen=True)
class TypedValue:
    """`like` gives the type. `initial` is the control's text before anyone types."""

    name: str
    label: str
    like: Any
    initial: str
    form: QueryDict

    @property
    def control(self) -> str:
        return _CONTROLS.get(json_type(self.like), "json")

    @property
    def text(self) -> str:
        return _lines(self.form.get(self.name, self.initial))

    @property
    def rows(self) -> int:
        return min(8, self.text.count("\n") + 1 + len(self.text) // 70)

    @property
    def changed(self) -> bool:
        return self.text != self.initial

    def value(self) -> Any:
        try:
            value = self._parse()
        except ValueError as error:
            raise Invalid(self.name, f"{self.label}: {error}") from None
        if json_type(value) != json_type(self.like):
            raise Invalid(self.name, f"{self.label} must be {json_type(self.like)}.")
        return value

    def _parse(self) -> Any:
        if self.control == "text":
            return self.text
        if self.control == "number":
            return exact_json.loads(f"{read_amount(self.text):f}")
        return exact_json.loads(self.text)
