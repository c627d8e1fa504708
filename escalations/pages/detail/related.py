"""An escalation's runbook, its links to providers, and the list of related escalations."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import urlencode
from uuid import UUID

from django.db.models import Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse

from escalations.domain.situation import Situation
from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import VIEWER
from escalations.models import OPEN, Escalation, LinkTemplate, Runbook
from escalations.pages.inbox.listing import for_rows, visible
from escalations.selectors.access import get_escalation
from escalations.selectors.filters import Filters
from escalations.selectors.search import by_ids_if_few, containing
from loose_ends.core.db.fast.compiled import compiled

_MOST_SHOWN = 10
_MOST_COMPARED = 200
_MOST_SIMILAR = 1000
_SIMILAR_WITHIN = "90d"


@dataclass(frozen=True)
class ProviderLink:
    label: str
    reference: str
    url: str


def runbook_of(situation: Situation) -> Runbook | None:
    return _runbook.first(situation.escalation.queue_id, [situation.transaction.workflow.lower(), ""])


@compiled
def _runbook(queue_id: int, workflows: list[str]) -> QuerySet[Runbook]:
    return Runbook.objects.filter(queue=queue_id, workflow__in=workflows).order_by("-workflow")[:1]


@compiled
def _link_templates(queue_id: int) -> QuerySet[LinkTemplate]:
    return LinkTemplate.objects.filter(queue=queue_id).order_by("pk")


def provider_links(situation: Situation) -> list[ProviderLink]:
    references = list(dict.fromkeys(_references(situation)))
    links = [
        ProviderLink(template.label, reference, url)
        for template in _link_templates(situation.escalation.queue_id)
        for source, reference in references
        if source == template.source and len(reference) <= 255 and (url := template.link(reference))
    ]
    return links[:_MOST_SHOWN]


def _references(situation: Situation) -> Iterator[tuple[str, str]]:
    yield from ((name.lower(), value) for name, value in situation.transaction.references.items())
    for step in situation.evidence.steps.values():
        yield from (
            (step.row.system.lower(), check.reference) for check in reversed(step.checks[-_MOST_SHOWN:])
        )


@page("GET", VIEWER)
def related(request: Visit, escalation_id: UUID) -> HttpResponse:
    escalation = get_escalation(escalation_id, actor=request.user)
    others = visible(request).exclude(pk=escalation.pk).order_by("-pk")
    similar = Filters(cause=escalation.cause, newer_than=_SIMILAR_WITHIN)
    closed = similar.narrow(visible(request)).filter(~OPEN).order_by("-pk")
    endings = Counter(closed.values_list("outcome", flat=True)[:_MOST_SIMILAR] if escalation.cause else ())
    context = {
        "escalation": escalation,
        "siblings": for_rows(others.filter(transaction=escalation.transaction))[:_MOST_SHOWN],
        "same_reference": for_rows(others.filter(pk__in=_sharing_a_reference(request, escalation))),
        "endings": [
            (outcome, count, f"{reverse('inbox')}?{urlencode(similar.given | {'outcome': outcome})}")
            for outcome, count in sorted(endings.items(), key=lambda each: (-each[1], each[0]))
        ],
        "newest": _MOST_SIMILAR if endings.total() == _MOST_SIMILAR else None,
    }
    return render(request, "escalation/related.html", context)


def _sharing_a_reference(request: Visit, escalation: Escalation) -> list[UUID]:
    """Return the ids of other open escalations that have a reference with the same name and value."""
    references = set(list(escalation.transaction.references.items())[:_MOST_SHOWN])
    # The search index only narrows the candidates down. The exact comparison is made below.
    text_matches = Q(*(containing(value) for _, value in references), pk__in=[], _connector=Q.OR)
    candidates = visible(request).filter(by_ids_if_few(OPEN & text_matches))
    candidates = candidates.exclude(transaction=escalation.transaction)
    found = candidates.order_by("-pk").values_list("pk", "transaction__references")[:_MOST_COMPARED]
    return [pk for pk, theirs in found if references & theirs.items()][:_MOST_SHOWN]
