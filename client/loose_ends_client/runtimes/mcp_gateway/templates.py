"""The policy's placeholders. They are those of lookups, with `{result.FIELD}` for the call's own result."""

import re
from collections.abc import Mapping
from typing import Any

from ...lookups import placeholders
from ...lookups.findings import InvalidLookup, Unread

_NAME = re.compile(r"(input|result)(\.[^.]+)*|references\..+|reference")


class Unfilled(ValueError):
    """A placeholder has no usable value."""


def names_in(template: Any) -> list[str]:
    """Return the placeholders' names, at any depth. Raises ValueError if one is wrong."""
    if isinstance(template, Mapping | list):
        parts = template.values() if isinstance(template, Mapping) else template
        return [name for each in parts for name in names_in(each)]
    if not isinstance(template, str):
        if not isinstance(template, int | float):
            raise ValueError(f"JSON has no dates or times. Put {template} in quotes.")
        return []
    names = [name.strip() for name in re.findall(r"\{\{|\}\}|\{([^{}]+)\}", template) if name]
    if wrong := [name for name in names if not _NAME.fullmatch(name)]:
        raise ValueError(
            f"{{{wrong[0]}}} is not a placeholder. Use {{input.ARGUMENT}}, {{result.FIELD}}, "
            "{references.NAME} or {reference}."
        )
    try:
        placeholders.names_in(re.sub(r"\{\s*result\b", "{input", template))
    except InvalidLookup as error:
        raise ValueError(error.problem) from None
    return names


def fill(template: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(template, Mapping):
        return {name: fill(each, values) for name, each in template.items()}
    if isinstance(template, list):
        return [fill(each, values) for each in template]
    try:
        return placeholders.fill(template, values)
    except Unread:
        raise Unfilled(f"The policy's “{template}” has no usable value for this call.") from None
