"""The form for one lookup. It turns fields and rows into a definition, and a refusal back into a place."""

from itertools import zip_longest
from typing import Any, NamedTuple

from django import forms
from django.http import QueryDict

from escalations.pages.settings.connections.connection_form import text_input
from escalations.pages.settings.fields import ListField
from loose_ends.core.refusals import Invalid
from loose_ends_client.exact_json import storable
from loose_ends_client.lookups import KINDS
from loose_ends_client.lookups.fields import text_of

_SPARE_ROWS = 2
_MOST_ROWS = 30
_STATUSES = {
    "done": "It went through",
    "pending": "It is still on its way",
    "failed": "It failed",
    "undone": "It was undone",
    "partial": "It is half made, or partly undone",
}
# Each style of paging: its words, and the settings that it has.
_PAGINGS = {
    "cursor": ("By a cursor", ("parameter", "next")),
    "last_id": ("By the last record's id", ("parameter", "more")),
    "link": ("By a link to the next page", ("next",)),
    "page": ("By page number", ("parameter",)),
    "offset": ("By offset", ("parameter",)),
    "none": ("Not at all: one whole list", ()),
    "single": ("Not at all: one record", ()),
}
# The library's messages speak of JSON. These say the same about the form.
_REWORDED = {
    "Name a field that tells": "Name a field that tells this step's record from others, and give it a value "
    "from the case, such as {references.order}. A constant or an amount is not enough.",
    "This would hide a pending or undone record. Move": "This would hide a record that is pending or undone. "
    "Move it to “What the record should hold”.",
    "Name the field with a record's time": "Name this field, so that an old record is not taken for a new "
    "one. If there is none, tick the box below.",
    "Say what each status means": "Say which statuses mean that it went through.",
    "Put what follows the ?": "Put what follows the ? in the rows of the query, below.",
    "Give the same fields as in expect": "Give the same fields as under “What the record should hold”.",
    "A field that the step changes cannot": "A field that the step changes cannot also find the record.",
}


class Row(NamedTuple):
    name: str
    value: str
    is_wrong: bool


class PairsWidget(forms.Widget):
    def value_from_datadict(self, data: Any, files: Any, name: str) -> list[tuple[str, str]]:
        rows = zip_longest(data.getlist(f"{name}_name"), data.getlist(f"{name}_value"), fillvalue="")
        stripped = [(storable(key).strip(), storable(value).strip()) for key, value in rows]
        return [row for row in stripped if any(row)][:_MOST_ROWS]


class PairsField(forms.Field):
    """Rows of a name and a value. `headings` and `examples` are for the two columns."""

    widget = PairsWidget

    def __init__(self, label: str, help_text: str, headings: tuple[str, str]) -> None:
        super().__init__(required=False, label=label, help_text=help_text)
        self.headings, self.examples, self.wrong = headings, ("", ""), set[str]()

    def clean(self, value: list[tuple[str, str]]) -> dict[str, str]:
        pairs: dict[str, str] = {}
        for name, text in value:
            if problem := _row_problem(name, text, pairs):
                self.wrong = {name}
                raise forms.ValidationError(problem)
            pairs[name] = text
        return pairs

    def get_bound_field(self, form: forms.BaseForm, field_name: str) -> forms.BoundField:
        return BoundPairs(form, self, field_name)


class BoundPairs(forms.BoundField):
    field: PairsField

    @property
    def rows(self) -> list[Row]:
        filled = [Row(name, value, name in self.field.wrong) for name, value in self.value() or ()]
        return [*filled, *[Row("", "", False)] * _SPARE_ROWS]


def _row_problem(name: str, text: str, earlier: dict[str, str]) -> str:
    if not name:
        return f"The value {text} needs a name beside it."
    if not text:
        return f"{name} needs a value beside it."
    return f"{name} is given twice." if name in earlier else ""


def _text(label: str, help_text: str = "", *, required: bool = False, **attributes: str) -> forms.CharField:
    widget = text_input(**attributes)
    return forms.CharField(label=label, help_text=help_text, required=required, widget=widget)


class LookupForm(forms.Form):
    """A lookup at a provider whose records Loose Ends knows."""

    step = _text("Step", "Its id, as the agent gives it.", required=True, list="steps")
    record = forms.ChoiceField(label="Record that it makes")
    match = PairsField(
        "How to find the record",
        "Use something that this step sends and no other does, such as the order's number.",
        ("Its field", "Is"),
    )
    expect = PairsField(
        "What the record should hold",
        "A record that holds something else counts as “Does not match”. Amounts are never converted.",
        ("Its field", "Should be"),
    )
    changes = forms.BooleanField(
        required=False,
        label="This step changes a record that already exists",
        help_text="Such as completing an order. The record's age then does not matter.",
    )
    before = PairsField(
        "What it held before the step",
        "The same fields as above. Without these, the step can never count as not found.",
        ("Its field", "Was"),
    )

    def __init__(self, kind: str, stored: dict[str, Any], data: QueryDict | None = None) -> None:
        super().__init__(data)
        self.kind, self.stored = kind, stored
        self.initial = self.initial_values()
        fields: dict[str, Any] = self.fields
        if records := KINDS[kind].records:
            fields["record"].choices = [(each.name, each.label.capitalize()) for each in records]
        fields["match"].examples, fields["expect"].examples = _EXAMPLES[kind]

    def initial_values(self) -> dict[str, Any]:
        rows = {
            name: [(key, text_of(value)) for key, value in (self.stored.get(name) or {}).items()]
            for name, field in self.fields.items()
            if isinstance(field, PairsField)
        }
        record = "_".join(self.stored.get("record", "").lower().split())
        return self.stored | rows | ({"record": record} if KINDS[self.kind].records else {})

    def definition(self) -> dict[str, Any]:
        typed = self.cleaned_data
        parts = {
            "step": typed["step"],
            "record": typed["record"],
            "match": self.pairs("match"),
            "expect": self.pairs("expect"),
            "changes": typed["changes"],
            "before": self.pairs("before") if typed["changes"] else {},
        }
        return {name: value for name, value in parts.items() if value}

    def pairs(self, name: str) -> dict[str, Any]:
        """Return the rows. A number or a flag that was stored through the API, and left alone, stays one."""
        stored = self.stored.get(name) or {}
        return {
            key: stored[key] if key in stored and text_of(stored[key]) == text else text
            for key, text in self.cleaned_data[name].items()
        }

    def refuse(self, refusal: Invalid) -> None:
        """Show a refusal of the definition on the field, and the row, that it is about."""
        path = refusal.path.partition("].")[2] if refusal.path.startswith("lookups[") else refusal.path
        name, _, row = path.partition(".")
        problem = next((new for old, new in _REWORDED.items() if refusal.problem.startswith(old)), None)
        if isinstance(field := self.fields.get(name), PairsField):
            field.wrong = {row}
            self.add_error(name, f"{row}: " * bool(row) + (problem or refusal.problem))
        else:
            name = "statuses_done" if path == "statuses" else path.replace(".", "_")
            self.add_error(name if name in self.fields else None, problem or refusal.problem)

    @property
    def usual_fields(self) -> list[str]:
        names = (name for record in KINDS[self.kind].records for name in record.fields)
        return sorted({f"{name}." if name.startswith("meta") else name for name in names})


class JsonLookupForm(LookupForm):
    """A lookup that also describes the API that it reads."""

    record = _text("Record that it makes", "A word for it, such as booking.")  # type: ignore[assignment]
    path = _text("Path", "What follows the address, such as /v2/bookings", required=True)
    records = _text("Field with the list", "Such as data. Empty if the answer is the list itself.")
    id = _text("Field with a record's id", "Empty means id.")
    query = PairsField(
        "Query", "Optional. What to add after the ?, such as a filter or a page size.", ("Parameter", "Value")
    )
    paging_style = forms.ChoiceField(
        label="How it is paged",
        choices={"": "Choose one", **{style: each[0] for style, each in _PAGINGS.items()}},
    )
    paging_parameter = _text("Parameter that asks for the next page", "Such as page, cursor or after.")
    paging_next = _text("Field with the next cursor or link", "For a link, empty means the Link header.")
    paging_more = _text("Field that says whether there is more", "Optional. It is true or false.")
    not_found = PairsField(
        "What a 404 says when there is no such record",
        "Any other 404 may be a wrong address, and proves nothing.",
        ("Field of the answer", "Is"),
    )
    created = _text("Field with its time of creation", "So that an old record is not taken for this step's.")
    time_zone = _text("Time zone", "Only if those times have no offset, such as Europe/Paris.")
    link = _text("Link to a record", "Optional, such as https://admin.example.com/b/{id}")
    undated = forms.BooleanField(
        required=False,
        label="Records have no time of creation",
        help_text="Tick this only if the fields that find the record can never fit an old one.",
    )
    status = _text("Field with its status", "Empty means status.")

    def __init__(self, kind: str, stored: dict[str, Any], data: QueryDict | None = None) -> None:
        super().__init__(kind, stored, data)
        for stage, words in _STATUSES.items():
            self.fields[f"statuses_{stage}"] = ListField(label=words, required=False)

    def initial_values(self) -> dict[str, Any]:
        stored, paging = self.stored, self.stored.get("paging", "")
        paging = paging if isinstance(paging, dict) else {"style": paging}
        paging = paging | {"style": "_".join(paging["style"].lower().split())}
        return {
            **super().initial_values(),
            **{f"paging_{name}": value for name, value in paging.items()},
            **{
                f"statuses_{stage}": list(map(text_of, each if isinstance(each, list) else [each]))
                for stage, each in (stored.get("statuses") or {}).items()
            },
            "undated": stored.get("created", "") is None,
        }

    def clean(self) -> None:
        if self.cleaned_data.get("undated") and self.cleaned_data.get("created"):
            self.add_error("created", "Leave this empty, or untick “Records have no time of creation”.")

    def definition(self) -> dict[str, Any]:
        typed, style = self.cleaned_data, self.cleaned_data["paging_style"]
        paging = {name: typed[f"paging_{name}"] for name in _PAGINGS[style][1] if typed[f"paging_{name}"]}
        parts = {
            **{n: typed[n] for n in ("path", "records", "id", "created", "time_zone", "status", "link")},
            "query": self.pairs("query"),
            "paging": {"style": style, **paging} if paging else style,
            "not_found": self.pairs("not_found") if style == "single" else {},
            "statuses": {stage: each for stage in _STATUSES if (each := typed[f"statuses_{stage}"])},
        }
        given = {name: value for name, value in parts.items() if value}
        return super().definition() | given | ({"created": None} if typed["undated"] else {})

    @property
    def statuses(self) -> list[forms.BoundField]:
        return [self[f"statuses_{stage}"] for stage in _STATUSES]


_EXAMPLES = {
    "stripe": (("metadata.order", "{references.order}"), ("amount", "{input.amount}")),
    "woocommerce": (("meta_data.cart", "{transaction.id}"), ("total", "{input.total}")),
    "wordpress": (("email", "{input.email}"), ("username", "{input.username}")),
    "http": (("order", "{references.order}"), ("amount", "{input.amount}")),
}


def lookup_form(kind: str, stored: dict[str, Any], data: QueryDict | None = None) -> LookupForm:
    return (JsonLookupForm if kind == "http" else LookupForm)(kind, stored, data)
