"""Serving a settings page with several small forms. Each posts to the page and names its action in `do`.

`respond` runs an action once however often its form is sent (see `repeats.py`), and keeps a form that was
opened before somebody else's change from overwriting it (see `stale_forms.py`).
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from http import HTTPStatus
from typing import Any, TypeVar

from django.contrib import messages
from django.db.models import Model, QuerySet
from django.forms import BoundField
from django.http import HttpResponse
from django.shortcuts import redirect, render

from escalations.actions.ownership.lost_grants import release_orphans
from escalations.http.page_decorator import Visit, to_confirmation
from escalations.pages.forms import PageForm, StorableTextField
from escalations.pages.settings import kept_forms, stale_forms
from escalations.pages.settings.repeats import Done, ShownOnce, run_once
from loose_ends.core.refusals import Conflict, Invalid, NotFound
from loose_ends_client.exact_json import storable
from reviewers.grants import changing_access
from reviewers.recent_sign_in import is_recent

__all__ = ["Action", "Checked", "Done", "ShownOnce", "ask_first", "get_or_not_found", "respond", "sensitive"]

M = TypeVar("M", bound=Model)
Action = Callable[[], Done | ShownOnce]


@dataclass(frozen=True)
class Checked:
    """An action with checks that come first. Its form must include `settings/form_state.html`."""

    run: Action
    # The fields that it saves, unbound, with their stored values. Any that the user left alone keep those.
    edits: Callable[[], Iterable[BoundField]] = tuple
    # Anything else that the user relied on. The action is refused if that has changed.
    relies_on: Callable[[], object] = tuple
    # A slow check, such as a DNS lookup, which must not run inside the database transaction.
    prepare: Callable[[], object] = tuple
    # Set by `sensitive`.
    button_after_confirming: str = ""

    def __call__(self) -> Done | ShownOnce:
        return self.run()


def sensitive(button: str, action: Action) -> Checked:
    """Make an action need a recent sign-in. Use it for whatever issues a credential or opens an account.

    Without one, the form is kept while the user confirms who they are, and then offered under `button`.
    """
    return replace(action if isinstance(action, Checked) else Checked(action), button_after_confirming=button)


class _NeedsRecentSignIn(Exception):
    def __init__(self, button: str) -> None:
        self.button = button


class ActionForm(PageForm):
    do = StorableTextField()


class Unconfirmed(Conflict):
    """Raised by `ask_first`. `code` identifies the question."""


def ask_first(request: Visit, key: str, consequence: str, button: str) -> None:
    """Stop the action and show `consequence`, unless the user has already confirmed the question `key`."""
    if key not in request.POST.getlist("confirmed"):
        raise Unconfirmed(key, consequence, button=button)


def respond(
    request: Visit, template: str, context: Callable[[], dict[str, Any]], actions: Mapping[str, Action]
) -> HttpResponse:
    """Run the posted action, if any, and render the page. After a refusal, show why and keep the input."""
    checked = {do: each if isinstance(each, Checked) else Checked(each) for do, each in actions.items()}
    extra: dict[str, Any] = {}
    status: int = HTTPStatus.OK
    if request.method == "POST":
        try:
            result = _run(request, checked)
        except _NeedsRecentSignIn as need:
            return to_confirmation(kept_forms.keep(request, need.button))
        except (Conflict, Invalid) as refusal:
            extra, status = _refused(request, refusal), refusal.status
        else:
            release_orphans()
            if isinstance(result, Done):
                messages.success(request, result.message)
                return redirect(result.url or request.path)
            extra = {"shown": result}
    else:
        extra = kept_forms.offer(request)
    # Read before the page's values, so that a change in between can only make the form count as stale.
    seen = stale_forms.describe({do: (each.edits(), each.relies_on()) for do, each in checked.items()})
    return render(request, template, {"seen": seen} | context() | extra, status=status)


def _run(request: Visit, actions: Mapping[str, Checked]) -> Done | ShownOnce:
    do = ActionForm(request.POST).value("do")
    if (action := actions.get(do)) is None:
        raise Invalid("", "This page has no such action. Reload it and try again.")

    def reconcile() -> None:
        stale_forms.reconcile(request, do, action.edits(), action.relies_on())

    def unless_stale() -> Done | ShownOnce:
        kept_forms.use_up(request)
        if action.button_after_confirming and not is_recent(request, request.user):
            raise _NeedsRecentSignIn(action.button_after_confirming)
        reconcile()
        return action()

    try:
        action.prepare()
    except (Conflict, Invalid):
        # The refused form comes back with a new `seen`, so it must not keep values that have since changed.
        reconcile()
        raise
    # The lock makes a double click's second request wait for the first one's result.
    with changing_access(request.user):
        return run_once(request, unless_stale)


def _refused(request: Visit, refusal: Conflict | Invalid) -> dict[str, Any]:
    typed = {"typed": storable(request.POST.dict())}
    if isinstance(refusal, Unconfirmed):
        posted = storable([[name, value] for name, values in request.POST.lists() for value in values])
        again = [(name, value) for name, value in posted if name not in ("csrfmiddlewaretoken", "seen")]
        return typed | {"question": refusal, "posted_again": again}
    if isinstance(refusal, Invalid):
        return typed | {"problem": refusal.problem, "refused_field": refusal.path}
    return typed | {"problem": refusal.detail}


def get_or_not_found(rows: QuerySet[M], pk: int) -> M:
    row = rows.filter(pk=pk).first()
    if row is None:
        raise NotFound
    return row
