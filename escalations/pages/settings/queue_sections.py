"""The sections of a queue's settings page. Each is a form that yields a PATCH body for the queue."""

from typing import Any, ClassVar

from django import forms
from django.conf import settings
from django.http import QueryDict
from django.utils import timezone

from escalations.domain.timing.deadlines import Deadlines
from escalations.domain.timing.working_hours import DAYS
from escalations.models.choices import Severity
from escalations.pages.settings.fields import AmountsField, DurationField, ListField
from escalations.schemas.queue_timing import PostedHours
from loose_ends_client.rules import Kind
from reviewers.models import Queue


def checkboxes(values: Any, label: str, **options: Any) -> forms.MultipleChoiceField:
    choices = [(str(value), value.replace("_", " ").capitalize()) for value in values]
    return forms.MultipleChoiceField(
        label=label, choices=choices, widget=forms.CheckboxSelectMultiple, required=False, **options
    )


class Section(forms.Form):
    name: ClassVar[str]
    title: ClassVar[str]
    about: ClassVar[str]
    layout: ClassVar[str] = "settings/form_fields.html"

    def __init__(self, queue: Queue, data: QueryDict) -> None:
        """Bind the form to `data` only if this is the section that was posted."""
        super().__init__(data if data.get("section") == self.name else None, auto_id=f"{self.name}-%s")
        self.initial = self.stored(queue)

    def stored(self, queue: Queue) -> dict[str, Any]:
        """Return the fields' initial values."""
        return {name: getattr(queue, name) for name in self.fields}

    def changes(self) -> dict[str, Any]:
        return self.cleaned_data


class Ownership(Section):
    name, title = "ownership", "Owner and chain"
    about = "A missed deadline reaches each person in the chain in turn, then the owner, until someone acts."

    owner = forms.CharField(help_text="A new owner becomes a manager of the queue.")
    chain = ListField(
        required=False, help_text="Email addresses in order, one to a line. Each needs a grant."
    )
    claim_lapses_seconds = DurationField(
        label="A claim lapses after",
        help_text="Without activity. Holds and waits for the agent do not count.",
    )
    open_to_transfers = forms.BooleanField(
        required=False,
        label="Open to transfers",
        help_text="Any reviewer may send work here. They learn this queue's name, and nothing else.",
    )


class TimeLimits(Section):
    name, title, layout = "deadlines", "Deadlines", "settings/queue_deadlines.html"
    about = (
        "The time to claim is also the time between steps of the chain. Changes apply to open escalations."
    )

    def __init__(self, queue: Queue, data: QueryDict) -> None:
        super().__init__(queue, data)
        for severity in Severity:
            for deadline in ("claim", "close"):
                self.fields[f"{severity}_{deadline}"] = DurationField(
                    label=f"Time to {deadline}, {severity}",
                    initial=getattr(Deadlines.of(queue, severity), f"{deadline}_seconds"),
                )

    def rows(self) -> list[tuple[str, list[forms.BoundField]]]:
        return [(each, [self[f"{each}_claim"], self[f"{each}_close"]]) for each in Severity]

    def changes(self) -> dict[str, Any]:
        typed = self.cleaned_data
        return {
            "deadlines": {
                each.value: {"claim_seconds": typed[f"{each}_claim"], "close_seconds": typed[f"{each}_close"]}
                for each in Severity
            }
        }


class Hours(Section):
    name, title = "hours", "Working hours"
    about = (
        "For the ticked severities only working time counts, so “1 d” is three working days of eight hours."
    )

    severities = checkboxes(
        Severity, "Count in working hours", help_text="With none, time counts round the clock."
    )
    days = checkboxes(DAYS, "Working days")
    time_zone = forms.CharField(widget=forms.TextInput({"list": "time-zones", "autocomplete": "off"}))
    start = forms.CharField(label="From", widget=forms.TimeInput({"type": "time"}))
    end = forms.CharField(
        label="To", widget=forms.TimeInput({"type": "time"}), help_text="An earlier time means the next day."
    )
    holidays = ListField(required=False, help_text="One date to a line, such as 2027-12-25.")

    def stored(self, queue: Queue) -> dict[str, Any]:
        unset = {"severities": [], "time_zone": timezone.get_current_timezone_name()}
        return queue.working_hours or PostedHours().model_dump() | unset

    def changes(self) -> dict[str, Any]:
        return {"working_hours": self.cleaned_data}


class AutomaticChecks(Section):
    name, title = "looks", "Automatic looks"
    about = (
        "Until somebody claims an escalation, the agent can be asked to look again, read-only, from when a "
        "look could prove absence. Nothing else is ever automatic."
    )

    per_escalation = forms.IntegerField(
        label="Looks for each escalation", min_value=0, max_value=100, help_text="0 turns them off."
    )
    every_seconds = DurationField(label="Time between looks")
    per_minute = forms.IntegerField(
        label="Looks a minute, at most", min_value=1, max_value=1000, help_text="For the whole queue."
    )

    def stored(self, queue: Queue) -> dict[str, Any]:
        return {name: getattr(queue, f"looks_{name}") for name in self.fields}

    def changes(self) -> dict[str, Any]:
        return {"looks": self.cleaned_data}


class SecondApproval(Section):
    name, title = "approval", "Second approval"
    about = "These decisions wait until a second, different reviewer approves them."

    kinds = checkboxes(
        Kind,
        "Always",
        help_text="Approve covers any decision that runs a paused action. Verify stops automatic looks.",
    )
    from_amount = AmountsField(
        label="Any write, from",
        required=False,
        help_text="One currency to a line, such as EUR 500. Other currencies and missing amounts then count.",
    )

    def stored(self, queue: Queue) -> dict[str, Any]:
        return {"kinds": queue.second_approval_kinds, "from_amount": queue.second_approval_amounts}

    def changes(self) -> dict[str, Any]:
        return {"second_approval": self.cleaned_data}


class Lifetimes(Section):
    name, title = "lifetimes", "How long things last"
    about = "Old evidence and old decisions are not acted on."

    absent_lasts_seconds = DurationField(
        most_days=30, label="An absence", help_text="How long a check that found nothing makes a retry safe."
    )
    start_within_seconds = DurationField(
        most_days=30,
        label="A decision",
        help_text="It expires unless it is approved and started in this time.",
    )


class Recurrence(Section):
    name, title = "recurring", "Recurring failures"
    about = "A cause that repeats becomes a recurring failure, which goes first to the queue's owner."

    recurring_threshold = forms.IntegerField(
        label="Transactions with one cause", min_value=2, max_value=1_000_000
    )
    recurring_days = forms.IntegerField(label="Within this many days", min_value=1, max_value=365)


class Retention(Section):
    name, title = "retention", "Retention"
    about = (
        "After this time a closed escalation's evidence and notes are erased, and its key and decisions "
        "stay. Saving a shorter time erases older evidence at once, and that cannot be undone."
    )

    retention_days = forms.IntegerField(label="Days after closing", min_value=0, max_value=36_500)

    def __init__(self, queue: Queue, data: QueryDict) -> None:
        super().__init__(queue, data)
        usual = f"{settings.RETENTION_DAYS:,} days" if settings.RETENTION_DAYS else "for ever"
        self.fields["retention_days"].help_text = f"0 keeps it for the installation's time: {usual}."


SECTIONS = (Ownership, TimeLimits, Hours, AutomaticChecks, SecondApproval, Lifetimes, Recurrence, Retention)
