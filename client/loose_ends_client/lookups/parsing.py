"""Read the parts of a definition, and name the place and cause of a mistake."""

from collections.abc import Collection, Mapping
from decimal import Decimal
from difflib import get_close_matches
from typing import Any

from .findings import InvalidLookup
from .placeholders import names_in

_MOST_FIELDS = 20
_LONGEST_TEXT = 500


def an_object(value: Any, path: str, keys: Collection[str] | None = None) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise InvalidLookup(path, "This must be a JSON object, in braces.")
    for key in value:
        if keys is not None and key not in keys:
            raise InvalidLookup(
                f"{path}.{key}".lstrip("."), f"There is no such setting. {_advice(key, keys)}"
            )
    return value


def a_text(value: Any, path: str) -> str:
    if value is None:
        raise InvalidLookup(path, "This is required.")
    if not isinstance(value, str) or not 0 < len(value.strip()) <= _LONGEST_TEXT or not value.isprintable():
        raise InvalidLookup(path, f"This must be one line of text, of 1 to {_LONGEST_TEXT} characters.")
    return value.strip()


def a_choice(value: Any, path: str, choices: Collection[str]) -> str:
    choice = value.strip().lower().replace(" ", "_") if isinstance(value, str) else None
    if choice is None or choice not in choices:
        what = "This is required." if value is None else f"{str(value)[:60]!r} is not a choice."
        raise InvalidLookup(path, f"{what} {_advice(choice, choices)}")
    return choice


def a_field(value: Any, path: str) -> str:
    field = a_text(value, path)
    if "" in field.split(".") or not set(field).isdisjoint("[]{}*"):
        raise InvalidLookup(path, "Name a field with dots, as in metadata.order or items.0.sku.")
    return field


def templates(value: Any, path: str, *, of_fields: bool = True) -> dict[str, Any]:
    """Read an object whose values are constants or have placeholders."""
    given = an_object({} if value is None else value, path)
    if len(given) > _MOST_FIELDS:
        raise InvalidLookup(path, f"This has more than {_MOST_FIELDS} fields.")
    read = {}
    for key, template in given.items():
        place = f"{path}.{key}"
        if isinstance(template, Mapping):
            raise InvalidLookup(place, "Name a nested field with dots, as in metadata.order.")
        if not isinstance(template, str | int | float | Decimal):
            raise InvalidLookup(place, "This must be text, a number, true or false.")
        names_in(template := a_text(template, place) if isinstance(template, str) else template, place)
        read[a_field(key, place) if of_fields else a_text(key, place)] = template
    return read


def _advice(given: object, choices: Collection[str]) -> str:
    close = get_close_matches(str(given)[:60], list(choices), 1)
    return f"Did you mean {close[0]}?" if close else f"Use one of: {', '.join(choices)}."
