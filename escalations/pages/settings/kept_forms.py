"""Keeping a form while its sender confirms who they are, so that they can then send it with one click.

It is kept in the database cache, encrypted, for one session and one page. Only a POST ever carries it out.
"""

import json
import secrets
from typing import Any

from django.core.cache import cache
from django.http import HttpRequest
from django.utils.crypto import salted_hmac

from loose_ends.core.encryption import seal, unseal
from loose_ends.core.refusals import Conflict
from loose_ends_client.exact_json import storable

# The name of a kept form's id, both in the page's address and in the form when it is sent again.
KEPT = "kept"
_LASTS_SECONDS = 3600
_GONE = "That form has been sent already, or was kept for over an hour."


def keep(request: HttpRequest, button: str) -> str:
    """Keep the posted form, and return the address of the page that offers it under this `button`."""
    # A form that is kept again keeps its id, so that it still runs only once.
    kept_id = request.POST[KEPT] if _read(request, request.POST.get(KEPT, "")) else secrets.token_hex(8)
    posted = [[name, value] for name, values in request.POST.lists() for value in values]
    fields = storable([each for each in posted if each[0] not in ("csrfmiddlewaretoken", KEPT)])
    kept = {"button": button, "fields": [*fields, [KEPT, kept_id]]}
    cache.set(_name(request, kept_id), seal(json.dumps(kept)), _LASTS_SECONDS)
    return f"{request.path}?{KEPT}={kept_id}"


def offer(request: HttpRequest) -> dict[str, Any]:
    """Return the page's context for the kept form that its address names, if it names one."""
    if KEPT not in request.GET:
        return {}
    kept = _read(request, request.GET[KEPT])
    return {"kept": kept, "typed": dict(kept["fields"])} if kept else {"kept_is_gone": _GONE}


def use_up(request: HttpRequest) -> None:
    """If a kept form was posted, forget it or refuse a repeat. Call it in the transaction that runs it."""
    if KEPT in request.POST:
        if not _read(request, request.POST[KEPT]):
            raise Conflict("form_gone", _GONE)
        cache.delete(_name(request, request.POST[KEPT]))


def _read(request: HttpRequest, kept_id: str) -> Any:
    return json.loads(unseal(cache.get(_name(request, kept_id), "")) or "null")


def _name(request: HttpRequest, kept_id: str) -> str:
    where = json.dumps([request.session.session_key, request.path, kept_id])
    return f"kept:{salted_hmac('kept form', where, algorithm='sha256').hexdigest()}"
