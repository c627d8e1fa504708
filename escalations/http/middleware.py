"""Middleware that activates the user's time zone."""

from collections.abc import Callable
from functools import cache
from zoneinfo import available_timezones

from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from escalations.http.responses import is_api

Respond = Callable[[HttpRequest], HttpResponse]

_zones = cache(available_timezones)


def user_time_zone(respond: Respond) -> Respond:
    """Activate the time zone that static/app.js stores in the `zone` cookie."""

    def middleware(request: HttpRequest) -> HttpResponse:
        zone = None if is_api(request) else request.COOKIES.get("zone")
        with timezone.override(zone if zone and zone in _zones() else None):
            return respond(request)

    return middleware
