"""Health and metrics endpoints, for load balancers and Prometheus."""

from http import HTTPStatus

from django.conf import settings
from django.db import connection
from django.http import HttpRequest, HttpResponse
from django.utils.crypto import constant_time_compare
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from escalations.http.metrics import InstallationCollector
from escalations.http.page_decorator import page
from escalations.http.permissions import PUBLIC
from escalations.monitoring import schema


def _plain(text: str, status: int = HTTPStatus.OK) -> HttpResponse:
    return HttpResponse(f"{text}\n", content_type="text/plain", status=status)


@page("GET", PUBLIC)
def livez(request: HttpRequest) -> HttpResponse:
    """Liveness probe. It skips the database, because restarting this process would not fix that."""
    return _plain("ok")


@page("GET", PUBLIC)
def healthz(request: HttpRequest) -> HttpResponse:
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")
    return _plain("ok")


@page("GET", PUBLIC)
def readyz(request: HttpRequest) -> HttpResponse:
    """Readiness probe: whether a handoff could be stored. That needs no broker, worker or scheduler."""
    if schema.is_read_only():
        return _plain("The database is read-only.", HTTPStatus.SERVICE_UNAVAILABLE)
    if schema.missing_migrations():
        return _plain("The database has not been migrated.", HTTPStatus.SERVICE_UNAVAILABLE)
    if schema.is_disk_full():
        return _plain("The database's disk is full.", HTTPStatus.SERVICE_UNAVAILABLE)
    return _plain("ok")


@page("GET", PUBLIC)
def metrics(request: HttpRequest) -> HttpResponse:
    """Serve Prometheus metrics. Only LOOSE_ENDS_METRICS_TOKEN is accepted, not a person's or an agent's."""
    if not settings.METRICS_TOKEN:
        return _plain("Metrics are off. Set LOOSE_ENDS_METRICS_TOKEN.", HTTPStatus.NOT_FOUND)
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not constant_time_compare(token.strip(), settings.METRICS_TOKEN):
        response = _plain("Send LOOSE_ENDS_METRICS_TOKEN as a bearer token.", HTTPStatus.UNAUTHORIZED)
        response["WWW-Authenticate"] = "Bearer"
        return response
    return HttpResponse(generate_latest(InstallationCollector()), content_type=CONTENT_TYPE_PLAIN_0_0_4)
