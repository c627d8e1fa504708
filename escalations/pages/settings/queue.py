"""The settings page of one queue, for its managers. It is one form, which saves the sections that changed."""

from typing import Any

from django.conf import settings
from django.forms import BoundField
from django.http import HttpResponse

from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import MANAGER
from escalations.notifications.recipients import Audience
from escalations.notifications.rota_status import rota_statuses
from escalations.pages.settings.fields import add_refusal
from escalations.pages.settings.form_actions import Checked, Done, respond
from escalations.pages.settings.queue_sections import SECTIONS, Section
from escalations.schemas.escalations import QueueChanges
from escalations.schemas.queue_timing import time_zones
from loose_ends.core.refusals import Invalid
from reviewers.grants import Role
from reviewers.models import ON_CALL, Queue
from reviewers.queues import change_queue, get_queue
from transactions.schemas.parsing import read


@page("GET POST", MANAGER)
def queue_settings(request: Visit, slug: str) -> HttpResponse:
    submitted: list[Section] = []

    def queue() -> Queue:
        return get_queue(slug, actor=request.user, role=Role.MANAGER)

    def stored_fields() -> list[BoundField]:
        stored = queue()
        return [field for section in SECTIONS for field in section(stored)]

    def sections(stored: Queue) -> list[Section]:
        data = request.POST if request.POST.get("do") == "save" else None
        return [section(stored).bound_if_edited(data) for section in SECTIONS]

    def context() -> dict[str, Any]:
        stored = queue()
        contacts = {entry for entry in stored.chain if not entry.startswith(ON_CALL)}
        reachable = {person.email for person in Audience(stored).resolve(contacts)}
        return {
            "queue": stored,
            "sections": submitted or sections(stored),
            "has_mail": settings.EMAIL_ENABLED,
            "time_zones": time_zones().values(),
            "without_grant": sorted(contacts - reachable),
            "rotas": rota_statuses(stored),
        }

    def save() -> Done:
        submitted.extend(sections(queue()))
        edited = [form for form in submitted if form.is_bound]
        for form in edited:
            if form.is_valid():
                try:
                    changes = read(QueueChanges, form.changes()).changes()
                    change_queue(slug, changes, actor=request.user, with_rotas=True)
                except Invalid as refusal:
                    add_refusal(form, refusal)
        # Raising from here on rolls back the sections that were valid.
        if refused := [form for form in edited if form.errors]:
            raise Invalid("", " ".join(f"{form.title}: {form.first_error()}" for form in refused))
        for form in edited:
            form.confirm(request)
        titles = ", ".join(form.title.lower() for form in edited)
        return Done(f"Saved {titles}." if edited else "There were no changes to save.")

    return respond(request, "settings/queue.html", context, {"save": Checked(save, edits=stored_fields)})
