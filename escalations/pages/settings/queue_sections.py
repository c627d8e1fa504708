"""The sections of a queue's settings page. Each is a form that yields a PATCH body for the queue."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any, ClassVar, Self

from django import forms
from django.conf import settings
from django.http import QueryDict
from django.utils import timezone

from escalations.domain.labels import label
from escalations.domain.timing.deadlines import Deadlines
from escalations.domain.timing.working_hours import DAYS
from escalations.http.page_decorator import Visit
from escalations.models.choices import Severity
from escalations.pages.settings.amounts import AmountsField, amount_lines
from escalations.pages.settings.fields import DurationField, ListField, checkboxes, labelled
from escalations.pages.settings.form_actions import ask_first
from escalations.pages.settings.pickers import (
    OrderedSelects,
    active_people,
    ask_about_new_owner,
    contact_label,
    person_choices,
)
from escalations.pages.settings.stale_forms import is_edited
from escalations.schemas.queue_timing import PostedHours
from loose_ends_client.rules import Kind
from reviewers.grants import Role, people_with
from reviewers.models import Queue
from transactions.models import Transaction


class Section(forms.Form):
    name: ClassVar[str]
    title: ClassVar[str]
    about: ClassVar[str]
    layout: ClassVar[str] = "settings/form_fields.html"

    def __init__(self, queue: Queue, data: QueryDict | None = None, edited: Iterable[str] = ()) -> None:
        super().__init__(data, auto_id=f"{self.name}-%s")
        self.queue, self.edited = queue, set(edited)
        self.adapt_fields()
        self.initial = self.stored()

    def bound_if_edited(self, data: QueryDict | None) -> Self:
        edited = [field.name for field in self if data and is_edited(field, data)]
        return type(self)(self.queue, data, edited) if edited else self

    def adapt_fields(self) -> None:
        """Add or adjust the fields that depend on the queue."""

    def stored(self) -> dict[str, Any]:
        """Return the fields' initial values."""
        return {name: getattr(self.queue, name) for name in self.fields}

    def changes(self) -> dict[str, Any]:
        return {name: value for name, value in self.cleaned_data.items() if name in self.edited}

    def confirm(self, request: Visit) -> None:
        """Call `ask_first` if the valid input needs it."""

    def first_error(self) -> str:
        return str(next(iter(self.errors.values()))[0])


class Ownership(Section):
    name, title, layout = "ownership", "Owner and backup contacts", "settings/queue_ownership.html"
    about = "When a deadline is missed, each backup contact is told in turn, then the owner."

    owner = forms.ChoiceField(
        label="Owner",
        help_text="Answers for every case here. A new owner becomes a manager of the queue.",
        error_messages={"invalid_choice": "%(value)s has no active account. Choose someone from the list."},
    )
    chain = forms.MultipleChoiceField(
        label="Backup contacts",
        required=False,
        widget=OrderedSelects,
        help_text="In order. Only people with access to this queue are listed. Save to add more.",
        error_messages={"invalid_choice": "%(value)s has no access to this queue. Give them access first."},
    )
    claim_lapses_seconds = DurationField(
        label="Release an untouched case after",
        help_text="Someone else can then claim it. Holds and waits for the agent do not count.",
    )
    open_to_transfers = forms.BooleanField(
        required=False,
        label="Accept transfers from any queue",
        help_text="Any reviewer may send a case here. They learn this queue's name, and nothing else.",
    )

    def adapt_fields(self) -> None:
        contacts = dict(person_choices(people_with(self.queue, Role.VIEWER).order_by("email")))
        gone = {email: f"{email} (no longer has access)" for email in self.queue.chain if "@" in email}
        rotas = [
            (rota.chain_entry, contact_label(rota.chain_entry)) for rota in self.queue.rotas.order_by("pk")
        ]
        self.fields["owner"].choices = person_choices(active_people())  # type: ignore[attr-defined]
        self.fields["chain"].choices = rotas + sorted((gone | contacts).items())  # type: ignore[attr-defined]

    def stored(self) -> dict[str, Any]:
        return super().stored() | {"owner": self.queue.owner.email}

    def confirm(self, request: Visit) -> None:
        if "owner" in self.edited:
            ask_about_new_owner(request, self.cleaned_data["owner"], [self.queue])


class TimeLimits(Section):
    name, title, layout = "deadlines", "Deadlines", "settings/queue_deadlines.html"
    about = (
        "How soon somebody must claim a case, and close it. The time to claim is also the wait before the "
        "next backup contact is told. Changes apply to open cases too."
    )

    def adapt_fields(self) -> None:
        for severity in Severity:
            for deadline in ("claim", "close"):
                self.fields[f"{severity}_{deadline}"] = DurationField(
                    label=f"Time to {deadline}, {severity}",
                    initial=getattr(Deadlines.of(self.queue, severity), f"{deadline}_seconds"),
                )

    def stored(self) -> dict[str, Any]:
        return {}

    def rows(self) -> list[tuple[str, list[forms.BoundField]]]:
        return [(each, [self[f"{each}_claim"], self[f"{each}_close"]]) for each in Severity]

    def changes(self) -> dict[str, Any]:
        deadlines: dict[str, dict[str, int]] = {}
        for name, seconds in super().changes().items():
            severity, deadline = name.split("_")
            deadlines.setdefault(severity, {})[f"{deadline}_seconds"] = seconds
        return {"deadlines": deadlines}


class Hours(Section):
    name, title = "hours", "Working hours"
    about = (
        "Deadlines of the ticked severities pause outside these hours. A deadline of “1 d” means 24 working "
        "hours, which is three days of eight."
    )

    severities = checkboxes(
        labelled(Severity, "severity"),
        "Use working hours for",
        help_text="With none ticked, working hours are off and deadlines run round the clock.",
    )
    days = checkboxes({day: day.capitalize() for day in DAYS}, "Working days")
    time_zone = forms.CharField(widget=forms.TextInput({"list": "time-zones", "autocomplete": "off"}))
    start = forms.CharField(label="From", widget=forms.TimeInput({"type": "time"}))
    end = forms.CharField(
        label="To", widget=forms.TimeInput({"type": "time"}), help_text="An earlier time means the next day."
    )
    holidays = ListField(required=False, help_text="One date to a line, such as 2027-12-25.")

    def stored(self) -> dict[str, Any]:
        unset = {"severities": [], "time_zone": timezone.get_current_timezone_name()}
        return self.queue.working_hours or PostedHours().model_dump() | unset

    def clean_severities(self) -> list[str]:
        severities: list[str] = self.cleaned_data["severities"]
        # Unticking the last one is how working hours are turned off.
        if not severities and "severities" not in self.edited:
            raise forms.ValidationError("Tick at least one severity, or these hours would apply to no case.")
        return severities

    def changes(self) -> dict[str, Any]:
        return {"working_hours": self.cleaned_data}


class AutomaticChecks(Section):
    name, title = "looks", "Automatic checks"
    about = (
        "Until somebody claims a case, Loose Ends can ask the agent to check again whether the failed step "
        "happened. A check changes nothing."
    )

    per_escalation = forms.IntegerField(
        label="Checks for each case", min_value=0, max_value=100, help_text="0 turns them off."
    )
    every_seconds = DurationField(label="Time between checks")
    per_minute = forms.IntegerField(
        label="Checks a minute, at most", min_value=1, max_value=1000, help_text="For the whole queue."
    )

    def stored(self) -> dict[str, Any]:
        return {name: getattr(self.queue, f"looks_{name}") for name in self.fields}

    def changes(self) -> dict[str, Any]:
        return {"looks": super().changes()}


class SecondApproval(Section):
    name, title = "approval", "Second approval"
    about = "These decisions wait until a second reviewer approves them."

    kinds = checkboxes(
        labelled(Kind, "kind"),
        "Whatever the amount",
        help_text=(
            "Approve also covers any decision that runs a waiting step. "
            f"Ticking {label(Kind.VERIFY, 'kind')} stops automatic checks."
        ),
    )
    from_amount = AmountsField(
        label="Any decision that changes something, from this amount",
        required=False,
        help_text=(
            "One currency to a line, such as EUR 500. Once one is set, a case in another currency or with "
            "no amount needs a second person too."
        ),
    )

    def adapt_fields(self) -> None:
        amounts: Any = self.fields["from_amount"]
        amounts.stored = self.queue.second_approval_amounts
        amounts.reported = Transaction.objects.filter(pk__in=self.queue.escalations.values("transaction"))

    def stored(self) -> dict[str, Any]:
        return {"kinds": self.queue.second_approval_kinds, "from_amount": self.queue.second_approval_amounts}

    def changes(self) -> dict[str, Any]:
        return {"second_approval": super().changes()}


class StandingOrder(Section):
    name, title, layout = "standing-order", "Standing order", "settings/queue_standing_order.html"
    about = (
        "When a connection finds that the failed step happened exactly as intended, Loose Ends can choose "
        "Continue in your name. It never retries or undoes, and leaves to people whatever needs approval."
    )

    under_amount = AmountsField(
        label="Continue without a person, under this amount",
        required=False,
        help_text=(
            "One currency to a line, such as EUR 100. Leave it empty for no standing order. A case in "
            "another currency, or with no amount, waits for a person."
        ),
    )

    def adapt_fields(self) -> None:
        amounts: Any = self.fields["under_amount"]
        amounts.stored = self.queue.standing_order_amounts
        amounts.reported = Transaction.objects.filter(pk__in=self.queue.escalations.values("transaction"))

    def stored(self) -> dict[str, Any]:
        return {"under_amount": self.queue.standing_order_amounts}

    def changes(self) -> dict[str, Any]:
        return {"standing_order": super().changes()}

    def confirm(self, request: Visit) -> None:
        if limits := " or ".join(amount_lines(self.cleaned_data["under_amount"])):
            consequence = (
                f"Cases under {limits} that a connection finds as intended will continue in your name, with "
                "nobody reading them. That includes those that are open now, and steps that cannot be undone."
            )
            ask_first(request, f"order {limits}", consequence, "Give the standing order")


class Lifetimes(Section):
    name, title = "lifetimes", "When checks and decisions expire"
    about = "Nobody acts on an old check or an old decision."

    absent_lasts_seconds = DurationField(
        most_days=30,
        label="Trust a “Not found” check for",
        help_text="After that, a retry needs a new check.",
    )
    start_within_seconds = DurationField(
        most_days=30,
        label="A decision must start within",
        help_text="If it is not approved and started by then, it expires and nothing runs.",
    )


class Recurrence(Section):
    name, title = "recurring", "Recurring failures"
    about = "A failure that happens this often is listed as recurring, and goes to the queue's owner to fix."

    recurring_threshold = forms.IntegerField(
        label="Transactions that fail the same way", min_value=2, max_value=1_000_000
    )
    recurring_days = forms.IntegerField(label="Within this many days", min_value=1, max_value=365)


class Retention(Section):
    name, title = "retention", "Erasing old cases"
    about = "After this time a closed case's evidence and notes are erased for good. Who decided what stays."

    retention_days = forms.IntegerField(label="Days after closing", min_value=0, max_value=36_500)

    def adapt_fields(self) -> None:
        usual = f"erase after {settings.RETENTION_DAYS:,} days" if settings.RETENTION_DAYS else "never erase"
        self.fields["retention_days"].help_text = f"0 means this installation's default: {usual}."

    def confirm(self, request: Visit) -> None:
        before = self.queue.retention_days or settings.RETENTION_DAYS
        days = self.cleaned_data["retention_days"] or settings.RETENTION_DAYS
        if not days or 0 < before <= days:
            return
        limit = timezone.now() - timedelta(days=days)
        due = Transaction.objects.filter(kept_in=self.queue.pk, kept_since__lte=limit)
        count = self.queue.escalations.filter(transaction__in=due).count()
        period = f"{days:,} day{'s' * (days != 1)}"
        now = f"That affects {count:,} case{'s' * (count != 1)} at once." if count else "None is that old."
        consequence = f"Evidence and notes will be erased {period} after a case closes. {now}"
        ask_first(request, f"erase {days}", f"{consequence} Erasing cannot be undone.", "Save and erase")


SECTIONS = (
    Ownership,
    TimeLimits,
    Hours,
    AutomaticChecks,
    StandingOrder,
    SecondApproval,
    Lifetimes,
    Recurrence,
    Retention,
)
