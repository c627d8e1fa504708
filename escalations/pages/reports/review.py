"""The manager's review page, the sign-off dialog, and the export of an escalation list."""

from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import F, OuterRef, Subquery
from django.db.models.functions import Left
from django.db.models.lookups import Exact
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render

from escalations.actions.review.sign_off import sign_off
from escalations.domain.situation import Situation
from escalations.domain.summary import answers
from escalations.http.export import export
from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import ANY_MANAGER, MANAGER
from escalations.models import Event, RecurringFailure
from escalations.models.choices import EventKind, RecurringStatus
from escalations.pages.detail.timeline import events_to_show
from escalations.pages.dialogs.base import Dialog, done
from escalations.pages.forms import PageForm, TextField
from escalations.pages.inbox.listing import Listing, for_rows
from escalations.pages.recurring.views import TO_FIX, failure_rows
from escalations.pages.reports.query import heading_context, scope_of
from escalations.reports.scope import Scope
from escalations.reports.snapshot import read_in_parallel
from escalations.reports.unresolved import at_stake, unresolved
from escalations.schemas.escalations import SigningOff
from transactions.schemas.parsing import read

_MOST_TO_SIGN = 10
_MOST_RECURRING = 5
_NEEDS_ATTENTION = {
    "late_to_close": ("Past the time to close", "late"),
    "late_to_claim": ("Past the time to claim", "late"),
    "urgent": ("Urgent and unclaimed", "urgent"),
    "awaiting_approval": ("Awaiting a second person", "awaiting_approval"),
    "unreconciled": ("Open reconciliation failures", "unreconciled"),
}


@page("GET", ANY_MANAGER)
def review(request: Visit) -> HttpResponse:
    scope = scope_of(request, ["queue"])
    unsigned = scope.within({"needs_sign_off": "yes"})
    closing = Event.objects.filter(escalation=OuterRef("pk"), kind=EventKind.CLOSED)
    to_sign = for_rows(unsigned.rows).annotate(
        closer=Subquery(closing.values("reviewer__email")[:1]),
        why=Subquery(closing.values(short=Left("text", 201))[:1]),
    )

    def open_context() -> dict[str, Any]:
        now = unresolved(scope)
        figures, ages = now.figures, now.ages
        return {
            "figures": figures,
            "ages": ages,
            "most_of_an_age": max(figure.count for _, figure in ages),
            "pressing": [
                (*words, figures[name]) for name, words in _NEEDS_ATTENTION.items() if figures[name].count
            ],
            "stakes": at_stake(scope),
            "owners": [("Queue", now.queues), ("Assignee", now.assignees)],
        }

    def to_do_context() -> dict[str, Any]:
        return {
            **unsigned.tally({"unsigned": {}, "samples": {"sample": "yes"}}),
            "to_sign": list(to_sign.order_by("closed_at", "pk")[:_MOST_TO_SIGN]),
            **_recurring_context(scope),
        }

    still_open, to_do = read_in_parallel(open_context, to_do_context)
    return render(request, "reports/review.html", still_open | to_do | heading_context(request, scope))


def _recurring_context(scope: Scope) -> dict[str, Any]:
    """Return the context for the recurring failures still to fix, those that nobody has started on first."""
    to_fix = RecurringFailure.objects.filter(queue__in=scope.queues, status__in=TO_FIX)
    if slug := scope.where.get("queue"):
        to_fix = to_fix.filter(queue__slug=slug.lower())
    ordered = to_fix.select_related("queue", "owner").order_by(
        Exact(F("status"), RecurringStatus.FIXING.value), "-times_reopened", "-pk"
    )
    found = list(ordered[: _MOST_RECURRING + 1])
    return {"recurring": failure_rows(found[:_MOST_RECURRING]), "more_recur": len(found) > _MOST_RECURRING}


class SignOffDialog(Dialog):
    template, permission = "dialogs/sign_off.html", MANAGER

    revision = TextField()
    reason = TextField()
    from_review = forms.BooleanField(required=False)

    def submit(self) -> HttpResponse:
        posted = {name: self.value(name) for name in ("revision", "reason")}
        sign_off(self.escalation_id, read(SigningOff, posted), actor=self.request.user)
        if not self._is_from_review():
            return done(self.request, self.escalation_id)
        messages.success(self.request, "Signed off.")
        return redirect("review")

    def context(self, situation: Situation) -> dict[str, Any]:
        closing = events_to_show(self.escalation_id).filter(kind=EventKind.CLOSED).first()
        return {"answers": answers(situation), "closing": closing, "from_review": self._is_from_review()}

    def _is_from_review(self) -> bool:
        return "from_review" in self.request.GET or self.value("from_review")


class FormatForm(PageForm):
    # A button with no value: it is posted as "" when pressed, and is None otherwise.
    jsonl = forms.Field(required=False)


@page("POST", ANY_MANAGER)
def export_list(request: Visit) -> HttpResponseBase:
    """Export the whole list that the query string describes. It is a POST because it is audited."""
    listing = Listing.of(request)
    asked = {"list": listing.title, **listing.filters.given}
    is_csv = FormatForm(request.POST).value("jsonl") is None
    return export(listing.matching, "csv" if is_csv else "jsonl", asked, actor=request.user)
