"""Prometheus metrics. All come from the database, so any web process reports on the whole installation.

Escalations are counted from an index of the open ones, so closed ones add nothing to the cost of a scrape.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from itertools import accumulate
from typing import Any

from django.db.models import Count, Min, Q
from django.utils import timezone
from prometheus_client.metrics_core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from escalations.http.request_logging import BUCKETS
from escalations.models import OPEN, Connection, Escalation, Remediation, StepLookup, Tally
from escalations.models.choices import IN_FLIGHT, EventKind, RemediationState, Severity, State
from escalations.monitoring import backlog
from escalations.monitoring.processes import Heartbeats, ProcessKind
from reviewers.models import Queue

_NEVER = float("inf")


class InstallationCollector(Collector):
    def collect(self) -> Iterable[Metric]:
        now = timezone.now()
        return [
            *_escalations(now),
            *_remediations(now),
            *_outgoing(now),
            *_connections(now),
            *_processes(),
            *_totals(),
        ]


def _gauge(name: str, meaning: str, values: Mapping[Any, float] | float, *labels: str) -> Metric:
    """Build a gauge. `values` is one number, or maps label values (one, or a tuple) to numbers."""
    family = GaugeMetricFamily(f"loose_ends_{name}", meaning, labels=labels)
    for key, value in values.items() if isinstance(values, Mapping) else [((), values)]:
        family.add_metric(key if isinstance(key, tuple) else [key], value)
    return family


def _escalations(now: datetime) -> Iterator[Metric]:
    active = ~Q(state=State.ON_HOLD)
    groups = list(
        Escalation.objects.filter(OPEN)
        .values("queue", "urgency")
        .annotate(
            open=Count("*"),
            unclaimed=Count("queue", filter=Q(claimed_at=None)),
            claim=Count("queue", filter=active & Q(claimed_at=None, claim_due_at__lte=now)),
            close=Count("queue", filter=active & Q(close_due_at__lte=now)),
            oldest=Min("created_at"),
        )
    )
    # A queue with nothing open reads 0, so that graphs and alerts do not lose it.
    slugs = dict(Queue.objects.values_list("pk", "slug"))
    severities = list(Severity)
    waiting = Counter({(slug, severity): 0 for slug in slugs.values() for severity in severities})
    unclaimed = waiting.copy()
    overdue = Counter({(slug, deadline): 0 for slug in slugs.values() for deadline in ("claim", "close")})
    oldest = dict.fromkeys(slugs.values(), 0.0)
    for group in groups:
        if slug := slugs.get(group["queue"]):
            waiting[slug, severities[group["urgency"]]] = group["open"]
            unclaimed[slug, severities[group["urgency"]]] = group["unclaimed"]
            overdue.update({(slug, "claim"): group["claim"], (slug, "close"): group["close"]})
            oldest[slug] = max(oldest[slug], backlog.age(group["oldest"], now))
    yield _gauge("escalations_open", "Escalations that are not closed.", waiting, "queue", "severity")
    yield _gauge(
        "escalations_unclaimed", "Open ones that nobody has claimed.", unclaimed, "queue", "severity"
    )
    yield _gauge(
        "escalations_overdue", "Open ones past a deadline and not on hold.", overdue, "queue", "deadline"
    )
    yield _gauge("oldest_open_seconds", "Age of the oldest open escalation.", oldest, "queue")


def _remediations(now: datetime) -> Iterator[Metric]:
    in_flight = Remediation.objects.filter(state__in=IN_FLIGHT)
    counts = dict.fromkeys(IN_FLIGHT, 0) | dict(in_flight.values_list("state").annotate(n=Count("*")))
    yield _gauge("remediations_in_flight", "Decisions that have no result yet.", counts, "state")
    pending = in_flight.filter(state=RemediationState.PENDING, decided_by__isnull=False)
    oldest = pending.values_list("agent__name").annotate(Min("created_at"))
    ages = {agent: backlog.age(at, now) for agent, at in oldest}
    yield _gauge("oldest_unstarted_seconds", "Age of the oldest decision not yet started.", ages, "agent")


def _outgoing(now: datetime) -> Iterator[Metric]:
    callbacks, notifications = backlog.callbacks(now), backlog.notifications(now)
    failing = {agent: count for agent, count, _ in backlog.failing_callbacks()}
    yield _gauge("callbacks_pending", "Callbacks not yet delivered.", callbacks.pending)
    yield _gauge("callbacks_failing", "Pending callbacks whose last try failed.", failing, "agent")
    yield _gauge(
        "delivery_lag_seconds", "Longest that a due callback has waited for a worker.", callbacks.lag
    )
    yield _gauge("notifications_pending", "Messages not yet sent.", notifications.pending)
    yield _gauge(
        "notifications_failing", "Pending messages whose last try failed.", backlog.failing_messages().count()
    )
    yield _gauge(
        "notification_lag_seconds", "Longest that a due message has waited for a worker.", notifications.lag
    )
    yield _gauge(
        "deadline_lag_seconds", "Longest that a deadline has waited for the sweep.", backlog.deadline_lag(now)
    )


def _connections(now: datetime) -> Iterator[Metric]:
    since = dict(Connection.objects.values_list("name", "failing_since"))
    failing = {name: int(at is not None) for name, at in since.items()}
    yield _gauge("connection_failing", "Whether a connection's last read failed.", failing, "connection")
    due = StepLookup.objects.filter(due_at__lte=now).values_list("connection__name").annotate(Min("due_at"))
    lags = dict.fromkeys(since, 0.0) | {name: backlog.age(at, now) for name, at in due}
    yield _gauge("lookup_lag_seconds", "Longest that a due lookup has waited.", lags, "connection")


def _processes() -> Iterator[Metric]:
    heartbeats = Heartbeats()

    def age(at: datetime | None) -> float:
        return backlog.age(at, heartbeats.now) if at else _NEVER

    running = Counter({part: len(heartbeats.running(part)) for part in ProcessKind})
    yield _gauge("processes", "Processes heard from in the last 30 seconds.", running, "part")
    ages = {part: age(heartbeats.last_heartbeat(part)) for part in ProcessKind}
    yield _gauge("heartbeat_age_seconds", "Time since any process of a part was heard from.", ages, "part")
    last = heartbeats.last_sweep
    yield _gauge(
        "sweep_age_seconds", "Time since a sweep last finished.", age(last.swept_at if last else None)
    )
    yield _gauge("sweep_duration_seconds", "How long that sweep took.", (last and last.sweep_seconds) or 0)
    yield _gauge("sweep_steps_failing", "Steps that keep failing.", len(heartbeats.failing_steps()))
    offset = max((abs(row.clock_ahead.total_seconds()) for row in heartbeats.running()), default=0)
    yield _gauge("clock_offset_seconds", "Furthest that a process's clock is from the database's.", offset)


def _totals() -> Iterator[Metric]:
    totals: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for name, labels, value in Tally.objects.order_by("labels").values_list("name", "labels", "value"):
        totals[name][labels] = value

    # Prometheus sees no increase in a series that first appears at 1, so those alerted on start at 0.
    events = CounterMetricFamily("loose_ends_events", "Entries added to timelines.", labels=["kind"])
    for kind, value in ({kind.value: 0.0 for kind in EventKind} | totals["events"]).items():
        events.add_metric([kind], value)
    yield events

    requests = CounterMetricFamily("loose_ends_requests", "Requests answered.", labels=["area", "status"])
    watched = {f"{area} {status}": 0.0 for area in ("api", "pages") for status in (429, 500, 503)}
    for labels, value in (watched | totals["requests"]).items():
        requests.add_metric(labels.split(), value)
    yield requests

    seconds = HistogramMetricFamily("loose_ends_request_seconds", "Time taken to answer.", labels=["area"])
    for area, total in totals["request_seconds"].items():
        counts = accumulate(totals["request_buckets"].get(f"{area} {n}", 0) for n in range(len(BUCKETS)))
        seconds.add_metric([area], list(zip(map(floatToGoString, BUCKETS), counts, strict=True)), total)
    yield seconds
