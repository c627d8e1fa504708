"""Compare each expectation with what was observed, allowing for reviewers' edits."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from loose_ends_client.exact_json import canonical
from loose_ends_client.redaction import REDACTED
from loose_ends_client.rules.ordering import Writes
from loose_ends_client.rules.records import Case, Expectation, Observation, Step
from loose_ends_client.shortened import digest, is_whole

_DIGIT = re.compile(r"\d")
_ONE = canonical(1)


@dataclass(frozen=True, slots=True)
class Reading:
    """An expectation compared with its newest observation.

    expectation: the expectation, with `expected` updated for any edit.
    fresh: the observation was made after the write that it is about.
    applies: the expectation must be met before the escalation closes.
    outdated: `expected` could not be updated for an edit, so it proves nothing.
    shortened: a value was too large to send whole, so it neither matches nor is known to differ.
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


class _Edits:
    """The values that reviewers changed in some steps' inputs, indexed for fast lookup."""

    def __init__(self, steps: Iterable[Step]) -> None:
        # Maps a field's name (None for any field), then an old value as JSON, to the new values.
        self._becomes: dict[str | None, dict[str, dict[str, Any]]] = defaultdict(lambda: defaultdict(dict))
        self._written: dict[str | None, set[str]] = defaultdict(set)
        self.change_an_amount = False
        for step in steps:
            if step.unedited_input is not None:
                self._compare(None, step.unedited_input, step.input)

    def __bool__(self) -> bool:
        return bool(self._written)

    def apply_to(self, expected: Any) -> tuple[Any, bool]:
        """Return (expected value after edits, whether it is still valid). A count of 1 always is."""
        if not self or (canonical(expected) == _ONE and _ONE not in self._becomes[None]):
            return expected, True
        return self._follow(expected, None)

    def _compare(self, name: str | None, old: Any, new: Any) -> None:
        old_text, new_text = canonical(old), canonical(new)
        if old_text == new_text:
            return
        for field in {name, None}:
            self._becomes[field][old_text][new_text] = new
            self._written[field].add(new_text)
        if isinstance(old, Mapping) and isinstance(new, Mapping):
            for field in old.keys() & new.keys():
                self._compare(field, old[field], new[field])
        elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            for old_item, new_item in zip(old, new, strict=True):
                self._compare(name, old_item, new_item)
        else:
            self.change_an_amount |= _has_amount(old) or _has_amount(new)

    def _follow(self, value: Any, name: str | None) -> tuple[Any, bool]:
        """Return (the value with its edited parts replaced, whether any part reflects an edit)."""
        field, text = name if name in self._written else None, canonical(value)
        # A bare 1 is as likely to be a record count as the quantity that was edited.
        if field or not _is_count_or_flag(value):
            new_values = self._becomes[field].get(text, {})
            if len(new_values) == 1:
                return next(iter(new_values.values())), True
            if not new_values and text in self._written[field]:
                return value, True
        if isinstance(value, Mapping):
            fields = {key: self._follow(item, key) for key, item in value.items()}
            return {key: each[0] for key, each in fields.items()}, any(each[1] for each in fields.values())
        if isinstance(value, list):
            items = [self._follow(item, name) for item in value]
            return [each[0] for each in items], any(each[1] for each in items)
        return value, False


def read_expectations(case: Case) -> list[Reading]:
    steps = {step.id: step for step in case.steps}
    writes = {step.id: Writes(step.writes) for step in case.steps}
    all_writes = Writes(attempt for step in case.steps for attempt in step.writes)
    all_edits = _Edits(filter(case.is_live, case.steps))
    own_edits = {step.id: _Edits(filter(case.is_live, [step])) for step in case.steps}
    readings = []
    for declared in case.expectations:
        step = steps.get(declared.step or "")
        edits = own_edits[step.id] if step else all_edits
        expected, is_current = edits.apply_to(declared.expected)
        # Editing an amount probably changes other amounts too, but a status or a flag should still hold.
        is_obsolete = not is_current and edits.change_an_amount and _has_amount(expected)
        is_obsolete = is_obsolete and is_whole(expected)

        last = writes[step.id] if step else all_writes
        fresh = [
            seen for seen in declared.observations if last.precede(seen.at, seen.arrival, seen.stated_at)
        ]
        newest = max(fresh or declared.observations, key=lambda seen: (seen.at, seen.arrival), default=None)
        readings.append(
            Reading(
                declared if expected is declared.expected else replace(declared, expected=expected),
                newest,
                fresh=bool(fresh),
                matches=newest is not None and values_match(expected, newest.value),
                applies=(not step or case.is_live(step)) and not is_obsolete,
                outdated=not is_current,
                shortened=newest is not None and _may_match_if_whole(expected, newest.value, edits),
            )
        )
    return readings


def values_match(expected: Any, observed: Any) -> bool:
    # Two different secrets look the same once they are redacted.
    text = canonical(expected)
    return REDACTED not in text and text == canonical(observed) and is_whole(expected)


def _may_match_if_whole(expected: Any, observed: Any, edits: _Edits) -> bool:
    return not is_whole([expected, observed]) and (bool(edits) or digest(expected) == digest(observed))


def _is_count_or_flag(value: Any) -> bool:
    return value is None or (isinstance(value, int | float | Decimal) and value in (0, 1))


def _has_amount(value: Any) -> bool:
    if isinstance(value, Mapping | list):
        return any(map(_has_amount, value.values() if isinstance(value, Mapping) else value))
    return not _is_count_or_flag(value) and bool(_DIGIT.search(str(value)))
