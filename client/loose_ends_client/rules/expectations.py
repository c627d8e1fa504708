"""What each expectation calls for once edits are allowed for, beside what was observed."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, NamedTuple

from loose_ends_client.exact_json import canonical
from loose_ends_client.redaction import REDACTED
from loose_ends_client.rules.ordering import Writes
from loose_ends_client.rules.records import Case, Expectation, Observation, Step
from loose_ends_client.shortened import digest, is_whole

_DIGIT = re.compile(r"\d")


@dataclass(frozen=True, slots=True)
class Reading:
    """An expectation beside its newest observation. `fresh` means made after the write that it is about.

    `expectation.expected` has followed any edit. `outdated` means that it could not, and so proves nothing.
    One that `applies` must be met before the escalation closes. `shortened` means that a value was too
    large to send whole, so it neither matches nor is known to differ.
    """

    expectation: Expectation
    observation: Observation | None
    fresh: bool
    matches: bool
    applies: bool
    outdated: bool = False
    shortened: bool = False

    @property
    def met(self) -> bool:
        return self.fresh and self.matches


class _Change(NamedTuple):
    """One value of an input that a reviewer edited, under the name of its field."""

    name: str | None
    old: Any
    new: Any


def read_expectations(case: Case) -> list[Reading]:
    steps = {step.id: step for step in case.steps}
    writes = {step.id: Writes(step.writes) for step in case.steps}
    all_writes = Writes(attempt for step in case.steps for attempt in step.writes)
    changes = {step.id: _changes_of(step) for step in case.steps if case.is_live(step)}
    all_changes = [change for each in changes.values() for change in each]
    readings = []
    for declared in case.expectations:
        step = steps.get(declared.step or "")
        edits = changes.get(step.id, []) if step else all_changes
        expected, is_current = _after_edits(declared.expected, edits)
        # An edited amount is likely to change any other amount. A status or a flag should hold regardless.
        is_moot = not is_current and _has_amount(expected) and any(_has_amount(e.new) for e in edits)
        is_moot = is_moot and is_whole(expected)

        last = writes[step.id] if step else all_writes
        fresh = [
            seen for seen in declared.observations if last.precede(seen.at, seen.arrival, seen.stated_at)
        ]
        newest = max(fresh or declared.observations, key=lambda seen: (seen.at, seen.arrival), default=None)
        readings.append(
            Reading(
                replace(declared, expected=expected) if edits else declared,
                newest,
                fresh=bool(fresh),
                matches=newest is not None and values_match(expected, newest.value),
                applies=(not step or case.is_live(step)) and not is_moot,
                outdated=not is_current,
                shortened=newest is not None and _may_match_if_whole(expected, newest.value, edits),
            )
        )
    return readings


def values_match(expected: Any, observed: Any) -> bool:
    # Two different secrets look alike once they are removed.
    text = canonical(expected)
    return REDACTED not in text and text == canonical(observed) and is_whole(expected)


def _may_match_if_whole(expected: Any, observed: Any, edits: Sequence[_Change]) -> bool:
    return not is_whole([expected, observed]) and (bool(edits) or digest(expected) == digest(observed))


def _changes_of(step: Step) -> list[_Change]:
    return [] if step.unedited_input is None else list(_changes(None, step.unedited_input, step.input))


def _changes(name: str | None, old: Any, new: Any) -> Iterator[_Change]:
    if canonical(old) == canonical(new):
        return
    yield _Change(name, old, new)
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for field in old.keys() & new.keys():
            yield from _changes(field, old[field], new[field])
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for old_item, new_item in zip(old, new, strict=True):
            yield from _changes(name, old_item, new_item)


def _after_edits(expected: Any, edits: Sequence[_Change]) -> tuple[Any, bool]:
    """What is expected now, and whether it can still prove anything. That there is one record always can."""
    if not edits or (canonical(expected) == canonical(1) and all(edit.old != 1 for edit in edits)):
        return expected, True
    return _follow(expected, edits)


def _follow(value: Any, edits: Sequence[_Change], name: str | None = None) -> tuple[Any, bool]:
    """The value with each edited part replaced, and whether any part of it reflects an edit."""
    text = canonical(value)
    same_field = [edit for edit in edits if name and edit.name == name]
    # A bare 1 is as likely to count records as to be the quantity that was edited.
    candidates = same_field or ([] if _is_count_or_flag(value) else edits)
    new_values = {canonical(edit.new): edit.new for edit in candidates if canonical(edit.old) == text}
    if len(new_values) == 1:
        return next(iter(new_values.values())), True
    if not new_values and any(canonical(edit.new) == text for edit in candidates):
        return value, True
    if isinstance(value, Mapping):
        fields = {field: _follow(item, edits, field) for field, item in value.items()}
        return {field: each[0] for field, each in fields.items()}, any(each[1] for each in fields.values())
    if isinstance(value, list):
        items = [_follow(item, edits, name) for item in value]
        return [each[0] for each in items], any(each[1] for each in items)
    return value, False


def _is_count_or_flag(value: Any) -> bool:
    return value is None or (isinstance(value, int | float | Decimal) and value in (0, 1))


def _has_amount(value: Any) -> bool:
    if isinstance(value, Mapping | list):
        return any(map(_has_amount, value.values() if isinstance(value, Mapping) else value))
    return not _is_count_or_flag(value) and bool(_DIGIT.search(str(value)))
