"""The banner that reports on a decision after the inbox has moved on to the next case."""

from http import HTTPStatus
from uuid import UUID

from django.db.models.functions import Left
from django.http import HttpResponse
from django.shortcuts import render

from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import VIEWER
from escalations.models import Event, Remediation
from escalations.models.choices import EventKind
from escalations.pages.inbox.listing import for_rows, visible


@page("GET", VIEWER)
def follow(request: Visit, escalation_id: UUID) -> HttpResponse:
    """Render the banner, or answer its poll with 204 so that a screen reader does not repeat it."""
    found = visible(request).filter(pk=escalation_id)
    row = for_rows(found).annotate(reference=Left("transaction__external_id", 61)).get()
    if request.GET.get("state") == row.state:
        return HttpResponse(status=HTTPStatus.NO_CONTENT)
    decisions = Remediation.objects.filter(escalation=row, decided_by__isnull=False)
    kind = decisions.order_by("-created_at", "-pk").values_list("kind", flat=True).first()
    by_hand = Event.objects.filter(escalation=row, kind=EventKind.CLOSED, reviewer=request.user).exists()
    context = {"row": row, "kind": kind, "closed_by_hand": by_hand}
    return render(request, "inbox/decided_status.html", context)
