"""The form in which a reviewer maps an export's columns and values, and states the period it covers."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, cached_property
from typing import Any
from zoneinfo import available_timezones

from django import forms
from django.http import QueryDict
from django.utils import timezone

from escalations.domain.situation import Situation
from escalations.pages.dialogs.json_widget import control_name
from escalations.pages.forms import LocalTimeField, PageForm, TextField
from escalations.storms.provider_export.column_mapping import ColumnMapping
from escalations.storms.provider_export.dates import DateFormat, DateRange, Dates, instants
from escalations.storms.provider_export.layouts import PURPOSES, column_named, likely_columns, recognise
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
    """A distinct status or type in the export. It needs a meaning only if a matched row has it."""

    name: str
    text: str
    count: int
    meaning: str
    is_required: bool


class OptionField(forms.Field):
    """A select that maps each option to a value. A missing or unknown option gives `blank`."""

    def __init__(self, options: Mapping[str, Any], blank: Any = "") -> None:
        super().__init__(required=False)
        self.options, self.blank = options, blank

    def to_python(self, value: Any) -> Any:
        return self.options.get(value, self.blank)


class ExportForm(PageForm):
    """Builds a ColumnMapping. Until the form is submitted, columns and meanings are guessed from the file."""

    match_by = forms.Field(required=False)
    unit = TextField()
    decimal_mark = OptionField({"point": ".", "comma": ","})
    exported_at = LocalTimeField()
    complete = forms.BooleanField(required=False)
    complete_from = LocalTimeField()
    date_zone = forms.ChoiceField(
        choices=lambda: [(name, name) for name in zone_names()],
        required=False,
        error_messages={"invalid_choice": "Choose a time zone from the list."},
    )
    date_order = OptionField({"day": "day", "month": "month"})
    none_earlier = forms.BooleanField(required=False)
    # The preview adds a button, and digests of the mapping and of each match that it showed.
    record = forms.BooleanField(required=False)
    reading = TextField()
    shown = TextField()

    def __init__(self, data: QueryDict, table: Table, situations: Sequence[Situation]) -> None:
        super().__init__(data)
        self.table, self.situations, self.layout = table, situations, recognise(table.columns)
        self.is_submitted = "export" in data
        indexes = {str(index): index for index in range(len(table.columns))}
        self.fields |= {purpose: OptionField(indexes, None) for purpose in PURPOSES}

    def clean_exported_at(self) -> datetime:
        # When the clocks go back, an hour occurs twice. Take the first, so that the export covers less.
        local = timezone.localtime(self.cleaned_data["exported_at"])
        exported_at = min(instants(local, [timezone.get_current_timezone()]))
        if exported_at > timezone.now():
            raise forms.ValidationError("That time is in the future. Say when the provider made the export.")
        return exported_at

    @cached_property
    def rows(self) -> list[Row]:
        return rows_that_count(self.table, self.layout)

    @cached_property
    def ours(self) -> dict[str, set[str]]:
        """Return the escalations' references that rows could be matched by, keyed by label."""
        found: dict[str, set[str]] = {}
        for situation in self.situations:
            for name, values in references_of(situation).items():
                found.setdefault(name, set()).update(map(comparable, values))
        return dict(sorted(found.items(), key=lambda each: -len(each[1]))[:_MOST_REFERENCES])

    @cached_property
    def chosen_match_by(self) -> str:
        chosen: str = self.value("match_by")
        return chosen if chosen in self.ours else self._best_pair[0]

    @cached_property
    def columns(self) -> dict[str, int | None]:
        if "reference" not in self.data:
            return self._likely | {"reference": self._best_pair[1]}
        chosen = {name: self.value(name) for name in PURPOSES}
        unasked = (name for name in PURPOSES if name not in self.data and name not in _RELEASED_PURPOSES)
        return chosen | {
            name: self._likely[name] for name in unasked if self._likely[name] not in chosen.values()
        }

    @property
    def reference_header(self) -> str:
        return "" if (column := self.columns["reference"]) is None else self.table.columns[column]

    @cached_property
    def matched_rows(self) -> list[Row]:
        column, ours = self.columns["reference"], self.ours.get(self.chosen_match_by, set())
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
    def chosen_unit(self) -> str:
        return "whole" if self.layout and "unit" not in self.data else str(self.value("unit"))

    @cached_property
    def units(self) -> dict[str, str]:
        """Return the unit options. A provider's own minor units are offered only if they matter."""
        currencies = {each.transaction.amount_currency for each in self.situations}
        return {"whole": "Whole units: 12.50", "minor": "Cents: 1250"} | {
            provider: f"Cents, as {provider} counts them"
            for provider, own in OWN_MINOR_UNITS.items()
            if not currencies.isdisjoint(own)
        }

    @cached_property
    def unclear_date(self) -> str:
        """Describe the first sampled date that is ambiguous, or return "" if none is."""
        dated = ((text, when) for text, when in self._sampled_dates if text and when.unclear)
        return next((f"“{text[:40]}” {when.unclear}." for text, when in dated), "")

    @cached_property
    def period_shown(self) -> dict[str, datetime]:
        """Suggest the period's start and end from a recognised export's dates, if they cover every step."""
        clear = [when for _, when in self._sampled_dates if not when.unclear]
        if not (self.layout and clear) or self.is_submitted:
            return {}
        oldest, newest = min(when.latest for when in clear), max(when.earliest for when in clear)
        shown = {}
        if (needed := all_covered_from(self.situations)) and oldest <= needed:
            shown["complete_from"] = oldest
        if max(map(landed_by, self.situations)) <= newest <= timezone.now():
            shown["exported_at"] = newest
        return shown

    def mapping(self) -> ColumnMapping:
        columns = self.columns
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
        if columns["amount"] is not None and self.chosen_unit not in self.units:
            raise Invalid("unit", "Say whether the amounts are in whole units or in cents.")
        if not self["exported_at"].data:
            raise Invalid("exported_at", "Say when the provider made the export. That time dates the checks.")
        exported_at = self.value("exported_at")
        if self.value("complete") and not self["complete_from"].data:
            raise Invalid("complete_from", "Say when the export's period starts.")
        complete_from = self.value("complete_from") if self.value("complete") else None
        zone, order = self.value("date_zone"), self.value("date_order")
        unit, provider, date = self.chosen_unit, self.layout.provider if self.layout else "", columns["date"]
        return ColumnMapping(
            match_by=self.chosen_match_by,
            reference=columns["reference"],
            status=columns["status"],
            statuses={each.text: Status(each.meaning) for each in self.statuses if each.meaning},
            exported_at=exported_at,
            complete_from=complete_from,
            amount=columns["amount"],
            currency=columns["currency"],
            in_minor_units=unit != "whole",
            minor_units_of=unit if unit in OWN_MINOR_UNITS else provider,
            decimal_mark=self.value("decimal_mark"),
            type=columns["type"],
            types={each.text: RowType(each.meaning) for each in self.types if each.meaning},
            refunded=columns["refunded"],
            id=columns["id"],
            date_format=None if date is None else DateFormat(column=date, zone=zone, order=order),
            none_earlier=self.value("none_earlier"),
            layout=self.layout,
        )

    @cached_property
    def _sampled_dates(self) -> list[tuple[str, DateRange]]:
        """Parse the dates of some matched rows and of both ends of the file, which may run either way."""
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
        """Return the reference label and the column index that have the most values in common."""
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
        """List a column's most common values, matched rows first. One with no meaning counts as pending."""
        if (column := self.columns[purpose]) is None:
            return []
        meanings = {each.value: each.value for each in (Status if purpose == "status" else RowType)}
        matched = Counter(word(row[column]) for row in self.matched_rows)
        counts = Counter(word(row[column]) for row in self.rows)
        values = []
        for text in sorted(counts, key=lambda each: (-matched[each], -counts[each]))[:_MOST_VALUES]:
            name = control_name(purpose, text)
            default = usual(text) if usual and column == self._likely[purpose] else None
            # These fields depend on the chosen columns, so they are cleaned after the rest of the form.
            meaning = OptionField(meanings).clean(self.data.get(name, default))
            values.append(Value(name, text, counts[text], meaning, text in matched))
        return values
