"""Which escalations the inbox lists, in what order, and the counts beside it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django.db.models import Count, F, Func, IntegerField, Q, QuerySet, Value
from django.db.models.functions import Left
from django.db.models.lookups import GreaterThan
from django.urls import reverse

from escalations.filters import filtered
from escalations.models import OPEN, Escalation, Remediation
from escalations.pages.declaring import Visit, roles
from escalations.vocabulary import RemediationState
from reviewers.grants import Role
from reviewers.models import Queue

PAGE_SIZE = 50
VIEWS = {"": "All open", "mine": "Mine", "approval": "Needs your approval", "closed": "Closed"}
_IN_A_ROW = ("severity", "urgency", "reason", "state", "outcome", "retest", "verdict_reason", "created_at")
_DUE = ("claim_due_at", "close_due_at")


@dataclass(frozen=True)
class Link:
    id: str
    label: str
    url: str
    count: int
    current: bool


@dataclass(frozen=True)
class Listing:
    """Its filters live in the URL. `after` is the urgency and id of the last row of the page before."""

    request: Visit
    view: str = ""
    queue: str = ""
    q: str = ""
    after: str = ""

    @classmethod
    def of(cls, request: Visit) -> "Listing":
        view, queue, q, after = (
            request.GET.get(name, "").strip() for name in ("view", "queue", "q", "after")
        )
        return cls(request, view if view in VIEWS else "", queue.lower(), q, after)

    @property
    def query(self) -> str:
        filters = {"view": self.view, "queue": self.queue, "q": self.q, "after": self.after}
        return urlencode({name: value for name, value in filters.items() if value})

    @property
    def suffix(self) -> str:
        return f"?{self.query}" if self.query else ""

    @property
    def url(self) -> str:
        return reverse("inbox") + self.suffix

    @property
    def title(self) -> str:
        return "Search" if self.q else self.queue or VIEWS[self.view]

    @property
    def rows(self) -> list[Escalation]:
        return self._fetched[:PAGE_SIZE]

    @property
    def next_url(self) -> str | None:
        if len(self._fetched) <= PAGE_SIZE:
            return None
        return replace(self, after=f"{self.rows[-1].urgency}.{self.rows[-1].pk}").url

    @cached_property
    def _fetched(self) -> list[Escalation]:
        rows = filtered(visible(self.request), queue=self.queue, q=self.q)
        # Someone who pastes an order number wants it found, closed or not.
        if self.view or not self.q:
            rows = rows.filter(_condition(self.request, self.view))
        position = _position(self.after)
        if self.q or self.view == "closed":
            rows = (rows.filter(pk__lt=position[1]) if position else rows).order_by("-pk")
        else:
            later = GreaterThan(_row(F("urgency"), F("pk")), _row(*map(Value, position))) if position else Q()
            rows = rows.filter(later).order_by("urgency", "pk")
        return list(for_rows(rows)[: PAGE_SIZE + 1])


def visible(request: Visit) -> QuerySet[Escalation]:
    return Escalation.objects.filter(queue__in=list(roles(request)))


def for_rows(rows: QuerySet[Escalation]) -> QuerySet[Escalation]:
    related = ("queue__slug", "assignee__email", "transaction__amount_value", "transaction__amount_currency")
    light = rows.select_related("queue", "assignee", "transaction").only(*_IN_A_ROW, *_DUE, *related)
    return light.annotate(short_title=Left("title", 201))


def links(request: Visit, listing: Listing | None) -> tuple[list[Link], list[Link]]:
    """The views and the queues, each with its count of open escalations."""
    by_queue = visible(request).filter(OPEN).values("queue")
    counted = list(by_queue.annotate(all=Count("pk"), mine=Count("pk", filter=Q(assignee=request.user))))
    counts = {
        "": sum(each["all"] for each in counted),
        "mine": sum(each["mine"] for each in counted),
        "approval": visible(request).filter(_condition(request, "approval")).count(),
    }
    per_queue = {each["queue"]: each["all"] for each in counted}

    def link(id: str, label: str, count: int, target: Listing) -> Link:
        current = listing is not None and (listing.view, listing.queue) == (target.view, target.queue)
        return Link(id, label, target.url, count, current)

    queues = Queue.objects.filter(pk__in=list(roles(request))).order_by("slug").values_list("pk", "slug")
    return (
        [
            link(view or "open", label, counts.get(view, 0), Listing(request, view))
            for view, label in VIEWS.items()
        ],
        [
            link(f"queue-{slug}", slug, per_queue.get(pk, 0), Listing(request, queue=slug))
            for pk, slug in queues
        ],
    )


def _condition(request: Visit, view: str) -> Q:
    if view == "approval":
        deciding_in = [queue for queue, role in roles(request).items() if role >= Role.REVIEWER]
        proposals = Remediation.objects.filter(state=RemediationState.PROPOSED).exclude(
            decided_by=request.user
        )
        return Q(queue__in=deciding_in, pk__in=proposals.values("escalation"))
    return {"mine": OPEN & Q(assignee=request.user), "closed": ~OPEN}.get(view, OPEN)


def _position(after: str) -> tuple[int, UUID] | None:
    urgency, _, pk = after.partition(".")
    try:
        return int(urgency[:2]), UUID(pk)
    except ValueError:
        return None


def _row(*columns: Any) -> Func:
    # PostgreSQL can seek an index to a row comparison. "Greater, or equal and later" makes it scan.
    return Func(*columns, function="ROW", output_field=IntegerField())
