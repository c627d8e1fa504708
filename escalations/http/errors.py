"""Error responses: problem+json under /api, and an HTML page everywhere else."""

import logging
import sys
from collections.abc import Callable
from http import HTTPStatus

from django.core.exceptions import DisallowedHost, RequestDataTooBig
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string

from escalations.http.responses import is_api, problem
from loose_ends.core.db.clock import WrongClock
from loose_ends.core.db.outages import is_disk_error
from loose_ends.core.logs import request_id
from loose_ends.core.refusals import Forbidden, NotFound, Refusal, TooLarge, Unavailable

logger = logging.getLogger(__name__)

_TITLES: dict[int, str] = {
    HTTPStatus.FORBIDDEN: "You cannot do that",
    HTTPStatus.NOT_FOUND: "Page not found",
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: "That is too large to send",
    HTTPStatus.TOO_MANY_REQUESTS: "Too many tries",
    HTTPStatus.INTERNAL_SERVER_ERROR: "Something went wrong",
    HTTPStatus.SERVICE_UNAVAILABLE: "Loose Ends is not available just now",
}


class _ServerError(Refusal):
    status = 500


class _WrongMethod(Refusal):
    status = 405


def refuse(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    if is_api(request):
        return problem(refusal)
    # Rendered without the request: the database, and with it the session, may be what failed.
    context = {"title": _TITLES.get(refusal.status, "That did not work"), "detail": refusal.detail}
    # A 404 has no request id, so that hidden and missing records get identical pages.
    if refusal.status != HTTPStatus.NOT_FOUND:
        context["request_id"] = request_id.get() or ""
    response = HttpResponse(render_to_string("failure.html", context), status=refusal.status)
    if "retry_after" in refusal.extra:
        response["Retry-After"] = str(refusal.extra["retry_after"])
    return response


class FailureMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        response = self.get_response(request)
        if response.status_code != HTTPStatus.METHOD_NOT_ALLOWED:
            return response
        allowed = response["Allow"]
        detail = f"This address takes {allowed}. Opening a link never changes anything."
        if not is_api(request):
            detail = "Go back and use the button on the page. Opening a link never changes anything."
        refused = refuse(request, _WrongMethod("method_not_allowed", detail))
        refused["Allow"] = allowed
        return refused

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        refusal = _database_refusal(error) or error
        return refuse(request, refusal) if isinstance(refusal, Refusal) else None


def _database_refusal(error: BaseException) -> Unavailable | None:
    if is_disk_error(error):
        logger.error("The database's disk is full: %s", str(error).partition("\n")[0])
        return Unavailable("The database's disk is full.")
    if isinstance(wrong := error.__cause__, WrongClock):
        logger.error("%s", wrong)
        return Unavailable("This server's clock disagrees with the database's.")
    if isinstance(error, OperationalError | InterfaceError):
        logger.warning("The database did not answer: %s", str(error).partition("\n")[0])
        return Unavailable()
    return None


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, RequestDataTooBig):
        return refuse(request, TooLarge())
    if isinstance(exception, DisallowedHost):
        return refuse(
            request, Refusal("unknown_host", "To serve this host name, put it in LOOSE_ENDS_BASE_URL.")
        )
    return refuse(request, Refusal("bad_request", "The request could not be read."))


def forbidden(request: HttpRequest, exception: Exception | None = None, reason: str = "") -> HttpResponse:
    detail = "This form has expired, or came from another site. Go back, reload the page and try again."
    return refuse(request, Forbidden(detail))


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return refuse(request, NotFound())


def server_error(request: HttpRequest) -> HttpResponse:
    # FailureMiddleware sees only what a view raises. The session's middleware uses the database too.
    if (error := sys.exception()) and (refusal := _database_refusal(error)):
        return refuse(request, refusal)
    return refuse(
        request,
        _ServerError(
            "server_error", "The fault is on our side. An administrator can find it in the server's log."
        ),
    )
