"""One page of an escalation's timeline, newest first."""

from dataclasses import dataclass
from uuid import UUID

from django.db.models import QuerySet
from django.db.models.functions import Left
from django.urls import reverse

from escalations.models import Event
from loose_ends.core.db.fast.compiled import compiled

_PAGE_SIZE = 30
LONGEST_TEXT = 2000


@dataclass(frozen=True)
class Timeline:
    events: list[Event]
    older_url: str | None


def events_to_show(escalation_id: UUID) -> QuerySet[Event]:
    events = Event.objects.filter(escalation=escalation_id).select_related("reviewer", "agent", "remediation")
    return (
        events.defer("text", "data", "seen")
        .annotate(short_text=Left("text", LONGEST_TEXT + 1))
        .order_by("-pk")
    )


_newest = compiled(lambda escalation_id: events_to_show(escalation_id)[: _PAGE_SIZE + 1])


def timeline(escalation_id: UUID, before: int = 0) -> Timeline:
    if before:
        found = list(events_to_show(escalation_id).filter(pk__lt=before)[: _PAGE_SIZE + 1])
    else:
        found = _newest(escalation_id)
    if len(found) <= _PAGE_SIZE:
        return Timeline(found, None)
    return Timeline(found[:-1], f"{reverse('timeline', args=[escalation_id])}?before={found[-2].pk}")
