"""The inbox, and keeping it current without moving its rows."""

from contextlib import suppress
from http import HTTPStatus
from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string

from escalations.pages.declaring import Visit, page, roles
from escalations.pages.listing import PAGE_SIZE, Listing, for_rows, links, visible
from escalations.permissions import VIEWER
from transactions.wire.reading import digest


def list_context(request: Visit) -> dict[str, Any]:
    listing = Listing.of(request)
    return {
        "listing": listing,
        "shown": ",".join(row.pk.hex for row in listing.rows),
        "has_queues": bool(roles(request)),
    }


@page("GET", VIEWER)
def inbox(request: Visit) -> HttpResponse:
    return render(request, "inbox/page.html", list_context(request))


@page("GET", VIEWER)
def inbox_changes(request: Visit) -> HttpResponse:
    """Refreshes the rows that are shown where they are. New ones are only counted, until the reader asks."""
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
