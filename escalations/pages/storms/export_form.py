"""The form in which a reviewer says how a provider's export reads."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, cached_property
from zoneinfo import available_timezones

from django.utils import timezone

from escalations.domain.situation import Situation
from escalations.http.page_decorator import Visit
from escalations.pages.dialogs.base import typed_time
from escalations.pages.dialogs.json_widget import control_name
from escalations.storms.provider_export.column_mapping import ColumnMapping
from escalations.storms.provider_export.dates import DateFormat, DateRange, Dates
from escalations.storms.provider_export.layouts import (
    PURPOSES,
    Layout,
    column_named,
    likely_columns,
    recognise,
)
from escalations.storms.provider_export.matching import pays_out
from escalations.storms.provider_export.payments import rows_that_count
from escalations.storms.provider_export.references import comparable, references_of
from escalations.storms.provider_export.statuses import RowType, Status, word
from escalations.storms.provider_export.table import Row, Table
from escalations.storms.provider_export.timing import all_covered_from, landed_by
from loose_ends.core.refusals import Invalid
from transactions.money import OWN_MINOR_UNITS

_MOST_VALUES = 40
_MOST_REFERENCES = 30
_SAMPLED_DATES = 100
# The form of 0.1.0 had no fields for the other purposes. A post without them gets the likely columns.
_RELEASED_PURPOSES = ("reference", "status", "amount", "currency", "type")


@cache
def zone_names() -> list[str]:
    return [
        "UTC",
        *sorted(name for name in available_timezones() if "/" in name and not name.startswith("Etc/")),
    ]


@dataclass(frozen=True)
class Value:
    """One of a column's values. Only those in rows that match an escalation must be given a meaning."""

    name: str
    text: str
    count: int
    meaning: str
    is_required: bool


@dataclass(frozen=True)
class ExportForm:
    request: Visit
    table: Table
    situations: Sequence[Situation]

    @cached_property
    def layout(self) -> Layout | None:
        return recognise(self.table.columns)

    @cached_property
    def rows(self) -> list[Row]:
        return rows_that_count(self.table, self.layout)

    @cached_property
    def ours(self) -> dict[str, set[str]]:
        """The references that could be matched, by name."""
        found: dict[str, set[str]] = {}
        for situation in self.situations:
            for name, values in references_of(situation).items():
                found.setdefault(name, set()).update(map(comparable, values))
        return dict(sorted(found.items(), key=lambda each: -len(each[1]))[:_MOST_REFERENCES])

    @cached_property
    def match_by(self) -> str:
        chosen = self.request.POST.get("match_by", "")
        return chosen if chosen in self.ours else self._best_pair[0]

    @cached_property
    def columns(self) -> dict[str, int | None]:
        typed = self.request.POST
        if "reference" not in typed:
            return self._likely | {"reference": self._best_pair[1]}
        places = {str(index): index for index in range(len(self.table.columns))}
        chosen = {name: places.get(typed.get(name, "")) for name in PURPOSES}
        unasked = (name for name in PURPOSES if name not in typed and name not in _RELEASED_PURPOSES)
        return chosen | {
            name: self._likely[name] for name in unasked if self._likely[name] not in chosen.values()
        }

    @property
    def reference_header(self) -> str:
        return "" if (column := self.columns["reference"]) is None else self.table.columns[column]

    @cached_property
    def matched_rows(self) -> list[Row]:
        column, ours = self.columns["reference"], self.ours.get(self.match_by, set())
        return [] if column is None else [row for row in self.rows if comparable(row[column]) in ours]

    @cached_property
    def statuses(self) -> list[Value]:
        return self._values("status", self.layout.status_of if self.layout else None)

    @cached_property
    def types(self) -> list[Value]:
        # Where the step is itself a refund, the usual meanings are the wrong way round.
        is_usual = self.layout and not any(map(pays_out, self.situations))
        return self._values("type", self.layout.type_of if self.layout and is_usual else None)

    @property
    def lacks_meanings(self) -> bool:
        return any(each.is_required and not each.meaning for each in (*self.statuses, *self.types))

    @property
    def unit(self) -> str:
        return self.request.POST.get("unit", "whole" if self.layout else "")

    @cached_property
    def units(self) -> dict[str, str]:
        """A provider's own cents are offered only where they make a difference."""
        currencies = {each.transaction.amount_currency for each in self.situations}
        return {"whole": "Whole units: 12.50", "minor": "Cents: 1250"} | {
            provider: f"Cents, as {provider} counts them"
            for provider, own in OWN_MINOR_UNITS.items()
            if not currencies.isdisjoint(own)
        }

    @cached_property
    def unclear_date(self) -> str:
        """What is wrong with the first date that the file alone leaves open, if any."""
        dated = ((text, when) for text, when in self._sampled_dates if text and when.unclear)
        return next((f"“{text[:40]}” {when.unclear}." for text, when in dated), "")

    @cached_property
    def period_shown(self) -> dict[str, datetime]:
        """What a recognised export's own rows show of its period, where that is enough for every unknown."""
        clear = [when for _, when in self._sampled_dates if not when.unclear]
        if not (self.layout and clear) or "export" in self.request.POST:
            return {}
        oldest, newest = min(when.latest for when in clear), max(when.earliest for when in clear)
        shown = {}
        if (needed := all_covered_from(self.situations)) and oldest <= needed:
            shown["complete_from"] = oldest
        if max(map(landed_by, self.situations)) <= newest <= timezone.now():
            shown["exported_at"] = newest
        return shown

    def mapping(self) -> ColumnMapping:
        columns, typed = self.columns, self.request.POST
        if columns["reference"] is None:
            raise Invalid("reference", "Choose the column that holds the reference.")
        chosen = [column for name, column in columns.items() if column is not None and name != "id"]
        if len(set(chosen)) < len(chosen):
            raise Invalid("status", "Choose a different column for each purpose.")
        plain_status = self._likely["status"] if self.layout else column_named(self.table.columns, "status")
        if columns["status"] is None and plain_status not in (None, *chosen):
            raise Invalid(
                "status", "This file has a status column. Choose it, or failed rows would count as done."
            )
        for values, path in ((self.statuses, "statuses"), (self.types, "types")):
            if unsaid := next((each for each in values if each.is_required and not each.meaning), None):
                raise Invalid(path, f"Say what “{unsaid.text[:60]}” means.")
        if columns["amount"] is not None and self.unit not in self.units:
            raise Invalid("unit", "Say whether the amounts are in whole units or in cents.")
        exported_at = self._exported_at()
        if "complete" in typed and not typed.get("complete_from"):
            raise Invalid("complete_from", "Say when the export's period starts.")
        return ColumnMapping(
            match_by=self.match_by,
            reference=columns["reference"],
            status=columns["status"],
            statuses={each.text: Status(each.meaning) for each in self.statuses if each.meaning},
            exported_at=exported_at,
            complete_from=typed_time(self.request, "complete_from") if "complete" in typed else None,
            amount=columns["amount"],
            currency=columns["currency"],
            in_minor_units=self.unit != "whole",
            minor_units_of=self.unit
            if self.unit in OWN_MINOR_UNITS
            else self.layout.provider
            if self.layout
            else "",
            decimal_mark={"point": ".", "comma": ","}.get(typed.get("decimal_mark", ""), ""),
            type=columns["type"],
            types={each.text: RowType(each.meaning) for each in self.types if each.meaning},
            refunded=columns["refunded"],
            id=columns["id"],
            date_format=self._dating(),
            none_earlier="none_earlier" in typed,
            layout=self.layout,
        )

    def _exported_at(self) -> datetime:
        if not self.request.POST.get("exported_at"):
            raise Invalid("exported_at", "Say when the provider made the export. That time dates the checks.")
        # When the clocks go back an hour comes twice. Each time is read so that the export covers less.
        local = timezone.localtime(typed_time(self.request, "exported_at"))
        exported_at = min(local.replace(fold=fold).astimezone(UTC) for fold in (0, 1))
        if exported_at > timezone.now():
            raise Invalid("exported_at", "That time is in the future. Say when the provider made the export.")
        return exported_at

    def _dating(self) -> DateFormat | None:
        zone, order = (self.request.POST.get(name, "") for name in ("date_zone", "date_order"))
        if zone and zone not in zone_names():
            raise Invalid("date_zone", "Choose a time zone from the list.")
        if (column := self.columns["date"]) is None:
            return None
        return DateFormat(column=column, zone=zone, order=order if order in ("day", "month") else "")

    @cached_property
    def _sampled_dates(self) -> list[tuple[str, DateRange]]:
        """Exports are in order of time, one way or the other, so both ends are read."""
        if (column := self.columns["date"]) is None:
            return []
        dates = Dates(self.table, DateFormat(column=column), timezone.now())
        rows = [
            *self.matched_rows[:_SAMPLED_DATES],
            *self.rows[:_SAMPLED_DATES],
            *self.rows[-_SAMPLED_DATES:],
        ]
        return [(dates.text_of(row), dates.of(row)) for row in rows]

    @cached_property
    def _likely(self) -> dict[str, int | None]:
        return likely_columns(self.table.columns, self.layout)

    @cached_property
    def _best_pair(self) -> tuple[str, int | None]:
        """Our reference and their column that have the most values in common."""
        taken = {column for name, column in self._likely.items() if name not in ("reference", "id")}
        shared: Counter[tuple[str, int]] = Counter()
        cells = {
            (index, comparable(cell)) for row in self.rows for index, cell in enumerate(row.cells) if cell
        }
        for name, ours in self.ours.items():
            shared.update(
                sorted((name, index) for index, cell in cells if cell in ours and index not in taken)
            )
        return (
            shared.most_common(1)[0][0] if shared else (next(iter(self.ours), ""), self._likely["reference"])
        )

    def _values(self, purpose: str, usual: Callable[[str], str | None] | None) -> list[Value]:
        """The commonest, those of matching rows first. One with no meaning counts as not final."""
        if (column := self.columns[purpose]) is None:
            return []
        meanings: list[str] = list(Status if purpose == "status" else RowType)
        matched = Counter(word(row[column]) for row in self.matched_rows)
        counts = Counter(word(row[column]) for row in self.rows)
        values = []
        for text in sorted(counts, key=lambda each: (-matched[each], -counts[each]))[:_MOST_VALUES]:
            name = control_name(purpose, text)
            default = usual(text) if usual and column == self._likely[purpose] else None
            meaning = self.request.POST.get(name, default or "")
            values.append(
                Value(name, text, counts[text], meaning if meaning in meanings else "", text in matched)
            )
        return values
