"""A lookup's definition."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from . import json_api
from .fields import is_amount
from .findings import InvalidLookup
from .kinds import KINDS, parse_kind
from .parsing import a_choice, a_text, an_object, templates
from .placeholders import names_in
from .records import RecordType

_SETTINGS = ("step", "record", "match", "expect", "changes", "before")


@dataclass(frozen=True)
class Lookup:
    """`match` picks the step's record, and `expect` says what it should hold.

    With `changes`, the step changes a record that already exists, and `before` is what that held until then.
    """

    kind: str
    step: str
    record: RecordType
    match: Mapping[str, Any]
    expect: Mapping[str, Any]
    changes: bool
    before: Mapping[str, Any]


def parse_lookup(kind: str, definition: Any) -> Lookup:
    """Read a definition from JSON, or raise InvalidLookup."""
    kind = parse_kind(kind)
    given = an_object(definition, "", _SETTINGS + (json_api.SETTINGS if kind == "http" else ()))
    step = a_text(given.get("step"), "step")
    if not isinstance(changes := given.get("changes", False), bool):
        raise InvalidLookup("changes", "This must be true or false.")
    if kind == "http":
        record: RecordType = json_api.JsonRecord(given, changes=changes)
    else:
        records = {each.name: each for each in KINDS[kind].records}
        record = records[a_choice(given.get("record"), "record", records)]
    match, expect, before = (templates(given.get(name), name) for name in ("match", "expect", "before"))
    if not any(names_in(template) and not is_amount(field) for field, template in match.items()):
        raise InvalidLookup(
            "match",
            'Name a field that tells this step\'s record from others, as in "description": '
            '"Order {references.order}". A constant or an amount is not enough.',
        )
    for field in match:
        if field.partition(".")[0] in record.changing or field in record.changing:
            raise InvalidLookup(
                f"match.{field}", "This would hide a pending or undone record. Move it to expect."
            )
        if field in before:
            raise InvalidLookup(f"before.{field}", "A field that the step changes cannot also be in match.")
    record.validate(match)
    if changes and not expect:
        raise InvalidLookup("expect", "The record exists either way, so say what the step changes in it.")
    if before and not changes:
        raise InvalidLookup("before", 'This is only for a lookup with "changes": true.')
    if before and before.keys() != expect.keys():
        raise InvalidLookup("before", "Give the same fields as in expect, with the values that they had.")
    return Lookup(kind, step, record, match, expect, changes, before)
