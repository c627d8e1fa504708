"""A queue's runbooks and link templates."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from escalations.actions.settings import runbooks
from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import MANAGER
from escalations.pages.dialogs.base import typed_text
from loose_ends.core.refusals import Invalid
from reviewers.grants import Role
from reviewers.queues import get_queue


@page("GET POST", MANAGER)
def queue_runbooks(request: Visit, slug: str) -> HttpResponse:
    refusal = None
    if request.method == "POST":
        try:
            _change(request, slug)
            messages.success(request, "Saved.")
            return redirect(request.path)
        except Invalid as error:
            refusal = error
    queue = get_queue(slug, actor=request.user, role=Role.MANAGER)
    context = {
        "queue": queue,
        "runbooks": queue.runbooks.order_by("workflow"),
        "templates": queue.link_templates.order_by("pk"),
        "typed": request.POST,
        "refusal": refusal,
    }
    return render(request, "settings/runbooks.html", context, status=refusal.status if refusal else 200)


def _change(request: Visit, slug: str) -> None:
    def typed(*names: str) -> list[str]:
        return [typed_text(request, name) for name in names]

    [form, removed] = typed("form", "remove")
    if form == "link":
        runbooks.add_link_template(slug, *typed("source", "label", "url"), actor=request.user)
    elif form == "links" and removed.isdecimal() and len(removed) < 18:
        runbooks.remove_link_template(slug, int(removed), actor=request.user)
    elif removed:
        runbooks.write_runbook(slug, typed_text(request, "workflow"), "", "", actor=request.user)
    else:
        runbooks.write_runbook(slug, *typed("workflow", "text", "url"), actor=request.user)
