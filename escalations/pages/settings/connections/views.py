"""The list of connections, adding one, one connection's page, and the page of one of its lookups.

Saving resolves a host and a trial waits for the provider, so neither can run in `respond`'s database
transaction. A connection's `version` keeps a stale or repeated form from overwriting anything instead.
"""

from collections.abc import Callable
from http import HTTPStatus
from typing import Any, NamedTuple

from django.contrib import messages
from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from escalations.actions.lookups.trials import try_lookup
from escalations.actions.settings.connections import delete_connection, save_connection
from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import ADMINISTRATOR
from escalations.models import Connection, LookupProof
from escalations.pages.forms import int_or_zero
from escalations.pages.settings.connections import suggestions
from escalations.pages.settings.connections.connection_form import ConnectionForm, stored_settings
from escalations.pages.settings.connections.lookup_form import LookupForm, lookup_form
from escalations.pages.settings.form_actions import get_or_not_found
from escalations.schemas.connections import ConnectionSettings
from escalations.selectors.connections import list_connections, recent_cases
from loose_ends.core.refusals import Conflict, Invalid, NotFound, Refusal
from loose_ends_client.lookups import KINDS, Lookup
from transactions.schemas.parsing import read

_MOST_CASES = 15
_MARKED = "Correct what is marked below."


class ShownLookup(NamedTuple):
    lookup: Lookup
    url: str
    proofs: list[LookupProof]
    # How many steps it found nothing for, which will count once it has found a record.
    waiting: int


@page("GET", ADMINISTRATOR)
def connections(request: Visit) -> HttpResponse:
    rows = [(each, KINDS[each.kind].label) for each in list_connections(actor=request.user)]
    context = {"connections": rows, "kinds": KINDS, "systems": suggestions.unconnected_systems()}
    return render(request, "settings/connections/list.html", context)


@page("GET POST", ADMINISTRATOR)
def add_connection(request: Visit) -> HttpResponse:
    if (kind := request.GET.get("kind", "")) not in KINDS:
        return redirect("connections")
    form = ConnectionForm(Connection(kind=kind), request.POST if request.method == "POST" else None)
    if form.is_valid():
        try:
            added = _save(request, form.cleaned_data["name"], form.settings(), version=0)
        except Invalid as refusal:
            form.refuse(refusal)
        except Conflict:
            form.add_error("name", "There is already a connection with this name.")
        else:
            messages.success(request, f"Added {added}. Now say what it should look up.")
            return redirect("lookup", added.pk)
    context = {"form": form, "kind": KINDS[kind], "systems": suggestions.unconnected_systems()}
    return _render(request, "add", context, Invalid("", _MARKED) if form.errors else None)


@page("GET POST", ADMINISTRATOR)
def connection(request: Visit, connection_id: int) -> HttpResponse:
    stored, do, refusal = _connection(request, connection_id), request.POST.get("do"), None
    form = ConnectionForm(stored, request.POST if do == "save" else None)
    if do == "delete":
        delete_connection(stored.name, actor=request.user)
        messages.success(request, f"Deleted {stored}. What it found stays on its cases.")
        return redirect("connections")
    if do == "save" and not (refusal := _submit(request, stored, form, form.settings)):
        is_another = _connection(request, connection_id).account_id != stored.account_id
        again = " Try its lookups again: each must find a record anew." * (
            is_another and bool(stored.lookups)
        )
        messages.success(request, f"Saved {stored}.{again}")
        return redirect(request.path)
    context = {
        "connection": stored,
        "kind": KINDS[stored.kind],
        "form": form,
        "lookups": _shown_lookups(stored),
        "steps": suggestions.steps_without_lookup(stored),
    }
    return _render(request, "one", context, refusal)


@page("GET POST", ADMINISTRATOR)
def lookup(request: Visit, connection_id: int) -> HttpResponse:
    """Show, save, try or delete the lookup that `?step=` names, or add one."""
    stored, do, step = (
        _connection(request, connection_id),
        request.POST.get("do"),
        request.GET.get("step", ""),
    )
    if step and step not in stored.definitions:
        raise NotFound
    new_steps, context = suggestions.steps_without_lookup(stored), dict[str, Any]()
    suggested = request.GET.get("for") or next(iter(new_steps), "")
    definition = stored.definitions.get(step, {"step": suggested})
    form = lookup_form(stored.kind, definition, request.POST if do == "save" else None)
    refusal: Refusal | None = None

    def with_lookup(*new: dict[str, Any]) -> dict[str, Any]:
        lookups = list(stored.definitions.items())
        place = next((index for index, each in enumerate(lookups) if each[0] == step), len(lookups))
        kept = [each for _, each in lookups]
        return stored_settings(stored) | {"lookups": [*kept[:place], *new, *kept[place + 1 :]]}

    if do == "delete" and step:
        _save(request, stored.name, with_lookup(), version=int_or_zero(request.POST.get("version")))
        messages.success(request, f"Deleted the lookup for {step}.")
        return redirect("connection", stored.pk)
    if do == "save" and not (
        refusal := _submit(request, stored, form, lambda: with_lookup(form.definition()))
    ):
        stored, step = _connection(request, connection_id), form.cleaned_data["step"]
        form, context["is_saved"] = lookup_form(stored.kind, stored.definitions[step]), True
    if step and do in ("save", "try") and not refusal:
        try:
            context["trial"] = try_lookup(
                stored.name, step, request.POST.get("case") or None, actor=request.user
            )
        except Invalid as invalid:
            context["not_tried"] = invalid.problem
        except Conflict as conflict:
            context["not_tried"] = conflict.detail
        stored = _connection(request, connection_id)
    context |= {
        "connection": stored,
        "trial_fields": context["trial"].finding.fields.items() if "trial" in context else (),
        "form": form,
        "stored": next((each for each in _shown_lookups(stored) if each.lookup.step == step), None),
        "form_url": _lookup_url(stored, step),
        "steps": new_steps,
        "placeholders": suggestions.placeholders(stored, form["step"].value() or ""),
        "cases": recent_cases(stored, step)[:_MOST_CASES] if step else [],
    }
    return _render(request, "lookup", context, refusal)


def _connection(request: Visit, connection_id: int) -> Connection:
    return get_or_not_found(list_connections(actor=request.user), connection_id)


def _save(request: Visit, name: str, settings: dict[str, Any], *, version: int) -> Connection:
    return save_connection(name, read(ConnectionSettings, settings), actor=request.user, seen_version=version)


def _submit(
    request: Visit,
    stored: Connection,
    form: ConnectionForm | LookupForm,
    settings: Callable[[], dict[str, Any]],
) -> Refusal | None:
    """Save a form of an existing connection. If that is refused, mark the form and return why."""
    if form.is_valid():
        try:
            _save(request, stored.name, settings(), version=int_or_zero(request.POST.get("version")))
        except Invalid as refusal:
            form.refuse(refusal)
        except Conflict:
            pass
        else:
            return None
    if int_or_zero(request.POST.get("version")) != stored.version or not form.errors:
        detail = "Somebody changed this connection after you opened the page. Your entries are still below."
        return Conflict("stale_form", f"{detail} Saving again puts them in place of theirs.")
    return Invalid("", _MARKED)


def _render(request: Visit, name: str, context: dict[str, Any], refusal: Refusal | None) -> HttpResponse:
    problem = refusal.problem if isinstance(refusal, Invalid) else refusal and refusal.detail
    status = refusal.status if refusal else HTTPStatus.OK
    return render(request, f"settings/connections/{name}.html", context | {"problem": problem}, status=status)


def _lookup_url(stored: Connection, step: str) -> str:
    return reverse("lookup", args=[stored.pk], query={"step": step} if step else {})


def _shown_lookups(stored: Connection) -> list[ShownLookup]:
    proofs = sorted(stored.proofs.all(), key=lambda each: each.pk)
    waiting = stored.steps.filter(awaits_proof=True).values_list("step__external_id").annotate(Count("pk"))
    counts = dict(waiting)
    return [
        ShownLookup(
            stored.lookup_for(step),
            _lookup_url(stored, step),
            [each for each in proofs if each.step == step],
            counts.get(step, 0),
        )
        for step in stored.definitions
    ]
