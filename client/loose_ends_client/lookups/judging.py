"""Turn the records that a lookup read into its finding."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from .. import exact_json
from ..rules import CheckResult
from ..rules.phrases import listed, sentence
from .definition import Lookup
from .fields import (
    Likeness,
    compare,
    in_other_units,
    is_amount,
    may_have,
    shown,
    text_of,
    value_at,
    values_at,
)
from .findings import Cause, Finding, Unread
from .pages import Record
from .records import DONE, Stage, State

_LONGEST_KEPT = 500
# Most records lack most keys of these.
_FREE_FORM = ("metadata", "meta_data", "meta")


@dataclass(frozen=True)
class Window:
    """A record made from `counts_from` on can be the step's, and one made before `doubt_from` cannot."""

    counts_from: datetime | None
    doubt_from: datetime | None


class Judge:
    """One lookup, filled with one step's values."""

    def __init__(
        self,
        lookup: Lookup,
        url: str,
        match: Mapping[str, Any],
        expect: Mapping[str, Any],
        before: Mapping[str, Any],
    ) -> None:
        self.lookup, self.type, self.url = lookup, lookup.record, url
        self.match, self.expect, self.before = match, expect, before

    def finding(
        self, records: Iterable[Record], window: Window, at: datetime, failure: Unread | None
    ) -> Finding:
        ours: list[Record] = []
        doubts: list[str] = []
        ignored: list[str] = []
        has_matched = False
        # Pages can overlap. The later copy of a record is the newer.
        for record in {self.type.reference(each): each for each in records}.values():
            likeness, field = min((self._likeness(record, field), field) for field in self.match)
            if likeness == Likeness.DIFFERENT:
                continue
            has_matched = has_matched or likeness == Likeness.SAME
            name, state, is_recent = self._name(record), self._state(record), self._is_recent(record, window)
            if is_recent is False or (state.stage == Stage.FAILED and not self.lookup.changes):
                if likeness == Likeness.SAME:
                    ignored.append(
                        f"{name} {state.words if is_recent else 'was made before this step began'}"
                    )
            elif likeness == Likeness.SIMILAR:
                doubts.append(f"{name} may be this step's, but {self._difference(record, field, self.match)}")
            elif is_recent is None:
                doubts.append(f"{name} matches, but its date does not show whether this step made it")
            else:
                ours.append(record)
        base = Finding(
            CheckResult.INCONCLUSIVE,
            "",
            at,
            matches=tuple(self.type.reference(each) for each in ours),
            has_matched=has_matched,
        )
        finding = self._of_records(base, ours) if ours else self._of_nothing(base, ignored)
        is_a_sign = bool(doubts) or (bool(ours) and finding.result != CheckResult.ABSENT)
        if failure:
            return replace(base, detail=str(failure), cause=failure.cause, voids_absence=is_a_sign)
        if doubts and finding.result != CheckResult.DIFFERS:
            detail = " ".join([*([finding.detail] if ours else []), _sentences(doubts)])
            return replace(base, detail=detail, cause=Cause.UNCLEAR, voids_absence=True)
        return replace(finding, voids_absence=is_a_sign and finding.result == CheckResult.INCONCLUSIVE)

    def _of_nothing(self, base: Finding, ignored: list[str]) -> Finding:
        wanted = listed([f"{field} {shown(value)}" for field, value in self.match.items()])
        if self.lookup.changes:
            detail = f"The {self.type.label} that this step changes was not found: none has {wanted}."
            return replace(base, detail=detail, cause=Cause.UNCLEAR)
        other = "other " if ignored else "new " if self.type.is_dated else ""
        detail = f"{_sentences(ignored)} No {other}{self.type.label} has {wanted}."
        return replace(base, result=CheckResult.ABSENT, detail=detail.strip())

    def _of_records(self, base: Finding, records: list[Record]) -> Finding:
        undone = [each for each in records if self._state(each).stage == Stage.UNDONE]
        standing = [each for each in records if each not in undone]
        if self.lookup.changes and len(records) > 1:
            detail = f"{len(records)} {self.type.label}s match, so it is unclear which this step changes."
            return replace(base, detail=detail, cause=Cause.UNCLEAR)
        if len(standing) > 1:
            ids = listed([self.type.reference(each) for each in standing])
            detail = f"{len(standing)} {self.type.label}s match where one was meant: {ids}."
            return replace(base, result=CheckResult.DIFFERS, detail=detail, duplicate=True)
        record = (standing or undone)[0]
        result, cause, words = self._of_one(record)
        others = [f"{self._name(each)} {self._state(each).words}" for each in undone if each is not record]
        status = value_at(record, self.type.status_field) if self.type.status_field else None
        return replace(
            base,
            result=result,
            cause=cause,
            detail=_sentences([f"{self._name(record)} {words}", *others]),
            reference=self.type.reference(record),
            link=self.type.link(self.url, record),
            status=None if status is None else text_of(_kept(status)),
            fields={field: _kept(value_at(record, field)) for field in (*self.match, *self.expect)},
        )

    def _of_one(self, record: Record) -> tuple[CheckResult, Cause | None, str]:
        state, unmet = self._state(record), self._unmet(record, self.expect)
        is_clear = state.stage not in (Stage.PENDING, Stage.UNKNOWN) or self.before.keys() & state.shown_by
        if self.before and unmet and is_clear and not self._unmet(record, self.before):
            return CheckResult.ABSENT, None, "is as it was before this step"
        match state.stage:
            case Stage.PENDING:
                return CheckResult.INCONCLUSIVE, Cause.PENDING, state.words
            case Stage.UNKNOWN:
                return CheckResult.INCONCLUSIVE, Cause.UNCLEAR, state.words
            case Stage.UNDONE if not self.lookup.changes:
                return CheckResult.UNDONE, None, state.words
        if missing := [field for field in unmet if self._lacks([record], field)]:
            return CheckResult.INCONCLUSIVE, Cause.UNCLEAR, f"has no field called {listed(missing)}"
        problems = [self._difference(record, field, self.expect) for field in unmet]
        if state.stage != Stage.DONE:
            return CheckResult.DIFFERS, None, ", and ".join([state.words, *problems])
        if problems:
            return CheckResult.DIFFERS, None, f"was found, but {', and '.join(problems)}"
        return CheckResult.PRESENT, None, "is as expected" if self.expect else "was found"

    def unknown_field(self, records: list[Record]) -> Unread | None:
        """Return a failure if `match` names a field that none of the records has, as a misspelt one would."""
        for field in self.match:
            if records and self._lacks(records, field):
                return Unread(
                    Cause.UNCLEAR, f"No {self.type.label} has a field called {field}. Check the lookup."
                )
        return None

    def _lacks(self, records: list[Record], field: str) -> bool:
        is_usual = field in self.type.fields or field.partition(".")[0] in _FREE_FORM
        return not is_usual and not any(may_have(each, field) for each in records)

    def _likeness(self, record: Record, field: str) -> Likeness:
        likeness = compare(field, self.match[field], values_at(record, field))
        if not likeness and self.type.resembles(
            record, field, self.match[field], {**self.match, **self.expect}
        ):
            return Likeness.SIMILAR
        return likeness

    def _is_recent(self, record: Record, window: Window) -> bool | None:
        """Return whether the record is new enough to be the step's, or None if that is unclear."""
        if self.lookup.changes or not self.type.is_dated:
            return True
        created, error = self.type.created(record), self.type.date_error
        if created is None or window.counts_from is None or window.doubt_from is None:
            return None
        if created >= window.counts_from:
            return True
        return False if error is not None and created < window.doubt_from - error else None

    def _state(self, record: Record) -> State:
        state = self.type.state(record)
        meant = {field: self.expect[field] for field in state.shown_by if field in self.expect}
        return DONE if meant and not self._unmet(record, meant) else state

    def _unmet(self, record: Record, wanted: Mapping[str, Any]) -> list[str]:
        return [
            name
            for name, value in wanted.items()
            if compare(name, value, values_at(record, name)) != Likeness.SAME
        ]

    def _difference(self, record: Record, field: str, wanted: Mapping[str, Any]) -> str:
        found = value_at(record, field)
        units = (
            " (perhaps in other units)" if is_amount(field) and in_other_units(found, wanted[field]) else ""
        )
        return f"its {field} is {shown(found)}, not {shown(wanted[field])}{units}"

    def _name(self, record: Record) -> str:
        return f"{self.type.label} {self.type.reference(record)}"


def _sentences(clauses: list[str]) -> str:
    more = [f"there are {len(clauses) - 3} more like these"] if len(clauses) > 3 else []
    return " ".join(f"{sentence(clause)}." for clause in [*clauses[:3], *more])


def _kept(value: Any) -> Any:
    text = text_of(value)
    return exact_json.storable(value if len(text) <= _LONGEST_KEPT else f"{text[:_LONGEST_KEPT]}…")
