"""The pages for a person's notification preferences and for a queue's chat and pager addresses."""

from http import HTTPStatus
from typing import Any
from uuid import UUID

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from escalations.http.page_decorator import Visit, page, roles
from escalations.http.permissions import MANAGER, VIEWER
from escalations.models import Message
from escalations.models.choices import Severity, Topic
from escalations.notifications import addresses, preferences, test_messages
from escalations.pages.forms import CheckboxesField, TextField
from escalations.pages.settings.form_actions import ActionForm
from loose_ends.core.refusals import Invalid, NotFound
from reviewers.grants import Role
from reviewers.models import Queue
from reviewers.queues import get_queue
from transactions.schemas.values import clean_text

_LONGEST_NAME = 60
# Each topic's label and description.
_TOPICS = {
    Topic.ARRIVAL: ("Arrivals", "An escalation is handed over or transferred to a queue that you review."),
    Topic.ASSIGNMENT: ("Assignments", "Someone assigns one to you."),
    Topic.RETURN: ("Returns", "A remediation ends and leaves yours open."),
    Topic.PROPOSAL: ("Proposals", "A decision in a queue that you review needs a second person."),
    Topic.LAPSE_WARNING: ("Lapse warnings", "An idempotency key or an authority is about to lapse."),
    Topic.CLAIM_LAPSED: ("Lapsed claims", "A claim ends by itself, and nobody holds the escalation."),
    Topic.WOKEN: ("Ended holds", "Its time comes, or new evidence wakes it."),
    Topic.DEADLINE: ("Missed deadlines", "In a queue that you own, these reach you whatever you choose."),
    Topic.MENTION: ("Mentions", "Someone names you in a note."),
    Topic.OTHER: ("Anything else for you", "Something in a queue that is not an escalation needs you."),
}
_SEVERITIES = {
    Severity.LOW: "Every severity",
    Severity.NORMAL: "Normal and above",
    Severity.HIGH: "High and critical",
    Severity.CRITICAL: "Critical only",
}


class PreferenceForm(ActionForm):
    least_severity = forms.TypedChoiceField(choices=_SEVERITIES, coerce=Severity)
    topics = CheckboxesField()
    queues = CheckboxesField()
    shown = CheckboxesField()  # Every queue that the form listed, ticked or not.


class AddressForm(ActionForm):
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
    if request.method == "POST":
        form = PreferenceForm(request.POST)
        if form.value("do") == "test":
            test_messages.send_test_email(actor=request.user)
        elif form.is_valid():
            # Mute only queues that the form listed, not one that was granted after the page loaded.
            unticked = set(form.value("shown")) - set(form.value("queues"))
            preferences.save_preferences(
                topics=form.value("topics"),
                least_severity=form.value("least_severity"),
                muted_queues=[queue.pk for queue in queues if queue.slug in unticked],
                actor=request.user,
            )
            messages.success(request, "Saved.")
        else:
            messages.error(request, "Nothing was saved. Choose a severity from the list.")
        return redirect("my_notifications")
    tried = Message.objects.filter(person=request.user).exclude(is_test=False, tried_at=None)
    context = {
        "preference": preferences.preference_of(request.user),
        "topics": _TOPICS,
        "severities": _SEVERITIES,
        "queues": queues,
        "has_mail": settings.EMAIL_ENABLED,
        "last": tried.order_by("-tried_at").first(),
    }
    return render(request, "settings/my_notifications.html", context)


@page("GET POST", MANAGER)
def queue_notifications(request: Visit, slug: str) -> HttpResponse:
    queue = get_queue(slug, actor=request.user, role=Role.MANAGER)
    context: dict[str, Any] = {"queue": queue, "has_mail": settings.EMAIL_ENABLED}
    if request.method == "POST":
        form = AddressForm(request.POST)
        try:
            _change_addresses(request, slug, form)
            return redirect("queue_notifications", queue.slug)
        except Invalid as refusal:
            unticked = [topic for topic in Topic if topic not in form.value("topics")]
            context |= {"refusal": refusal, "typed": form.data, "unticked": unticked}
    # A test that is waiting has no `tried_at`, which PostgreSQL sorts first.
    tried = Message.objects.filter(address__queue=queue).exclude(is_test=False, tried_at=None)
    last = {each.address_id: each for each in tried.order_by("address", "-tried_at").distinct("address")}
    context["addresses"] = [(address, last.get(address.pk)) for address in queue.addresses.order_by("pk")]
    context["topics"] = {topic: _TOPICS[topic][0] for topic in addresses.TOPICS}
    status = HTTPStatus.UNPROCESSABLE_ENTITY if "refusal" in context else HTTPStatus.OK
    return render(request, "settings/queue_notifications.html", context, status=status)


def _change_addresses(request: Visit, slug: str, form: AddressForm) -> None:
    topics = form.value("topics")
    match form.value("do"):
        case "test":
            test_messages.send_test_to_address(slug, form.address_id(), actor=request.user)
        case "save":
            addresses.change_address(slug, form.address_id(), topics=topics, actor=request.user)
            messages.success(request, "Saved.")
        case "remove":
            addresses.remove_address(slug, form.address_id(), actor=request.user)
            messages.success(request, "The address was removed.")
        case _:
            name = form.value("name")
            [url] = addresses.check_urls([form.value("url")], path="url")
            addresses.add_address(slug, url, name=name, topics=topics, actor=request.user)
            messages.success(request, "The address was added. Send a test to see that it works.")
