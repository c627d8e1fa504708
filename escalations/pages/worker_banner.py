"""The banner that warns when the worker or the scheduler has stopped. Every open page polls it."""

from http import HTTPStatus

from django.http import HttpResponse
from django.shortcuts import render

from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import VIEWER
from escalations.monitoring.processes import Heartbeats


@page("GET", VIEWER)
def banner(request: Visit) -> HttpResponse:
    outage = Heartbeats().outage()
    # Do not send an unchanged banner, or a screen reader would announce it again.
    if request.GET.get("seen") == (outage.stalled if outage else ""):
        return HttpResponse(status=HTTPStatus.NO_CONTENT)
    return render(request, "parts/outage.html", {"outage": outage})
