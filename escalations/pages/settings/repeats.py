"""Answering a form that is sent again, by a double click or a reload, with its first result.

Django masks the CSRF token afresh on every page, so two requests have the same body only if they are the same
submission. The result is kept in the database cache, encrypted with a key made from that body and the
session. The server stores neither the body nor the key, so only the same browser can read the result again.
A submission is recognised by its body alone, because a change of the secret key gives the session a new id.
"""

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import TypeVar, cast

from django.conf import settings
from django.core.cache import cache
from django.http import HttpRequest

from loose_ends.core.encryption import seal, unseal

_RESULT_LASTS_SECONDS = 5 * 60


@dataclass(frozen=True)
class ShownOnce:
    """An action's result that has secrets, by label. They appear in the response, not in the session."""

    heading: str
    secrets: dict[str, str]
    note: str = ""


@dataclass(frozen=True)
class Done:
    """An action's result: show `message` and redirect to `url`, or to the same page if that is empty."""

    message: str
    url: str = ""


Result = TypeVar("Result", bound=Done | ShownOnce)


def run_once(request: HttpRequest, action: Callable[[], Result]) -> Result | Done:
    """Run the action unless this submission has run. Call it in a transaction that excludes other callers."""
    if "csrfmiddlewaretoken" not in request.POST:
        return action()
    submission = json.dumps([request.user.pk, request.path, list(request.POST.lists())])
    name, key = (
        hashlib.sha256(f"{use} {submission}".encode()).hexdigest()
        for use in ("name", f"key {request.session.session_key}")
    )
    if cache.get(f"submitted:{name}"):
        if text := unseal(cache.get(f"result:{name}", ""), key):
            fields = json.loads(text)
            return cast(Result, ShownOnce(**fields) if "secrets" in fields else Done(**fields))
        return Done("You sent this form earlier, so nothing was repeated. A secret is not shown again.")
    result = action()
    cache.set(f"submitted:{name}", True, settings.SESSION_COOKIE_AGE)
    cache.set(f"result:{name}", seal(json.dumps(asdict(result)), key), _RESULT_LASTS_SECONDS)
    return result
