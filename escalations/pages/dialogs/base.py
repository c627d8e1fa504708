"""What all dialogs share. A dialog opens as a modal with htmx, and as a full page without it."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Any, ClassVar
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django_htmx.http import trigger_client_event

from escalations.domain.situation import Situation
from escalations.http.page_decorator import View, Visit, page
from escalations.http.permissions import REVIEWER, Permission
from escalations.pages.detail.timeline import events_to_show
from escalations.pages.detail.views import situation_of
from escalations.pages.forms import IdField, PageForm, TextField
from loose_ends.core.refusals import Conflict, Invalid, Refusal
from transactions.schemas.parsing import RequestT, read

_MOST_CHANGES = 8


class Dialog(PageForm):
    """A form that runs one action on an escalation. If the action refuses, the form is shown again.

    A subclass declares its fields and `template`, and defines `submit`.
    """

    template: ClassVar[str]
    permission: ClassVar[Permission] = REVIEWER

    def __init__(self, request: Visit, escalation_id: UUID) -> None:
        super().__init__(request.POST)
        self.request, self.escalation_id = request, escalation_id

    @classmethod
    def as_view(cls) -> View:
        @page("GET POST", cls.permission)
        def view(request: Visit, escalation_id: UUID) -> HttpResponse:
            dialog, refusal = cls(request, escalation_id), None
            if request.method == "POST":
                try:
                    return dialog.submit()
                except (Conflict, Invalid) as error:
                    refusal = error
            situation = situation_of(request, escalation_id)
            return show_dialog(request, cls.template, situation, refusal, **dialog.context(situation))

        return view

    def submit(self) -> HttpResponse:
        raise NotImplementedError

    def context(self, situation: Situation) -> dict[str, Any]:
        return {}

    def run(self, action: Callable[..., object], schema: type[RequestT]) -> HttpResponse:
        """Pass the form's values to an action, as the API passes a request body, and close the dialog."""
        action(self.escalation_id, read(schema, self.values()), actor=self.request.user)
        return done(self.request, self.escalation_id)


class ReasonForm(PageForm):
    reason = TextField()


class RevisionForm(PageForm):
    """The revision of the escalation that the user last saw."""

    revision = IdField()


def show_dialog(
    request: Visit, template: str, situation: Situation, refusal: Refusal | None = None, **context: Any
) -> HttpResponse:
    """Render a dialog at the current revision, listing the events since the one that the user last saw."""
    escalation = situation.escalation
    seen = RevisionForm(request.POST if request.method == "POST" else request.GET).value("revision")
    is_behind = 0 < seen < escalation.revision
    changes = (
        list(events_to_show(escalation.pk).filter(revision__gt=seen)[:_MOST_CHANGES]) if is_behind else []
    )
    context |= {
        "frame": "dialogs/modal_frame.html" if request.htmx else "dialogs/page_frame.html",
        "situation": situation,
        "escalation": escalation,
        "typed": context.get("typed", request.POST),
        "refusal": refusal,
        "problem": refusal.problem if isinstance(refusal, Invalid) else refusal and refusal.detail,
        "changes": changes[::-1],
    }
    return render(request, template, context, status=refusal.status if refusal else HTTPStatus.OK)


def show_refusal(request: Visit, escalation_id: UUID, refusal: Refusal) -> HttpResponse:
    """Render the refusal of an action that has no dialog of its own."""
    return show_dialog(request, "dialogs/refused.html", situation_of(request, escalation_id), refusal)


def done(request: Visit, escalation_id: UUID) -> HttpResponse:
    """Close the dialog and refresh the escalation's page."""
    if not request.htmx:
        return redirect("escalation", escalation_id)
    return trigger_client_event(HttpResponse(), "acted")


def decided(request: Visit, escalation_id: UUID) -> HttpResponse:
    """Close the dialog as `done` does, and let the inbox move on to the next escalation."""
    follow = reverse("follow", args=[escalation_id])
    return trigger_client_event(done(request, escalation_id), "decided", {"follow": follow})
