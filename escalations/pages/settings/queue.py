"""The settings page of one queue, for its managers."""

from http import HTTPStatus

from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import redirect, render

from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import MANAGER
from escalations.pages.settings.fields import add_refusal
from escalations.pages.settings.queue_sections import SECTIONS
from escalations.schemas.escalations import QueueChanges
from escalations.schemas.queue_timing import time_zones
from loose_ends.core.refusals import Invalid
from reviewers.grants import Role, people_with
from reviewers.queues import change_queue, get_queue
from transactions.schemas.parsing import read


@page("GET POST", MANAGER)
def queue_settings(request: Visit, slug: str) -> HttpResponse:
    queue = get_queue(slug, actor=request.user, role=Role.MANAGER)
    sections = [section(queue, request.POST) for section in SECTIONS]
    for form in sections:
        if form.is_valid():
            try:
                change_queue(slug, read(QueueChanges, form.changes()).changes(), actor=request.user)
                return redirect(f"{request.path}?saved={form.name}#{form.name}")
            except Invalid as refusal:
                add_refusal(form, refusal)
    granted = people_with(queue, Role.VIEWER).filter(email__in=queue.chain).values_list("email", flat=True)
    context = {
        "queue": queue,
        "sections": sections,
        "has_mail": settings.EMAIL_ENABLED,
        "saved": request.GET.get("saved"),
        "time_zones": time_zones().values(),
        "without_grant": sorted(set(queue.chain) - set(granted)),
    }
    status = HTTPStatus.UNPROCESSABLE_ENTITY if request.method == "POST" else HTTPStatus.OK
    return render(request, "settings/queue.html", context, status=status)
