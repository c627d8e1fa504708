"""The base form and the fields that pages use to read a POST.

These forms only parse. Business rules stay in the schemas and actions, which the API shares.
"""

from datetime import UTC, datetime
from typing import Any

from django import forms
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.dateparse import parse_datetime

from loose_ends.core.refusals import Invalid
from loose_ends_client.exact_json import storable


class PageForm(forms.Form):
    """A form that raises its errors as Invalid, so that a page shows them as it shows an action's."""

    def value(self, name: str) -> Any:
        """Return one field's cleaned value, or raise Invalid if that field has an error."""
        if name in self.errors:
            raise Invalid(name, str(self.errors[name][0]))
        return self.cleaned_data[name]

    def values(self) -> dict[str, Any]:
        """Return every cleaned value, or raise Invalid for the first field with an error."""
        return {name: self.value(name) for name in self.fields}


class TextField(forms.Field):
    """Stripped text with LF line endings, optional by default.

    Unlike CharField it accepts NUL, which the schemas escape after they have removed secrets.
    """

    def __init__(self, *, required: bool = False, **options: Any) -> None:
        super().__init__(required=required, **options)

    def to_python(self, value: Any) -> Any:
        return (value or "").replace("\r\n", "\n").strip()


class StorableTextField(TextField):
    """Text with the characters that PostgreSQL refuses escaped, for a value that no schema cleans."""

    def to_python(self, value: Any) -> str:
        return str(storable(value or "")).strip()


class IdField(TextField):
    """An id or a revision. Anything else becomes 0, which matches no row."""

    def to_python(self, value: Any) -> int:
        return int_or_zero(super().to_python(value))


class CheckboxesField(TextField):
    """The list of values posted under one name, which the caller checks."""

    widget = forms.CheckboxSelectMultiple

    def to_python(self, value: Any) -> list[str]:
        return list(value or ())


class RowField(forms.ModelChoiceField):  # type: ignore[type-arg]
    """A database row, chosen by its id. `noun` names it in the error message."""

    def __init__(self, noun: str, rows: QuerySet[Any], **options: Any) -> None:
        message = f"Choose the {noun} from the list."
        super().__init__(rows, error_messages={"required": message, "invalid_choice": message}, **options)

    def to_python(self, value: Any) -> Any:
        return super().to_python(value and int_or_zero(value.strip()))


class LocalTimeField(TextField):
    """A date and time, in the user's time zone unless it has an offset.

    When the clocks go back, one hour occurs twice, and DateTimeField refuses it. This field takes the
    next occurrence or, with `past`, the most recent one.
    """

    def __init__(self, *, past: bool = False, may_be_blank: bool = False, **options: Any) -> None:
        super().__init__(**options)
        self.past, self.may_be_blank = past, may_be_blank

    def to_python(self, value: Any) -> datetime | None:
        if self.may_be_blank and not super().to_python(value):
            return None
        try:
            moment = parse_datetime(super().to_python(value))
            if moment is None:
                raise ValueError
            zone = moment.tzinfo or timezone.get_current_timezone()
            first, second = sorted(moment.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
        except (ValueError, OverflowError):
            raise forms.ValidationError("Enter a valid date and time.") from None
        if self.past:
            return second if second <= timezone.now() else first
        return first if first > timezone.now() else second


class NoteForm(PageForm):
    text = TextField()


def local_time(moment: datetime) -> str:
    """Format a time for a datetime-local input, in the user's time zone."""
    return f"{timezone.localtime(moment):%Y-%m-%dT%H:%M:%S}"


def int_or_zero(text: str | None) -> int:
    """Parse a count or an id that fits a bigint. Return 0 for anything else."""
    return int(text) if text and text.isascii() and text.isdigit() and len(text) < 18 else 0
