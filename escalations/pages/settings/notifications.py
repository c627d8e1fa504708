"""The pages for a person's notification preferences and for a queue's chat and pager addresses."""

from functools import cache
from typing import Any
from uuid import UUID

from django import forms
from django.conf import settings
from django.forms import model_to_dict
from django.http import HttpResponse

from escalations.http.page_decorator import Visit, page, roles
from escalations.http.permissions import MANAGER, VIEWER
from escalations.models import Address, Message
from escalations.models.choices import IncidentState, Severity, Topic
from escalations.monitoring.backlog import failing_incidents
from escalations.notifications import addresses, preferences, test_messages
from escalations.notifications.pagers.services import has_incidents
from escalations.pages.forms import CheckboxesField, PageForm, TextField
from escalations.pages.settings.form_actions import Action, Checked, Done, respond
from loose_ends.core.refusals import NotFound
from reviewers.grants import Role
from reviewers.models import Queue
from reviewers.queues import get_queue
from transactions.schemas.values import clean_text

_LONGEST_NAME = 60
# Each topic's label and description.
TOPICS: dict[str, tuple[str, str]] = {
    Topic.ARRIVAL: ("New cases", "A case arrives in a queue that you review, or is transferred to it."),
    Topic.ASSIGNMENT: ("Assignments", "Someone assigns a case to you."),
    Topic.RETURN: ("Cases that come back", "A decision has ended, and your case is still open."),
    Topic.PROPOSAL: ("Approvals needed", "A decision in a queue that you review needs a second person."),
    Topic.LAPSE_WARNING: ("Expiry warnings", "Duplicate protection or the agent's permission ends soon."),
    Topic.CLAIM_LAPSED: ("Released cases", "A case was left untouched for too long, so nobody has it now."),
    Topic.WOKEN: ("Ended holds", "A case comes off hold, because its time is up or new evidence arrived."),
    Topic.DEADLINE: ("Missed deadlines", "In a queue that you own, these reach you whatever you choose."),
    Topic.MENTION: ("Mentions", "Someone names you in a note."),
    Topic.OTHER: ("Anything else for you", "Such as a recurring failure that is yours to fix."),
}
_SEVERITIES = {
    Severity.LOW: "Every severity",
    Severity.NORMAL: "Normal and above",
    Severity.HIGH: "High and critical",
    Severity.CRITICAL: "Critical only",
}


class PreferenceForm(PageForm):
    least_severity = forms.TypedChoiceField(
        choices=_SEVERITIES,
        coerce=Severity,
        error_messages=dict.fromkeys(("required", "invalid_choice"), "Choose a severity from the list."),
    )
    topics = CheckboxesField()
    queues = CheckboxesField()
    shown = CheckboxesField()  # Every queue that the form listed, ticked or not.


class AddressForm(PageForm):
    address = forms.UUIDField(required=False)
    topics = CheckboxesField()
    name = TextField()
    url = TextField()

    def clean_name(self) -> str:
        name = " ".join(clean_text(self.cleaned_data["name"]).split())
        if len(name) > _LONGEST_NAME or "://" in name:
            raise forms.ValidationError(
                f"Give up to {_LONGEST_NAME} characters, and no URL: the whole queue sees it."
            )
        return name

    def address_id(self) -> UUID:
        address: UUID | None = None if "address" in self.errors else self.value("address")
        if address is None:
            raise NotFound
        return address


@page("GET POST", VIEWER)
def my_notifications(request: Visit) -> HttpResponse:
    reviewed = [queue_id for queue_id, role in roles(request).items() if role >= Role.REVIEWER]
    queues = Queue.objects.filter(pk__in=reviewed).order_by("slug")
    actor, form = request.user, PreferenceForm(request.POST)

    def context() -> dict[str, Any]:
        tried = Message.objects.filter(person=actor).exclude(is_test=False, tried_at=None)
        return {
            "preference": preferences.preference_of(actor),
            "topics": TOPICS,
            "severities": _SEVERITIES,
            "queues": queues,
            "has_mail": settings.EMAIL_ENABLED,
            "last": tried.order_by("-tried_at").first(),
        }

    def test() -> Done:
        test_messages.send_test_email(actor=actor)
        return Done("A test is being sent.")

    def save() -> Done:
        # Mute only queues that the form listed, not one that was granted after the page loaded.
        unticked = set(form.value("shown")) - set(form.value("queues"))
        preferences.save_preferences(
            topics=form.value("topics"),
            least_severity=form.value("least_severity"),
            muted_queues=[queue.pk for queue in queues if queue.slug in unticked],
            actor=actor,
        )
        return Done("Saved.")

    checked = Checked(save, relies_on=lambda: model_to_dict(preferences.preference_of(actor)))
    return respond(request, "settings/my_notifications.html", context, {"test": test, "save": checked})


def _incidents_of(address: Address) -> dict[str, Any] | None:
    if not has_incidents(address):
        return None
    incidents = address.incidents.exclude(topic="")
    return {
        "open": incidents.filter(may_exist=True).exclude(sent_state=IncidentState.RESOLVED).count(),
        "last": incidents.exclude(tried_at=None).order_by("tried_at").last(),
        "failing": failing_incidents().filter(address=address).order_by("tried_at").last(),
    }


@page("GET POST", MANAGER)
def queue_notifications(request: Visit, slug: str) -> HttpResponse:
    actor, form = request.user, AddressForm(request.POST)
    queue = get_queue(slug, actor=actor, role=Role.MANAGER)

    def context() -> dict[str, Any]:
        # A test that is waiting has no `tried_at`, which PostgreSQL sorts first.
        tried = Message.objects.filter(address__queue=queue).exclude(is_test=False, tried_at=None)
        last = {each.address_id: each for each in tried.order_by("address", "-tried_at").distinct("address")}
        return {
            "queue": queue,
            "has_mail": settings.EMAIL_ENABLED,
            "addresses": [
                (address, last.get(address.pk), _incidents_of(address))
                for address in queue.addresses.order_by("pk")
            ],
            "topics": {topic: TOPICS[topic][0] for topic in addresses.TOPICS},
            "unticked": [each for each in Topic if "url" in form.data and each not in form.value("topics")],
        }

    @cache
    def checked_url() -> addresses.CheckedUrl:
        return addresses.check_urls([form.value("url")], path="url")[0]

    def add() -> Done:
        name, topics = form.value("name"), form.value("topics")
        addresses.add_address(slug, checked_url(), name=name, topics=topics, actor=actor)
        return Done("The address was added. Send a test to see that it works.")

    def test() -> Done:
        test_messages.send_test_to_address(slug, form.address_id(), actor=actor)
        return Done("A test is being sent.")

    def save() -> Done:
        addresses.change_address(slug, form.address_id(), topics=form.value("topics"), actor=actor)
        return Done("Saved.")

    def remove() -> Done:
        addresses.remove_address(slug, form.address_id(), actor=actor)
        return Done("The address was removed.")

    actions: dict[str, Action] = {
        "add": Checked(add, prepare=checked_url),
        "test": test,
        "save": Checked(
            save, relies_on=lambda: list(queue.addresses.order_by("pk").values_list("pk", "muted"))
        ),
        "remove": remove,
    }
    return respond(request, "settings/queue_notifications.html", context, actions)
