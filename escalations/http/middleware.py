"""What every page shares: the reader's time zone, and a policy that runs no script but ours."""

from collections.abc import Callable
from functools import cache
from zoneinfo import available_timezones

from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from escalations.http.responses import is_api

Respond = Callable[[HttpRequest], HttpResponse]

_POLICY = "default-src 'self'; base-uri 'none'; object-src 'none'; frame-ancestors 'none'"
# The API reference's viewer sets styles and draws icons inline. It shows nothing that agents wrote.
_REFERENCE_POLICY = f"{_POLICY}; style-src 'self' 'unsafe-inline'; img-src 'self' data:"
_zones = cache(available_timezones)


def content_security_policy(respond: Respond) -> Respond:
    def middleware(request: HttpRequest) -> HttpResponse:
        response = respond(request)
        response["Content-Security-Policy"] = _REFERENCE_POLICY if request.path == "/api/v1/docs" else _POLICY
        return response

    return middleware


def readers_time_zone(respond: Respond) -> Respond:
    """The browser leaves its zone in a cookie."""

    def middleware(request: HttpRequest) -> HttpResponse:
        zone = None if is_api(request) else request.COOKIES.get("zone")
        with timezone.override(zone if zone and zone in _zones() else None):
            return respond(request)

    return middleware
