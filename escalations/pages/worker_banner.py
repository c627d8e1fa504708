"""The banner that says the worker or the scheduler has gone quiet. Open pages ask for it again and again."""

from http import HTTPStatus

from django.http import HttpResponse
from django.shortcuts import render

from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import VIEWER
from escalations.monitoring.processes import Parts


@page("GET", VIEWER)
def banner(request: Visit) -> HttpResponse:
    outage = Parts().outage()
    # Replacing it with itself would have a screen reader say it again.
    if request.GET.get("seen") == (outage.quiet if outage else ""):
        return HttpResponse(status=HTTPStatus.NO_CONTENT)
    return render(request, "parts/outage.html", {"outage": outage})
