"""Placeholders such as `{references.order}`, and the values that may fill them."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from ..redaction import has_redaction
from ..shortened import is_shortened, is_whole
from .fields import text_of
from .findings import Cause, InvalidLookup, Unread

_PART = re.compile(r"\{\{|\}\}|\{([^{}]*)\}|[{}]")
_NAME = re.compile(r"(references|results)\..+|input(\..+)?|reference|transaction\.id")
_CHOICES = "{references.NAME}, {input.FIELD}, {results.STEP.FIELD}, {reference} or {transaction.id}"
_ERASED = re.compile(r"\[erased(: another value)?\]")
# What shortening leaves at the end of a text, and in place of a list's last items.
_CUT = re.compile(r"…$|^and [\d,]+ more$")
# What a program writes when it turns a missing value into text.
_NOTHING = ("", "None", "null", "undefined", "[object Object]")
_LONGEST_VALUE = 10_000


def names_in(template: Any, path: str = "") -> list[str]:
    """Return the names of a template's placeholders. Raise InvalidLookup at `path` if one is wrong."""
    names = []
    for part in _PART.finditer(template) if isinstance(template, str) else ():
        if part[0] in ("{", "}"):
            raise InvalidLookup(
                path, f"A {part[0]} has no partner. For the character itself, write it twice."
            )
        if part[1] is not None:
            if not _NAME.fullmatch(name := part[1].strip()) or "" in name.split("."):
                raise InvalidLookup(path, f"{part[0]} is not a placeholder. Use {_CHOICES}.")
            names.append(name)
    if isinstance(template, str) and re.search(r"\{\{ *(references|input|results)\.[^{}]*\}\}", template):
        raise InvalidLookup(path, "A placeholder has one brace on each side, as in {references.order}.")
    if names and re.fullmatch(r"\$\{[^{}]*\}", template):
        raise InvalidLookup(path, "A placeholder has no $ before it, as in {references.order}.")
    return names


def fill(template: Any, values: Mapping[str, Any], escape: Callable[[str, str], str] | None = None) -> Any:
    """Fill a template. A placeholder that stands alone keeps its value's type, unless it is escaped."""
    if not isinstance(template, str):
        return template
    if not escape and (whole := _PART.fullmatch(template)) and whole[1]:
        return _value(whole[1].strip(), values)

    def replace(part: re.Match[str]) -> str:
        if part[1] is None:
            return part[0][0]
        text = text_of(single(name := part[1].strip(), _value(name, values)))
        return escape(name, text) if escape else text

    return _PART.sub(replace, template)


def single(name: str, value: Any) -> Any:
    if isinstance(value, Mapping | list | tuple):
        raise unusable(name, "is a list or an object, where one value is needed")
    return value


def unusable(name: str, why: str) -> Unread:
    return Unread(Cause.VALUE, f"The lookup needs {name}, which {why}.")


def _value(name: str, values: Mapping[str, Any]) -> Any:
    value: Any = values
    path, was_shortened = name, False
    while path and isinstance(value, Mapping | list):
        was_shortened = was_shortened or is_shortened(value)
        key, _, rest = path.partition(".")
        if isinstance(value, list):
            value = value[int(key)] if key.isdecimal() and int(key) < len(value) else None
        elif path in value:
            value, rest = value[path], ""
        else:
            value = value.get(key)
        path = rest
    text = text_of(value)
    if has_redaction(value):
        raise unusable(name, "was redacted")
    if _ERASED.search(text):
        raise unusable(name, "was erased")
    is_cut = was_shortened and (value is None or isinstance(value, Mapping | list) or _CUT.search(text))
    if is_cut or not is_whole(value):
        raise unusable(name, "was shortened")
    if path or text.strip() in _NOTHING:
        raise unusable(name, "the agent did not give")
    if len(text) > _LONGEST_VALUE or re.search("[\x00\ud800-\udfff]", text):
        raise unusable(name, "is too long or is not valid text")
    return value
