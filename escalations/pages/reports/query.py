"""Read the filters in the query string of a report page, and build links that change them."""

from collections.abc import Iterable
from typing import Any
from urllib.parse import urlencode

from escalations.http.page_decorator import Visit, roles
from escalations.pages.named_queue import require_named_queue
from escalations.reports.scope import Scope, managed
from escalations.selectors.filters import Filters
from reviewers.grants import Role
from reviewers.models import Queue

_USUAL_ROWS, _MOST_ROWS = 25, 1000


def rows_wanted(request: Visit) -> int:
    """Return how many rows to show in a table of groups."""
    return _MOST_ROWS if request.GET.get("rows") == "more" else _USUAL_ROWS


def scope_of(request: Visit, names: Iterable[str]) -> Scope:
    require_named_queue(request, Role.MANAGER)
    given = Filters.of(request.GET).given
    return Scope(managed(roles(request)), {name: given[name] for name in names if name in given})


def url_with(request: Visit, changes: dict[str, str]) -> str:
    """Return this page's URL with some parameters changed and paging reset. Empty values are removed."""
    wanted = {name: request.GET.get(name, "") for name in request.GET if name != "after"} | changes
    return f"{request.path}?{urlencode({name: value for name, value in wanted.items() if value})}"


def heading_context(request: Visit, scope: Scope) -> dict[str, Any]:
    """Return the template context for the heading and filters that all report pages share."""
    queues = Queue.objects.filter(pk__in=scope.queues).order_by("slug").values_list("slug", flat=True)
    narrowed = [name for name in ("workflow", "system", "agent", "pattern") if name in scope.where]
    return {
        "queues": list(queues),
        "most_rows": rows_wanted(request),
        "more_rows": url_with(request, {"rows": "more"}) if rows_wanted(request) == _USUAL_ROWS else "",
        "queue": scope.where.get("queue", "").lower(),
        "chips": [(name, scope.where[name], url_with(request, {name: ""})) for name in narrowed],
    }
