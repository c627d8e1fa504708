"""The form in which a reviewer says how a provider's export reads."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC
from functools import cached_property

from django.utils import timezone

from escalations.pages.declaring import Visit
from escalations.pages.dialogs import typed_time
from escalations.pages.typed_values import control_name
from escalations.situation import Situation
from escalations.storms.provider_export.matching import Reading, RowType, Status, word
from escalations.storms.provider_export.references import comparable, references_of
from escalations.storms.provider_export.table import Row, Table
from reviewers.refusals import Invalid

_MOST_VALUES = 40
_MOST_REFERENCES = 30
# Only to fill the form in at first. What a value means is never assumed.
_USUAL_NAMES = {
    "status": re.compile(r"status|state|result"),
    "amount": re.compile(r"^(gross|amount|total)\b|\bamount$"),
    "currency": re.compile(r"currency"),
    "type": re.compile(r"^(transaction |record )?(type|kind)$"),
}


@dataclass(frozen=True)
class Value:
    """One of a column's values, in the rows that match an escalation."""

    name: str
    text: str
    count: int
    meaning: str


@dataclass(frozen=True)
class ExportForm:
    request: Visit
    table: Table
    situations: Sequence[Situation]

    @cached_property
    def ours(self) -> dict[str, set[str]]:
        """The references that could be matched, by name."""
        found: dict[str, set[str]] = {}
        for situation in self.situations:
            for name, value in references_of(situation).items():
                found.setdefault(name, set()).add(comparable(value))
        return dict(sorted(found.items(), key=lambda each: -len(each[1]))[:_MOST_REFERENCES])

    @cached_property
    def match_by(self) -> str:
        chosen = self.request.POST.get("match_by", "")
        return chosen if chosen in self.ours else self._best_pair[0]

    @cached_property
    def columns(self) -> dict[str, int | None]:
        count = len(self.table.columns)
        if "reference" in self.request.POST:
            places = {str(index): index for index in range(count)}
            return {
                name: places.get(self.request.POST.get(name, "")) for name in ("reference", *_USUAL_NAMES)
            }
        names = [word(name.replace("_", " ")) for name in self.table.columns]
        return {"reference": self._best_pair[1]} | {
            purpose: next((index for index in range(count) if usual.search(names[index])), None)
            for purpose, usual in _USUAL_NAMES.items()
        }

    @cached_property
    def matched_rows(self) -> list[Row]:
        column, ours = self.columns["reference"], self.ours.get(self.match_by, set())
        return [] if column is None else [row for row in self.table.rows if comparable(row[column]) in ours]

    @cached_property
    def statuses(self) -> list[Value]:
        return self._values("status")

    @cached_property
    def types(self) -> list[Value]:
        return self._values("type")

    def reading(self) -> Reading:
        columns, typed = self.columns, self.request.POST
        if columns["reference"] is None:
            raise Invalid("reference", "Choose the column that holds the reference.")
        if columns["status"] is None:
            raise Invalid("status", "Choose the column that holds the status.")
        chosen = [column for column in columns.values() if column is not None]
        if len(set(chosen)) < len(chosen):
            raise Invalid("status", "Choose a different column for each purpose.")
        for values, meanings, path in ((self.statuses, Status, "statuses"), (self.types, RowType, "types")):
            if unsaid := next((each for each in values if each.meaning not in list(meanings)), None):
                raise Invalid(path, f"Say what “{unsaid.text[:60]}” means.")
        if columns["amount"] is not None and typed.get("unit") not in ("whole", "minor"):
            raise Invalid("unit", "Say whether the amounts are in whole units or in cents.")
        if not typed.get("exported_at"):
            raise Invalid("exported_at", "Say when the provider made the export. That time dates the checks.")
        # When the clocks go back an hour comes twice. Each time is read so that the export covers less.
        local = timezone.localtime(typed_time(self.request, "exported_at"))
        exported_at = min(local.replace(fold=fold).astimezone(UTC) for fold in (0, 1))
        if exported_at > timezone.now():
            raise Invalid("exported_at", "That time is in the future. Say when the provider made the export.")
        if "complete" in typed and not typed.get("complete_from"):
            raise Invalid("complete_from", "Say when the export's period starts.")
        return Reading(
            match_by=self.match_by,
            reference=columns["reference"],
            status=columns["status"],
            statuses={each.text: Status(each.meaning) for each in self.statuses},
            exported_at=exported_at,
            complete_from=typed_time(self.request, "complete_from") if "complete" in typed else None,
            amount=columns["amount"],
            currency=columns["currency"],
            in_minor_units=typed.get("unit") == "minor",
            decimal_mark={"point": ".", "comma": ","}.get(typed.get("decimal_mark", ""), ""),
            type=columns["type"],
            types={each.text: RowType(each.meaning) for each in self.types},
        )

    @cached_property
    def _best_pair(self) -> tuple[str, int | None]:
        """Our reference and their column that have the most values in common."""
        shared: Counter[tuple[str, int]] = Counter()
        cells = {(index, comparable(cell)) for row in self.table.rows for index, cell in enumerate(row.cells)}
        for name, ours in self.ours.items():
            shared.update(sorted((name, index) for index, cell in cells if cell in ours))
        return shared.most_common(1)[0][0] if shared else (next(iter(self.ours), ""), None)

    def _values(self, purpose: str) -> list[Value]:
        """The commonest. Any other counts as not final."""
        if (column := self.columns[purpose]) is None:
            return []
        counts = Counter(word(row[column]) for row in self.matched_rows).most_common(_MOST_VALUES)
        names = {text: control_name(purpose, text) for text, _ in counts}
        return [
            Value(names[text], text, count, self.request.POST.get(names[text], "")) for text, count in counts
        ]
