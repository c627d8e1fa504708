"""Read an incident's state from its escalations, so that no action has to report a claim or a closing."""

from datetime import datetime
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.transaction import atomic
from django.utils import timezone

from escalations.models import Event, Incident, IncidentCase
from escalations.models.choices import EventKind, IncidentState, State
from escalations.models.incident import UNRESOLVED


def open_cases(incident: Any, queue: Any) -> QuerySet[IncidentCase]:
    """Return an incident's cases that are open and still in its queue. Pass ids or outer references."""
    cases = IncidentCase.objects.filter(incident=incident, escalation__queue=queue)
    return cases.exclude(escalation__state=State.CLOSED)


def _is_over() -> Q:
    has_open_case = Exists(open_cases(OuterRef("pk"), OuterRef("queue")))
    return Q(address=None) | ~Q(has_open_case)


def _is_newly_claimed() -> Q:
    # An earlier claim does not count: a missed deadline or a proposal can page for a case that someone holds.
    by_holder = Q(reviewer=OuterRef("escalation__assignee"))
    by_second_person = Q(kind__in=(EventKind.APPROVED, EventKind.CANCELLED), reviewer__isnull=False)
    acted_since = Event.objects.filter(
        by_holder | by_second_person, escalation=OuterRef("escalation"), pk__gt=OuterRef("event")
    )
    claimed = IncidentCase.objects.filter(
        Exists(acted_since),
        incident=OuterRef("pk"),
        escalation__queue=OuterRef("queue"),
        escalation__claimed_at__isnull=False,
    )
    return Q(Exists(claimed), state=IncidentState.TRIGGERED)


def changed_incidents() -> QuerySet[Incident, Any]:
    """Return the ids of the incidents whose escalations have been claimed, closed or transferred."""
    return Incident.objects.filter(UNRESOLVED, _is_over() | _is_newly_claimed()).values_list("pk", flat=True)


@atomic
def refresh_unless_busy(pk: Any) -> None:
    if incident := Incident.objects.select_for_update(no_key=True, skip_locked=True).filter(pk=pk).first():
        refresh(incident)


def refresh(incident: Incident) -> None:
    """Update and save the state of an incident that the caller has locked, so that no case is joining it."""
    row = Incident.objects.filter(UNRESOLVED, pk=incident.pk)
    if row.filter(_is_over()).exists():
        move(incident, IncidentState.RESOLVED, timezone.now())
    elif row.filter(_is_newly_claimed()).exists():
        move(incident, IncidentState.ACKNOWLEDGED, timezone.now())


def move(incident: Incident, state: IncidentState, now: datetime) -> None:
    incident.state = state
    incident.resolved_at = now if state == IncidentState.RESOLVED else None
    # A sender sees the change when it finishes, and a pager that is failing keeps its backoff.
    if incident.due_at is None or not (incident.leased or incident.failures):
        incident.due_at = now
    incident.save()


def resend_triggers() -> None:
    """After a restore, page again for what is unclaimed. The pager may have resolved it since the backup."""
    unclaimed = Incident.objects.filter(state=IncidentState.TRIGGERED)
    unclaimed.update(sent_state="", due_at=timezone.now())
    # A trigger that was waiting in the backup may have been sent since.
    Incident.objects.exclude(due_at=None).update(may_exist=True)
