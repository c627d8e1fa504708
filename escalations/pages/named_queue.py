"""The `queue` in a page's query string. An empty page for a queue out of reach would read as an all-clear."""

from escalations.http.page_decorator import Visit, roles
from escalations.selectors.filters import Filters
from loose_ends.core.refusals import Forbidden, NotFound
from reviewers.grants import Role
from reviewers.models import Queue


def role_in_named_queue(request: Visit, filters: Filters) -> Role | None:
    """Return the user's role in the queue, or None if it is missing or hidden. No queue asks for no role."""
    if not (slug := filters.given.get("queue", "").lower()):
        return max(Role)
    return roles(request).get(Queue.with_deleted.filter(slug=slug).values_list("pk", flat=True).first() or 0)


def require_named_queue(request: Visit, role: Role = Role.VIEWER) -> None:
    held = role_in_named_queue(request, Filters.of(request.GET))
    if held is None:
        raise NotFound
    if held < role:
        raise Forbidden(f"This needs the {role} role in that queue.")
