"""The API's responses: JSON that keeps numbers exact, and problem+json for errors."""

from http import HTTPStatus
from typing import Any, NotRequired

from django.http import HttpRequest, HttpResponse
from typing_extensions import TypedDict

from loose_ends.core.refusals import Refusal
from loose_ends_client.exact_json import dumps

PROBLEM = "application/problem+json"


class FieldProblem(TypedDict):
    path: str
    detail: str


class Problem(TypedDict):
    title: str
    status: int
    code: str
    detail: str
    errors: NotRequired[list[FieldProblem]]


def is_api(request: HttpRequest) -> bool:
    return request.path.startswith("/api/")


def answer(body: Any, status: int = 200) -> HttpResponse:
    return HttpResponse(dumps(body), status=status, content_type="application/json")


def problem(refusal: Refusal) -> HttpResponse:
    status = refusal.status
    body = {
        "title": HTTPStatus(status).phrase,
        "status": status,
        "code": refusal.code,
        "detail": refusal.detail,
    }
    response = HttpResponse(dumps(body | refusal.extra), status=status, content_type=PROBLEM)
    if status == HTTPStatus.UNAUTHORIZED:
        response["WWW-Authenticate"] = "Bearer"
    if "retry_after" in refusal.extra:
        response["Retry-After"] = str(refusal.extra["retry_after"])
    return response
