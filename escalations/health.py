"""For load balancers and scripts that wait."""

from django.db import connection
from django.http import HttpRequest, HttpResponse

from escalations.pages.declaring import page
from escalations.permissions import PUBLIC


@page("GET", PUBLIC)
def healthz(request: HttpRequest) -> HttpResponse:
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")
    return HttpResponse("ok\n", content_type="text/plain")
