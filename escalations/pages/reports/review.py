"""The manager's review page: what is unresolved, for how much, and whose it is."""

from typing import Any
from urllib.parse import urlencode

from django.db.models import F, OuterRef, Subquery
from django.db.models.functions import Left
from django.db.models.lookups import Exact
from django.http import HttpResponse
from django.shortcuts import render

from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import ANY_MANAGER
from escalations.models import Escalation, Event, RecurringFailure
from escalations.models.choices import EventKind, RecurringStatus
from escalations.models.escalation import IN_QUESTION
from escalations.pages.inbox.listing import for_rows
from escalations.pages.recurring.views import TO_FIX, failure_rows, narrowed
from escalations.pages.reports.query import heading_context, scope_of
from escalations.reports.measures import DIMENSIONS
from escalations.reports.scope import Scope
from escalations.reports.snapshot import read_in_parallel
from escalations.reports.stakes import at_stake
from escalations.reports.unresolved import unresolved

_MOST_TO_SIGN = 10
_MOST_RECURRING = 5
_NEEDS_ATTENTION = {
    "late_to_close": ("Past the time to close", "late"),
    "late_to_claim": ("Past the time to claim", "late"),
    "urgent": ("Urgent and unclaimed", "urgent"),
    "awaiting_approval": ("Needs a second person", "awaiting_approval"),
    "unreconciled": ("Not as intended", "unreconciled"),
}


@page("GET", ANY_MANAGER)
def review(request: Visit) -> HttpResponse:
    scope = scope_of(request, DIMENSIONS)
    unsigned = scope.within({"needs_sign_off": "yes"})

    def counts_context() -> dict[str, Any]:
        now = unresolved(scope)
        figures, ages = now.figures, now.ages
        return {
            "figures": figures,
            "ages": ages,
            "most_of_an_age": max(figure.count for _, figure in ages),
            "pressing": [
                (*words, figures[name]) for name, words in _NEEDS_ATTENTION.items() if figures[name].count
            ],
            "owners": {"assignee": now.assignees, "queue": now.queues},
            **unsigned.tally(
                {"unsigned": {}, "in_question": {"in_question": "yes"}, "samples": {"sample": "yes"}}
            ),
            "to_sign": _to_sign(unsigned),
            "stakes": at_stake(scope),
        }

    context, recurring = read_in_parallel(counts_context, lambda: _recurring_context(scope))
    stakes = context["stakes"]
    context |= {"stakes": stakes.in_all, "is_shared": stakes.is_shared, "query": urlencode(scope.where)}
    for name, holders in context.pop("owners").items():
        context[f"by_{name}"] = [(each, stakes.of(name, each.pk, each.scope)) for each in holders]
    return render(request, "reports/review.html", context | recurring | heading_context(request, scope))


def _to_sign(unsigned: Scope) -> list[Escalation]:
    """Return the closings to sign off first: those in question, and then the oldest."""
    closing = Event.objects.filter(escalation=OuterRef("pk"), kind=EventKind.CLOSED)
    oldest_first = for_rows(unsigned.rows.order_by("closed_at", "pk")).annotate(
        closer=Subquery(closing.values("reviewer__email")[:1]),
        why=Subquery(closing.values(short=Left("text", 201))[:1]),
    )
    # Each of the two queries follows an index. One that sorted by both would read every closing.
    in_question = list(oldest_first.filter(IN_QUESTION)[:_MOST_TO_SIGN])
    return [*in_question, *oldest_first.exclude(IN_QUESTION)[: _MOST_TO_SIGN - len(in_question)]]


def _recurring_context(scope: Scope) -> dict[str, Any]:
    """Return the context for the recurring failures still to fix, those that nobody has started on first."""
    to_fix = narrowed(RecurringFailure.objects.filter(queue__in=scope.queues, status__in=TO_FIX), scope.where)
    ordered = to_fix.select_related("queue", "owner").order_by(
        Exact(F("status"), RecurringStatus.FIXING.value), "-times_reopened", "-pk"
    )
    found = list(ordered[: _MOST_RECURRING + 1])
    return {"recurring": failure_rows(found[:_MOST_RECURRING]), "more_recur": len(found) > _MOST_RECURRING}
