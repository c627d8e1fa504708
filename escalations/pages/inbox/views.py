"""The views of the inbox and its live updates."""

from contextlib import suppress
from http import HTTPStatus
from typing import Any
from uuid import UUID

from django.db.models.functions import Left
from django.http import HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string

from escalations.http.page_decorator import Visit, page, roles
from escalations.http.permissions import VIEWER
from escalations.models import Escalation, SearchReindex
from escalations.models.choices import Severity, State
from escalations.pages.inbox.filter_words import filter_name, filter_value
from escalations.pages.inbox.listing import (
    PAGE_SIZE,
    Listing,
    for_rows,
    links,
    saved_views_of,
    slugs_of,
    visible,
)
from escalations.pages.inbox.sorting import SORTS
from escalations.reports.scope import managed
from loose_ends_client.rules import Retry
from transactions.schemas.parsing import digest

_SUGGESTED_FROM = 1000
_TEXT_FILTERS = {
    "q",
    "workflow",
    "agent",
    "assignee",
    "currency",
    "min_amount",
    "max_amount",
    "older_than",
    "newer_than",
}


def list_context(request: Visit) -> dict[str, Any]:
    listing = Listing.of(request)
    given = listing.filters.given
    choices: dict[str, list[str]] = {
        "queue": [slug for _, slug in slugs_of(list(roles(request)))],
        "state": list(State),
        "verdict": list(Retry),
        "severity": list(Severity),
    }
    return {
        "listing": listing,
        "shown": ",".join(row.pk.hex for row in listing.rows),
        "has_queues": bool(roles(request)),
        "filter_choices": [_control(name, values, given.get(name, "")) for name, values in choices.items()],
        "is_reindexing": "q" in given and SearchReindex.objects.exists(),
        # Filters that came with a link and have no control of their own.
        "kept": [(name, text) for name, text in given.items() if name not in {*_TEXT_FILTERS, *choices}],
        "manages": bool(managed(roles(request))),
        "manages_all": len(managed(roles(request))) == len(roles(request)),
        "sorts": SORTS,
        "saved_as": next(
            (v for v in saved_views_of(request.user.pk) if v.query == listing.first_page.query), None
        ),
        "needs_guide": request.user.is_superuser and not listing.rows and not Escalation.objects.exists(),
    }


def _control(name: str, values: list[str], chosen: str) -> tuple[str, str, dict[str, str], str]:
    """Return a select's name, label, options and value. A value that came with a link becomes an option."""
    options = {value: filter_value(name, value) for value in filter(None, [*values, chosen])}
    return name, filter_name(name), options, chosen


@page("GET", VIEWER)
def inbox(request: Visit) -> HttpResponse:
    context = list_context(request)
    status = HTTPStatus.NOT_FOUND if context["listing"].lacks_queue else HTTPStatus.OK
    return render(request, "inbox/page.html", context, status=status)


@page("GET", VIEWER)
def inbox_changes(request: Visit) -> HttpResponse:
    """Answer a poll by updating the visible rows in place. New rows are only counted, so nothing moves."""
    listing, shown = Listing.of(request), []
    for text in request.GET.get("shown", "").split(",")[:PAGE_SIZE]:
        with suppress(ValueError):
            shown.append(UUID(text))
    views, queues = links(request, listing)
    context = {
        "listing": listing,
        "rows": for_rows(visible(request).filter(pk__in=shown)).order_by("pk"),
        "links": [*views, *queues],
        "new": sum(row.pk not in shown for row in listing.rows),
    }
    changes = render_to_string("inbox/changes.html", context, request)
    if digest(changes) == request.GET.get("seen"):
        return HttpResponse(status=HTTPStatus.NO_CONTENT)
    poll = {"listing": listing, "shown": ",".join(pk.hex for pk in shown), "seen": digest(changes)}
    return HttpResponse(render_to_string("inbox/poll.html", poll) + changes)


@page("GET", VIEWER)
def suggestions(request: Visit) -> HttpResponse:
    """Suggest filter values, taken from the newest escalations that the user can read."""
    columns = (Left("transaction__workflow", 100), "agent__name", "assignee__email")
    newest = list(visible(request).order_by("-pk").values_list(*columns)[:_SUGGESTED_FROM])
    names = [sorted({row[column] for row in newest if row[column]}) for column in range(len(columns))]
    lists = zip(("workflows", "agents", "assignees"), names, strict=True)
    return render(request, "inbox/suggestions.html", {"lists": lists})
