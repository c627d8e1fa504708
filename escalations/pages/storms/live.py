"""Render a page whose body htmx refreshes by polling, and choose the frame for its dialogs."""

import re
from http import HTTPStatus
from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string

from escalations.http.page_decorator import Visit
from escalations.pages.inbox.listing import links
from transactions.schemas.parsing import digest

_ADDED_UP_PER_SECOND = 5000
# The CSRF token differs in every response, so it is removed before bodies are compared.
_CSRF_TOKEN = re.compile(r'name="csrfmiddlewaretoken" value="\w+"')


def dialog_frame(request: Visit) -> str:
    return "dialogs/modal_frame.html" if request.htmx else "dialogs/page_frame.html"


def live_page(
    request: Visit, template: str, context: dict[str, Any], *, title: str, busy: bool, size: int = 0
) -> HttpResponse:
    """Render the page, or for a poll only its body, or 204 if the body is unchanged.

    `size` is the number of escalations that the page aggregates. Larger pages are polled less often.
    """
    seconds = max(1 if busy else 5, size // _ADDED_UP_PER_SECOND)
    body = render_to_string(template, context, request)
    query, seen = request.GET.copy(), digest([_CSRF_TOKEN.sub("", body), seconds])
    if request.htmx.target == "live" and query.get("seen") == seen:
        return HttpResponse(status=HTTPStatus.NO_CONTENT)
    query["seen"] = seen
    frame = {
        "body": body,
        "title": title,
        "seconds": seconds,
        "poll_url": f"{request.path}?{query.urlencode()}",
    }
    if request.htmx.target != "live":
        return render(request, "storms/page.html", frame)
    views, queues = links(request, None)
    return render(request, "storms/live.html", frame | {"links": [*views, *queues]})
