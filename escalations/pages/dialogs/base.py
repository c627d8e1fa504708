"""What every preview shares: it opens over the page or as one, and a refusal keeps what was typed."""

from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.utils.dateparse import parse_datetime
from django_htmx.http import trigger_client_event

from escalations.domain.situation import Situation
from escalations.http.page_decorator import Visit
from escalations.pages.detail.timeline import events_to_show
from escalations.pages.detail.views import number, situation_of
from loose_ends.core.refusals import Invalid, Refusal

_MOST_CHANGES = 8


def show_dialog(
    request: Visit, template: str, situation: Situation, refusal: Refusal | None = None, **context: Any
) -> HttpResponse:
    """If the visitor last saw an older revision, it says what changed and moves the form to the new one."""
    escalation = situation.escalation
    seen = request.POST.get("revision", "") if request.method == "POST" else str(number(request, "revision"))
    is_behind = seen.isascii() and seen.isdigit() and len(seen) < 10 and 0 < int(seen) < escalation.revision
    changes = (
        list(events_to_show(escalation.pk).filter(revision__gt=seen)[:_MOST_CHANGES]) if is_behind else []
    )
    context |= {
        "frame": "dialogs/over_page.html" if request.htmx else "dialogs/as_page.html",
        "situation": situation,
        "escalation": escalation,
        "typed": request.POST,
        "refusal": refusal,
        "problem": refusal.problem if isinstance(refusal, Invalid) else refusal and refusal.detail,
        "changes": changes[::-1],
    }
    return render(request, template, context, status=refusal.status if refusal else HTTPStatus.OK)


def show_refusal(request: Visit, escalation_id: UUID, refusal: Refusal) -> HttpResponse:
    """For an action that has no form to return to."""
    return show_dialog(request, "dialogs/refused.html", situation_of(request, escalation_id), refusal)


def done(request: Visit, escalation_id: UUID) -> HttpResponse:
    if not request.htmx:
        return redirect("escalation", escalation_id)
    return trigger_client_event(HttpResponse(), "acted")


def decided(request: Visit, escalation_id: UUID) -> HttpResponse:
    """Like `done`, when the visitor has nothing more to do here and the inbox may open the next one."""
    follow = reverse("follow", args=[escalation_id])
    return trigger_client_event(done(request, escalation_id), "decided", {"follow": follow})


def typed_text(request: Visit, name: str) -> str:
    return request.POST.get(name, "").replace("\r\n", "\n").strip()


def local_time(moment: datetime) -> str:
    """As a datetime-local control holds it."""
    return f"{timezone.localtime(moment):%Y-%m-%dT%H:%M:%S}"


def typed_time(request: Visit, name: str, *, past: bool = False) -> datetime:
    """A time with no offset is in the reader's zone, which the form names beside it.

    When the clocks go back, an hour comes twice. The nearer one on the right side of now is meant.
    """
    try:
        moment = parse_datetime(typed_text(request, name))
        if moment is None:
            raise ValueError
        zone = moment.tzinfo or timezone.get_current_timezone()
        first, second = sorted(moment.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    except (ValueError, OverflowError):
        raise Invalid(name, "Enter a valid date and time.") from None
    if past:
        return second if second <= timezone.now() else first
    return first if first > timezone.now() else second
