"""Narrowing a list of escalations by what a URL asks for."""

from django.db.models import QuerySet

from escalations.models import Escalation
from escalations.search import matching
from escalations.vocabulary import State
from reviewers.queues import find_queue
from reviewers.refusals import Invalid
from transactions.wire.values import plain_word


def filtered(
    rows: QuerySet[Escalation], *, queue: str = "", state: str = "", q: str = ""
) -> QuerySet[Escalation]:
    """A queue that does not exist gives the same empty list as one that the reader has no grant on."""
    if queue:
        found = find_queue(queue)
        rows = rows.filter(queue=found) if found else rows.none()
    if states := {plain_word(name) for name in state.split(",")} - {""}:
        if not states <= set(State):
            raise Invalid("state", f"Give one or more of: {', '.join(State)}.")
        rows = rows.filter(state__in=states)
    return matching(rows, q)
