"""The page of a queue's runbooks and link templates."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from escalations.actions.settings import runbooks
from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import MANAGER
from escalations.pages.forms import PageForm, TextField, int_or_zero
from escalations.pages.settings.repeats import Done, run_once
from loose_ends.core.refusals import Conflict, Invalid
from reviewers.grants import Role, changing_access
from reviewers.queues import get_queue

_FIELDS = {
    "workflow": "Workflow",
    "text": "What to do",
    "url": "Link",
    "source": "Reference or system",
    "label": "Label",
}


class RunbooksForm(PageForm):
    """The fields of all the forms on the page. `form` or `do` says which one was posted."""

    form = TextField()
    do = TextField()
    link = TextField()
    workflow = TextField()
    text = TextField()
    source = TextField()
    label = TextField()
    url = TextField()
    replaces = TextField()
    not_secret = TextField()


@page("GET POST", MANAGER)
def queue_runbooks(request: Visit, slug: str) -> HttpResponse:
    refusal: Conflict | Invalid | None = None
    if request.method == "POST":
        try:
            with changing_access(request.user):
                done = run_once(request, lambda: Done(_change(request, slug)))
            messages.success(request, done.message)
            return redirect(request.path)
        except (Conflict, Invalid) as error:
            refusal = error
    queue = get_queue(slug, actor=request.user, role=Role.MANAGER)
    context = {
        "queue": queue,
        "runbooks": queue.runbooks.order_by("workflow"),
        "templates": queue.link_templates.order_by("pk"),
        "typed": request.POST,
        "refusal": refusal,
        "refused_field": _FIELDS.get(refusal.path) if isinstance(refusal, Invalid) else "",
    }
    return render(request, "settings/runbooks.html", context, status=refusal.status if refusal else 200)


def _change(request: Visit, slug: str) -> str:
    """Make the change that was posted, and say what it was."""
    posted, actor = RunbooksForm(request.POST).values(), request.user
    if posted["form"] == "link":
        runbooks.add_link_template(slug, posted["source"], posted["label"], posted["url"], actor=actor)
        return "Added the link."
    if posted["do"] == "remove_link":
        runbooks.remove_link_template(slug, int_or_zero(posted["link"]), actor=actor)
        return "Removed the link."
    if posted["do"] == "remove_runbook":
        runbooks.remove_runbook(slug, posted["workflow"], actor=actor)
        return "Removed the runbook."
    answers = {"replaces": posted["replaces"], "not_secret": posted["not_secret"]}
    runbooks.write_runbook(slug, posted["workflow"], posted["text"], posted["url"], **answers, actor=actor)
    return "Saved the runbook."
