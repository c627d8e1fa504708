"""The audit log of changes to settings. A manager sees only the entries of queues that they manage."""

import re
from urllib.parse import urlencode

from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import render

from escalations.http.page_decorator import Visit, page, roles
from escalations.http.permissions import ANY_MANAGER
from escalations.pages.forms import int_or_zero
from escalations.pages.settings.audit_words import lines_of, subject_of
from loose_ends_client.exact_json import storable
from reviewers.grants import Role
from reviewers.models import Change
from transactions.agents import agents_called

_PAGE_SIZE = 50


@page("GET", ANY_MANAGER)
def audit(request: Visit) -> HttpResponse:
    changes = Change.objects.select_related("actor").order_by("-pk")
    if not request.user.is_superuser:
        changes = changes.filter(
            queue__in=[queue for queue, role in roles(request).items() if role == Role.MANAGER]
        )
    if q := str(storable(request.GET.get("q", ""))).strip()[:300]:
        # Entries keep the name that an agent had at the time.
        agents = agents_called(re.sub("(?i)^agent ", "", q))
        former = Q(subject__in=[f"agent {name}" for agent in agents for name in agent.names])
        changes = changes.filter(Q(subject__icontains=q) | Q(actor__email__icontains=q) | former)
    if before := int_or_zero(request.GET.get("before")):
        changes = changes.filter(pk__lt=before)
    rows = list(changes[: _PAGE_SIZE + 1])
    context = {
        "q": q,
        "changes": [(change, subject_of(change), lines_of(change)) for change in rows[:_PAGE_SIZE]],
        "older": urlencode({"q": q, "before": rows[-2].pk}) if len(rows) > _PAGE_SIZE else "",
    }
    return render(request, "settings/audit.html", context)
