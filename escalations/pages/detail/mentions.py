"""Autocompletion of the people who can be mentioned in a note."""

from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render

from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import REVIEWER
from escalations.notifications.mentions import mentionable
from escalations.selectors.access import get_escalation

_MOST = 8


@page("GET", REVIEWER)
def people_to_mention(request: Visit, escalation_id: UUID) -> HttpResponse:
    queue = get_escalation(escalation_id, actor=request.user, whole=False).queue
    typed = request.GET.get("q", "").strip().lower()
    found = [email for email in mentionable(queue) if typed in email and email != request.user.email]
    found.sort(key=lambda email: not email.startswith(typed))
    context = {"emails": found[:_MOST], "more": len(found[_MOST:]), "queue": queue}
    return render(request, "escalation/mentions.html", context)
