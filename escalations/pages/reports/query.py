"""Read the filters in the query string of a report page, and build links that change them."""

from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import urlencode

from django.urls import reverse
from django.utils import timezone

from escalations.http.page_decorator import Visit, roles
from escalations.pages.inbox.filter_words import chip_text
from escalations.pages.named_queue import require_named_queue
from escalations.reports.measures import DIMENSIONS
from escalations.reports.scope import Scope, managed
from escalations.selectors.filters import Filters
from reviewers.grants import Role
from reviewers.models import Queue

_USUAL_ROWS, _MOST_ROWS = 25, 1000
# The filters that each page takes, by the name of its URL. Review and recurring failures have no period.
FILTERS_TAKEN = {
    "review": DIMENSIONS,
    "recurring": DIMENSIONS,
    "reconciliation": (*DIMENSIONS, "from", "to"),
    "report": (*DIMENSIONS, "from", "to"),
    "definitions": (*DIMENSIONS, "from", "to"),
}
_CHIPS = ("workflow", "system", "agent", "pattern", "from", "to")


def rows_wanted(request: Visit) -> int:
    """Return how many rows to show in a table of groups."""
    return _MOST_ROWS if request.GET.get("rows") == "more" else _USUAL_ROWS


def scope_of(request: Visit, names: Iterable[str]) -> Scope:
    where = given_filters(request, names, Role.MANAGER)
    return Scope(managed(roles(request)), where, of_administrator=request.user.is_superuser)


def given_filters(request: Visit, names: Iterable[str], role: Role) -> dict[str, str]:
    """Return the named filters that the URL gives. Refuse a queue in which the user lacks `role`."""
    require_named_queue(request, role)
    given = Filters.of(request.GET).given
    return {name: given[name] for name in names if name in given}


def url_with(request: Visit, changes: dict[str, str]) -> str:
    """Return this page's URL with some parameters changed and paging reset. Empty values are removed."""
    wanted = {name: request.GET.get(name, "") for name in request.GET if name != "after"} | changes
    return f"{request.path}?{urlencode({name: value for name, value in wanted.items() if value})}"


def report_url(name: str, filters: Mapping[str, Any]) -> str:
    """Return the URL of one of the managers' pages, with those of `filters` that it takes."""
    query = urlencode({each: filters[each] for each in FILTERS_TAKEN[name] if filters.get(each)})
    return reverse(name) + (f"?{query}" if query else "")


def chips(request: Visit, where: Mapping[str, str]) -> list[tuple[str, str, str, str]]:
    """Return the name, value, words and removal URL of each filter that has no field of its own."""
    return [
        (name, value, chip_text(name, value), url_with(request, {name: ""}))
        for name in _CHIPS
        if (value := where.get(name))
    ]


def heading_context(request: Visit, scope: Scope) -> dict[str, Any]:
    """Return the template context for the heading and filters that all report pages share."""
    queues = Queue.objects.filter(pk__in=scope.queues).order_by("slug").values_list("slug", flat=True)
    return {
        "queues": list(queues),
        "most_rows": rows_wanted(request),
        "more_rows": url_with(request, {"rows": "more"}) if rows_wanted(request) == _USUAL_ROWS else "",
        "queue": scope.where.get("queue", "").lower(),
        "chips": chips(request, scope.where),
        "zone": timezone.get_current_timezone_name().replace("_", " "),
        "now": timezone.now(),
    }
