"""The API's calls carry a token and no cookie, so they go past what only pages need."""

from typing import Any

from django.core.handlers.base import BaseHandler
from django.core.handlers.exception import convert_exception_to_response
from django.http import HttpRequest, HttpResponse

from escalations.http.errors import FailureMiddleware
from escalations.http.middleware import Respond
from escalations.http.responses import is_api


class _Views(BaseHandler):
    """Django's handler, with `FailureMiddleware` alone. Its own way to load one reads the settings' list."""

    def __init__(self) -> None:
        find_the_view: Any = convert_exception_to_response(self._get_response)  # type: ignore[attr-defined]
        failures = FailureMiddleware(find_the_view)
        self._view_middleware = self._template_response_middleware = ()
        self._exception_middleware = [failures.process_exception]
        self.respond = failures


def straight_to_the_api(respond: Respond) -> Respond:
    views = _Views()

    def middleware(request: HttpRequest) -> HttpResponse:
        if not (is_api(request) and "HTTP_AUTHORIZATION" in request.META):
            return respond(request)
        request.get_host()  # Refuses a name that is not served.
        response = views.respond(request)
        if not response.streaming:
            response["Content-Length"] = len(response.content)
        return response

    return middleware
