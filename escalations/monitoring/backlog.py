"""Callbacks, notifications and deadlines that are waiting for a worker. Metrics and `doctor` report them."""

from dataclasses import dataclass
from datetime import datetime

from django.db.models import Count, F, Max, Min, Q, QuerySet

from escalations.models import OPEN, Delivery, Escalation, Incident, Message, Notice
from escalations.models.choices import DeliveryState, IncidentState


@dataclass(frozen=True)
class Backlog:
    pending: int
    # Seconds by which the oldest due item is late. Backoff after a failed delivery does not count.
    lag: float


def age(at: datetime | None, now: datetime) -> float:
    return max(round((now - at).total_seconds(), 3), 0.0) if at else 0.0


def callbacks(now: datetime) -> Backlog:
    by_agent = Delivery.objects.filter(state=DeliveryState.PENDING).values("agent")
    found = list(by_agent.annotate(n=Count("*"), due=Min("due_at"), error=Max("last_error")))
    # A failing agent gets one callback at a time, so its delay is not the worker's fault.
    lags = [age(each["due"], now) for each in found if not each["error"]]
    return Backlog(sum(each["n"] for each in found), max(lags, default=0.0))


def failing_callbacks() -> list[tuple[str, int, str]]:
    """Return each failing agent's name, its number of failing callbacks, and one of the errors."""
    failing = Delivery.objects.filter(state=DeliveryState.PENDING).exclude(last_error="")
    by_agent = failing.values_list("agent__name").annotate(n=Count("*"), error=Max("last_error"))
    return sorted(by_agent)


def notifications(now: datetime) -> Backlog:
    found = Message.objects.filter(state=DeliveryState.PENDING).aggregate(n=Count("*"), due=Min("due_at"))
    unaddressed = Notice.objects.order_by("pk").values_list("event__at", flat=True).first()
    incidents = Incident.objects.filter(due_at__isnull=False).aggregate(
        n=Count("pk", filter=~Q(sent_state=F("state"))), due=Min("due_at")
    )
    lag = max(age(at, now) for at in (found["due"], unaddressed, incidents["due"]))
    return Backlog(found["n"] + incidents["n"], lag)


def failing_messages() -> QuerySet[Message]:
    return Message.objects.filter(state=DeliveryState.PENDING).exclude(last_error="")


def failing_incidents() -> QuerySet[Incident]:
    is_behind = Q(due_at__isnull=False) | Q(resolved_at=None, state=IncidentState.TRIGGERED)
    return Incident.objects.filter(is_behind).exclude(last_error="")


def deadline_lag(now: datetime) -> float:
    return age(Escalation.objects.filter(OPEN).aggregate(due=Min("attend_at"))["due"], now)
