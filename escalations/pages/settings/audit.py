"""The audit log of changes to settings. A manager sees only the entries of queues that they manage."""

from typing import Any
from urllib.parse import urlencode

from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import render

from escalations.http.page_decorator import Visit, page, roles
from escalations.http.permissions import ANY_MANAGER
from escalations.pages.forms import int_or_zero
from loose_ends_client.exact_json import dumps, storable
from reviewers.grants import Role
from reviewers.models import Change

_PAGE_SIZE = 50


@page("GET", ANY_MANAGER)
def audit(request: Visit) -> HttpResponse:
    changes = Change.objects.select_related("actor").order_by("-pk")
    if not request.user.is_superuser:
        changes = changes.filter(
            queue__in=[queue for queue, role in roles(request).items() if role == Role.MANAGER]
        )
    if q := str(storable(request.GET.get("q", ""))).strip()[:300]:
        changes = changes.filter(Q(subject__icontains=q) | Q(actor__email__icontains=q))
    if before := int_or_zero(request.GET.get("before")):
        changes = changes.filter(pk__lt=before)
    rows = list(changes[: _PAGE_SIZE + 1])
    context = {
        "q": q,
        "changes": [(change, _fields(change)) for change in rows[:_PAGE_SIZE]],
        "older": urlencode({"q": q, "before": rows[-2].pk}) if len(rows) > _PAGE_SIZE else "",
    }
    return render(request, "settings/audit.html", context)


def _fields(change: Change) -> list[tuple[str, str, str]]:
    """Return each changed field's name, old value and new value. A missing value is blank."""
    return [
        (name, *(_as_text(side[name]) if name in side else "" for side in (change.before, change.after)))  # type: ignore[misc]
        for name in change.before | change.after
    ]


def _as_text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value in (None, "", [], {}):
        return "none"
    if isinstance(value, list):
        return ", ".join(map(_as_text, value))
    return value if isinstance(value, str) else dumps(value, ensure_ascii=False)
