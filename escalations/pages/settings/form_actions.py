"""Serving a settings page with several small forms. Each posts to the page and names its action in `do`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, TypeVar

from django.contrib import messages
from django.db.models import Model, QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect, render

from escalations.http.page_decorator import Visit
from escalations.pages.forms import PageForm, StorableTextField
from loose_ends.core.refusals import Conflict, Invalid, NotFound
from loose_ends_client.exact_json import storable

M = TypeVar("M", bound=Model)


@dataclass(frozen=True)
class ShownOnce:
    """An action's result that has secrets, by label. They appear only in the response, not in the session."""

    heading: str
    secrets: dict[str, str]
    note: str = ""


@dataclass(frozen=True)
class Done:
    """An action's result: show `message` and redirect to `url`, or to the same page if that is empty."""

    message: str
    url: str = ""


Action = Callable[[], Done | ShownOnce]


class ActionForm(PageForm):
    do = StorableTextField()


def respond(
    request: Visit, template: str, context: Callable[[], dict[str, Any]], actions: Mapping[str, Action]
) -> HttpResponse:
    """Run the posted action, if any, and render the page. After a refusal, show why and keep the input."""
    extra: dict[str, Any] = {}
    status: int = HTTPStatus.OK
    if request.method == "POST":
        try:
            action = actions.get(ActionForm(request.POST).value("do"))
            if action is None:
                raise Invalid("", "This page has no such action. Reload it and try again.")
            result = action()
        except (Conflict, Invalid) as refusal:
            problem = refusal.problem if isinstance(refusal, Invalid) else refusal.detail
            extra = {"problem": problem, "typed": storable(request.POST.dict())}
            status = refusal.status
        else:
            if isinstance(result, Done):
                messages.success(request, result.message)
                return redirect(result.url or request.path)
            extra = {"shown": result}
    return render(request, template, context() | extra, status=status)


def get_or_not_found(rows: QuerySet[M], pk: int) -> M:
    row = rows.filter(pk=pk).first()
    if row is None:
        raise NotFound
    return row
