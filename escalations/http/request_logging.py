"""Middleware that gives each request an id and a date, counts it, and logs it if it failed or was slow."""

import logging
import os
import re
import time
from bisect import bisect_left

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils.http import http_date

from escalations.http.allauth_adapters import client_address
from escalations.http.middleware import Respond
from escalations.monitoring import counters
from loose_ends.core.db.clock import right_time
from loose_ends.core.logs import request_id

logger = logging.getLogger(__name__)

BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, float("inf"))
SLOW_SECONDS = 5
_PROBES = frozenset({"/healthz", "/livez", "/readyz", "/metrics"})
_REQUEST_ID = re.compile(r"[A-Za-z0-9-]{8,64}")


def observe(respond: Respond) -> Respond:
    def middleware(request: HttpRequest) -> HttpResponse:
        began = time.perf_counter()
        area = "api" if request.path.startswith("/api/") else "probes" if request.path in _PROBES else "pages"
        if area == "probes":
            # Load balancers and Prometheus call a machine by its address. These answers hold no links.
            request.META["HTTP_HOST"] = "localhost"
        identity = _proxy_request_id(request) or os.urandom(16).hex()
        previous = request_id.set(identity)
        try:
            response = respond(request)
            response["X-Request-ID"] = identity
            response["Date"] = http_date(right_time())  # Clients set their clocks by it.
            _count_and_log(request, area, response.status_code, time.perf_counter() - began)
            return response
        finally:
            request_id.reset(previous)

    return middleware


def _proxy_request_id(request: HttpRequest) -> str | None:
    """Return the request id that a trusted proxy sent, so that its log and ours can be matched."""
    given: str = request.META.get("HTTP_X_REQUEST_ID", "")
    return given if given and settings.ALLAUTH_TRUSTED_PROXY_COUNT and _REQUEST_ID.fullmatch(given) else None


def _count_and_log(request: HttpRequest, area: str, status: int, seconds: float) -> None:
    counters.add("requests", f"{area} {status}")
    counters.add("request_buckets", f"{area} {bisect_left(BUCKETS, seconds)}")
    counters.add("request_seconds", area, seconds)
    level = logging.ERROR if status >= 500 else logging.WARNING if seconds >= SLOW_SECONDS else logging.DEBUG
    if logger.isEnabledFor(level):
        # Without the query, which holds what people search for and the codes of sign-in providers.
        fields = {
            "method": request.method,
            "path": request.path[:300],
            "status": status,
            "ms": round(seconds * 1000, 1),
            "client": client_address(request),
        }
        logger.log(level, "Answered a request", extra={"fields": fields})
