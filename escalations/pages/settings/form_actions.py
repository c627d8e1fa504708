"""A settings page has several small forms. Each posts to the page, and names its action in `do`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, TypeVar

from django.contrib import messages
from django.db.models import Model, QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect, render

from escalations.http.page_decorator import Visit
from loose_ends.core.refusals import Conflict, Invalid, NotFound
from loose_ends_client.exact_json import storable

M = TypeVar("M", bound=Model)


@dataclass(frozen=True)
class ShownOnce:
    """Secrets by their labels. They go into the answer to the POST and nowhere else, not even the session."""

    heading: str
    secrets: dict[str, str]
    note: str = ""


@dataclass(frozen=True)
class Done:
    """With no `url`, the visitor returns to the same page."""

    message: str
    url: str = ""


Action = Callable[[], Done | ShownOnce]


def respond(
    request: Visit, template: str, context: Callable[[], dict[str, Any]], actions: Mapping[str, Action]
) -> HttpResponse:
    """A refused form comes back with the reason, and with what was typed."""
    extra: dict[str, Any] = {}
    status: int = HTTPStatus.OK
    if request.method == "POST":
        try:
            action = actions.get(typed(request, "do"))
            if action is None:
                raise Invalid("", "This page has no such action. Reload it and try again.")
            result = action()
        except (Conflict, Invalid) as refusal:
            problem = refusal.problem if isinstance(refusal, Invalid) else refusal.detail
            extra = {"problem": problem, "typed": {name: typed(request, name) for name in request.POST}}
            status = refusal.status
        else:
            if isinstance(result, Done):
                messages.success(request, result.message)
                return redirect(result.url or request.path)
            extra = {"shown": result}
    return render(request, template, context() | extra, status=status)


def typed(request: Visit, name: str) -> str:
    return str(storable(request.POST.get(name, ""))).strip()


def typed_id(text: str) -> int:
    """0, which is nobody's id, for anything else."""
    return int(text) if text.isascii() and text.isdigit() and len(text) < 18 else 0


def picked(request: Visit, name: str, choices: QuerySet[M]) -> M:
    choice = choices.filter(pk=typed_id(typed(request, name))).first()
    if choice is None:
        raise Invalid(name, f"Choose the {name} from the list.")
    return choice


def found(rows: QuerySet[M], pk: int) -> M:
    row = rows.filter(pk=pk).first()
    if row is None:
        raise NotFound
    return row
