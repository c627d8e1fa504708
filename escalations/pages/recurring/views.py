"""The views that list recurring failures, and show or change one."""

from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import Any
from uuid import UUID

from django.core.paginator import Paginator
from django.db.models import Count, Exists, OuterRef, QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from escalations.actions.review.recurring import add_failure_note, change_failure, may_change
from escalations.http.page_decorator import Visit, page, roles
from escalations.http.permissions import REVIEWER, VIEWER
from escalations.models import Escalation, RecurringFailure
from escalations.models.choices import RecurringStatus
from escalations.pages.forms import NoteForm, PageForm, TextField
from escalations.pages.inbox.listing import PAGE_SIZE, for_rows
from escalations.pages.recurring.trend import bars, figures
from escalations.pages.reports.query import chips, given_filters
from escalations.reports.measures import DIMENSIONS
from escalations.reports.scope import Where
from escalations.schemas.escalations import Note
from escalations.schemas.findings import RecurringChanges
from escalations.selectors import recurring
from escalations.selectors.filters import Filters
from loose_ends.core.refusals import Invalid
from reviewers.grants import Role, people_with
from transactions.schemas.parsing import read

_STATUSES = {
    RecurringStatus.OPEN: "Nobody is working on it.",
    RecurringStatus.FIXING: "Its owner is working on it.",
    RecurringStatus.FIXED: "It reopens, and its owner is told, if it comes back.",
    RecurringStatus.TOLERATED: "It will not be fixed. It is still counted.",
}
TO_FIX = [RecurringStatus.OPEN, RecurringStatus.FIXING]
_VIEWS = {
    "": ("To fix", TO_FIX),
    "fixed": ("Fixed", [RecurringStatus.FIXED]),
    "tolerated": ("Tolerated", [RecurringStatus.TOLERATED]),
}
_MOST_ENTRIES = 200
_EDITABLE = ("owner", "status", "fix_url")


class FailureForm(PageForm):
    """The editable fields of a recurring failure, each with its value when the page was opened."""

    owner, was_owner = TextField(), TextField()
    status, was_status = TextField(), TextField()
    fix_url, was_fix_url = TextField(), TextField()

    def changes(self) -> dict[str, str]:
        """Return only what this user changed, so that a stale page cannot mark a reopened failure fixed."""
        return {name: self.value(name) for name in _EDITABLE if self.value(name) != self.value(f"was_{name}")}


@page("GET", VIEWER)
def failures_page(request: Visit) -> HttpResponse:
    where = given_filters(request, DIMENSIONS, Role.VIEWER)
    visible = narrowed(recurring.visible_failures(request.user), where)
    view = request.GET["view"] if request.GET.get("view") in _VIEWS else ""
    counts = dict(visible.values_list("status").annotate(Count("pk")))
    rows = visible.filter(status__in=_VIEWS[view][1]).order_by("-times_reopened", "-pk")
    shown = Paginator(rows, PAGE_SIZE).get_page(request.GET.get("page"))
    context = {
        "view": view,
        "views": [
            (name, label, sum(counts.get(status, 0) for status in statuses))
            for name, (label, statuses) in _VIEWS.items()
        ],
        "shown": shown,
        "queue": where.get("queue", ""),
        "chips": chips(request, where),
        "rows": failure_rows(list(shown)),
    }
    return render(request, "recurring/list.html", context)


@page("GET", VIEWER)
def failure_page(request: Visit, failure_id: UUID) -> HttpResponse:
    return _show(request, failure_id)


@page("POST", REVIEWER)
def change(request: Visit, failure_id: UUID) -> HttpResponse:
    form = FailureForm(request.POST)
    try:
        if changed := form.changes():
            change_failure(failure_id, read(RecurringChanges, changed), actor=request.user)
    except Invalid as refusal:
        return _show(request, failure_id, refusal, form.values())
    return redirect("recurring_failure", failure_id)


@page("POST", REVIEWER)
def add_note(request: Visit, failure_id: UUID) -> HttpResponse:
    if text := NoteForm(request.POST).value("text"):
        add_failure_note(failure_id, read(Note, {"text": text}), actor=request.user)
    return redirect("recurring_failure", failure_id)


def narrowed(failures: QuerySet[RecurringFailure], where: Where) -> QuerySet[RecurringFailure]:
    """Keep the failures that have an escalation matching a report's filters."""
    if not where:
        return failures
    matching = Filters.of(where).narrow(
        Escalation.objects.filter(queue=OuterRef("queue"), cause=OuterRef("cause"))
    )
    return failures.filter(Exists(matching))


def failure_rows(failures: Sequence[RecurringFailure]) -> list[dict[str, Any]]:
    """Return the rows for recurring/table.html."""
    trends = recurring.trends(failures)
    return [
        {
            "failure": each,
            "trend": trends[each.pk],
            "bars": bars(trends[each.pk]),
            "figures": figures(each, trends[each.pk]),
        }
        for each in failures
    ]


def older_page(request: Visit, escalations: QuerySet[Escalation]) -> dict[str, Any]:
    """Return one page of escalations, newest first, and the id before which the next page starts."""
    with suppress(ValueError):
        escalations = escalations.filter(pk__lt=UUID(request.GET.get("before", "")))
    rows = list(for_rows(escalations.order_by("-pk"))[: PAGE_SIZE + 1])
    return {"rows": rows[:PAGE_SIZE], "before": rows[-2].pk if len(rows) > PAGE_SIZE else None}


def _show(
    request: Visit, failure_id: UUID, refusal: Invalid | None = None, typed: dict[str, str] | None = None
) -> HttpResponse:
    failure = recurring.get_failure(failure_id, actor=request.user)
    role, trend = roles(request)[failure.queue_id], recurring.trends([failure])[failure.pk]
    entries = list(failure.entries.select_related("reviewer").order_by("-pk")[:_MOST_ENTRIES])
    fixed_on = {timezone.localdate(each.at) for each in entries if each.status == RecurringStatus.FIXED}
    people = list(people_with(failure.queue, Role.REVIEWER).order_by("email").values_list("email", flat=True))
    stored = {"owner": failure.owner.email, "status": failure.status, "fix_url": failure.fix_url}
    context = {
        "failure": failure,
        "status_entry": failure.entries.exclude(status="").select_related("reviewer").order_by("-pk").first(),
        "trend": trend,
        "bars": bars(trend, fixed_on),
        "figures": figures(failure, trend),
        "most": max(count for _, count in trend.days),
        "entries": entries,
        "people": people,
        "statuses": list(_STATUSES.items()),
        "can_review": role >= Role.REVIEWER,
        "can_change": may_change(failure, request.user, role),
        "stored": {name: typed[f"was_{name}"] for name in stored} if typed else stored,
        "typed": typed or stored,
        "refusal": refusal,
        **older_page(request, recurring.escalations_of(failure.queue_id, failure.cause)),
    }
    return render(request, "recurring/one.html", context, status=refusal.status if refusal else HTTPStatus.OK)
