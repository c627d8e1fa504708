"""The inbox's query for escalations, and the sidebar's links with their counts."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from urllib.parse import urlencode
from uuid import UUID

from django.contrib.postgres.aggregates import ArrayAgg
from django.db import connection
from django.db.models import Count, Exists, Func, OuterRef, Q, QuerySet, Subquery, TextField, Value
from django.db.models.functions import Coalesce, Left, NullIf
from django.db.transaction import atomic
from django.urls import reverse

from escalations.http.page_decorator import Visit, kinds, roles
from escalations.models import OPEN, Batch, Escalation, Remediation, SavedView
from escalations.models.batch_choices import BatchState
from escalations.models.choices import RemediationState
from escalations.pages.inbox.filter_words import chip_text, filter_name
from escalations.pages.inbox.sorting import SORTS, SORTS_OF_OPEN, Sort
from escalations.pages.named_queue import role_in_named_queue
from escalations.reports.scope import MANAGED, managed
from escalations.selectors.filters import Filters
from escalations.selectors.open_counts import large_causes_in, open_by
from escalations.storms.access import awaiting_approval
from escalations.storms.groups import SMALLEST_STORM
from loose_ends.core.db.fast.compiled import compiled
from loose_ends.core.refusals import Invalid, NotFound
from reviewers.decision_rights import EVERY_KIND
from reviewers.models import Queue
from transactions.models import Step

PAGE_SIZE = 50
_MOST_COUNTED = 10_000
_FEW = 500
VIEWS = {"": "All open", "mine": "Mine", "approval": "Second approvals", "closed": "Closed"}
EVERYTHING = "all"
_TITLES = VIEWS | {EVERYTHING: "Open and closed", MANAGED: "Queues you manage"}
_ROW_FIELDS = (
    *("severity", "urgency", "reason", "state", "outcome", "retest"),
    *("verdict_reason", "step_standing", "created_at"),
)
_DUE = ("claim_due_at", "close_due_at", "closed_at", "follow_up")


@dataclass(frozen=True)
class Link:
    id: str
    label: str
    url: str
    count: int
    current: bool


@dataclass(frozen=True)
class Listing:
    """One page of the inbox, as its URL describes it. `after` is the id of the previous page's last row."""

    request: Visit
    view: str = ""
    filters: Filters = field(default_factory=Filters)
    sort: str = ""
    after: str = ""

    @classmethod
    def of(cls, request: Visit) -> "Listing":
        view, sort, after = (request.GET.get(name, "") for name in ("view", "sort", "after"))
        view, sort = view if view in (*VIEWS, EVERYTHING, MANAGED) else "", sort if sort in SORTS else ""
        return cls(request, view, Filters.of(request.GET), sort, after)

    @cached_property
    def query(self) -> str:
        given = {"view": self.view, **self.filters.given, "sort": self.sort, "after": self.after}
        return urlencode({name: value for name, value in given.items() if value})

    @property
    def suffix(self) -> str:
        return f"?{self.query}" if self.query else ""

    @property
    def url(self) -> str:
        return reverse("inbox") + self.suffix

    @cached_property
    def first_page(self) -> "Listing":
        return replace(self, after="")

    @property
    def title(self) -> str:
        given = self.filters.given
        if "q" in given:
            return "Search"
        return given.get("queue", "").lower() or self.view_title

    @property
    def order(self) -> Sort:
        sorts = SORTS_OF_OPEN if self._is_only_open else SORTS
        return sorts[self.sort or ("newest" if self._view in ("closed", EVERYTHING, MANAGED) else "severity")]

    @property
    def chips(self) -> list[tuple[str, str]]:
        """Return the words and the removal URL of each filter that the title does not show."""
        given = self.filters.given
        hidden = {"q"} if "q" in given else {"queue"}
        return [
            (chip_text(name, text), replace(self.first_page, filters=Filters.of(given | {name: ""})).url)
            for name, text in given.items()
            if name not in hidden
        ]

    @cached_property
    def lacks_queue(self) -> bool:
        return role_in_named_queue(self.request, self.filters) is None

    @cached_property
    def matching(self) -> QuerySet[Escalation]:
        """Return the matching escalations of all pages.

        Raise Invalid for a malformed filter, and NotFound for a queue that is missing or hidden.
        """
        if self.lacks_queue:
            raise NotFound
        in_view = visible(self.request).filter(_condition(self.request, self._view))
        return self.filters.narrow(in_view, only_open=self._is_only_open)

    @cached_property
    def problem(self) -> str:
        """Return why the list cannot be shown, or an empty text."""
        try:
            self.matching.all()
        except Invalid as refusal:
            return f"{filter_name(refusal.path)}: {refusal.problem}"
        except NotFound as refusal:
            return refusal.detail
        return ""

    @cached_property
    def found(self) -> str:
        return "" if self.problem else f"{_in_words(self._matches[0]).capitalize()} found"

    @cached_property
    def everywhere(self) -> "Listing":
        """Return the same search, without the view or any other filter."""
        return Listing(self.request, filters=Filters(q=self.filters.q))

    @property
    def without_view(self) -> "Listing":
        return replace(self.first_page, view="")

    @property
    def view_title(self) -> str:
        return _TITLES[self._view]

    @property
    def searched(self) -> str:
        """Say what limits the search, in words that follow "found"."""
        limits = {
            f"in “{self.view_title}”": self.view not in ("", EVERYTHING),
            "with these filters": self.chips,
        }
        return " ".join(words for words, applies in limits.items() if applies)

    @cached_property
    def found_elsewhere(self) -> str:
        """Count what the search finds outside the view and filters. Return an empty text for none."""
        if self.problem or "q" not in self.filters.given or not self.searched:
            return ""
        inside = self.matching.filter(pk=OuterRef("pk"))
        count, _ = _count(self.everywhere.matching.filter(~Exists(inside)))
        return _in_words(count) if count else ""

    @property
    def rows(self) -> list[Escalation]:
        return self._fetched[:PAGE_SIZE]

    @property
    def next_url(self) -> str | None:
        return replace(self, after=str(self.rows[-1].pk)).url if len(self._fetched) > PAGE_SIZE else None

    @cached_property
    def _view(self) -> str:
        # Someone who pastes an order number wants it found, closed or not.
        of_closings = {"outcome", "needs_sign_off", "questioned", "in_question"}
        beyond_open = self.filters.given.keys() & {"q", "state", "closed", *of_closings}
        return self.view or (EVERYTHING if beyond_open else "")

    @property
    def _is_only_open(self) -> bool:
        return self._view in ("", "mine") or self.filters.given.get("closed") == "no"

    @cached_property
    def _matches(self) -> tuple[int, list[UUID]]:
        if not self._is_only_open:
            return _count(self.matching)
        with atomic(), connection.cursor() as cursor:
            # This reads one small index. Starting parallel workers takes longer than they save.
            cursor.execute("SET LOCAL max_parallel_workers_per_gather = 0")
            return _count(self.matching)

    @cached_property
    def _fetched(self) -> list[Escalation]:
        if self.problem:
            return []
        rows = self.matching
        # Counting may have read every open escalation. If it found few, do not look for them a second time.
        if self.chips:
            count, ids = self._matches
            rows = rows.filter(pk__in=ids) if count == len(ids) else rows
        with suppress(ValueError):
            rows = self.order.after(rows, visible(self.request), UUID(self.after))
        # Choosing only the ids lets PostgreSQL test the filters in an index, without reading the rows.
        chosen = self.order.order(rows).values("pk")[: PAGE_SIZE + 1]
        return list(for_rows(self.order.order(Escalation.objects.filter(pk__in=chosen))))


def visible(request: Visit) -> QuerySet[Escalation]:
    return Escalation.objects.filter(queue__in=list(roles(request)))


def _count(rows: QuerySet[Escalation]) -> tuple[int, list[UUID]]:
    """Return the number of rows, stopping just past the most that is counted, and the ids of a few."""
    few = Func(ArrayAgg("pk"), template=f"(%(expressions)s)[:{_FEW}]")
    found = rows.values("pk")[: _MOST_COUNTED + 1].aggregate(count=Count("pk"), ids=few)
    return found["count"], found["ids"] or []


def _in_words(count: int) -> str:
    return f"over {_MOST_COUNTED:,}" if count > _MOST_COUNTED else f"{count:,}"


def for_rows(rows: QuerySet[Escalation]) -> QuerySet[Escalation]:
    """Load only the columns that inbox/rows.html shows."""
    amounts = ("transaction__amount_value", "transaction__amount_currency", "transaction__other_amounts")
    related = ("queue__slug", "assignee__email", "transaction__edited_amount", *amounts)
    light = rows.select_related("queue", "assignee", "transaction").only(*_ROW_FIELDS, *_DUE, *related)
    failed = Step.objects.filter(transaction=OuterRef("transaction"), external_id=OuterRef("failed_step"))
    name = Left(Coalesce(NullIf("name", Value("")), "external_id", output_field=TextField()), 81)
    return light.annotate(short_title=Left("title", 201), step_name=Subquery(failed.values(shown=name)))


@compiled
def slugs_of(queue_ids: list[int]) -> QuerySet[Queue, tuple[int, str]]:
    return Queue.objects.filter(pk__in=queue_ids).order_by("slug").values_list("pk", "slug")


@compiled
def saved_views_of(reviewer_id: int) -> QuerySet[SavedView]:
    return SavedView.objects.filter(reviewer=reviewer_id).order_by("name")


_PROPOSALS = Remediation.objects.filter(state=RemediationState.PROPOSED)
_open_counts = compiled(lambda queue_ids: open_by("queue", "assignee", where=Q(queue__in=queue_ids)))
_any_proposal = compiled(lambda: _PROPOSALS.order_by("expires_at").values_list("pk")[:1])
_any_proposed_batch = compiled(lambda: Batch.objects.filter(state=BatchState.PROPOSED).values_list("pk")[:1])


def _to_approve(request: Visit) -> int:
    single = visible(request).filter(_condition(request, "approval")).count() if _any_proposal() else 0
    return single + (awaiting_approval(request.user, kinds(request)).count() if _any_proposed_batch() else 0)


def links(request: Visit, listing: Listing | None) -> tuple[list[Link], list[Link]]:
    """Return the sidebar's links to views and to queues, each with its count."""
    per_queue: Counter[int] = Counter()
    per_assignee: Counter[int] = Counter()
    for queue, assignee, size in _open_counts(list(roles(request))):
        per_queue[queue] += size
        per_assignee[assignee] += size
    counts = {
        "": per_queue.total(),
        "mine": per_assignee[request.user.pk],
        "approval": _to_approve(request),
    }

    here, inbox = listing.first_page.query if listing else None, reverse("inbox")

    def link(id: str, label: str, count: int, query: str) -> Link:
        return Link(id, label, f"{inbox}?{query}" if query else inbox, count, query == here)

    views = [
        link(view or "open", label, counts.get(view, 0), urlencode({"view": view}) if view else "")
        for view, label in VIEWS.items()
    ]
    storms = len(large_causes_in(list(roles(request)), SMALLEST_STORM))
    in_storms = request.path.startswith(("/groups", "/batches"))
    views.insert(-1, Link("storms", "Groups", reverse("groups"), storms, in_storms))
    return (
        views,
        [
            link(f"queue-{slug}", slug, per_queue.get(pk, 0), urlencode({"queue": slug}))
            for pk, slug in slugs_of(list(roles(request)))
        ],
    )


def saved_links(request: Visit, listing: Listing | None) -> list[Link]:
    current = listing.first_page.query if listing else None
    return [
        Link(f"saved-{view.pk}", view.name, f"{reverse('inbox')}?{view.query}", 0, view.query == current)
        for view in saved_views_of(request.user.pk)
    ]


def _condition(request: Visit, view: str) -> Q:
    if view == MANAGED:
        return Q(queue__in=managed(roles(request)))
    if view == "approval":
        limited = {queue: granted for queue, granted in kinds(request).items() if granted != EVERY_KIND}
        proposals = _PROPOSALS.exclude(decided_by=request.user)
        for queue, granted in limited.items():
            lacking = list(EVERY_KIND - granted)
            beyond_grant = Q(kind__in=lacking) | Q(also_counts_as__overlap=lacking)
            proposals = proposals.exclude(beyond_grant, escalation__queue=queue)
        return Q(queue__in=list(kinds(request)), pk__in=proposals.values("escalation"))
    return {"mine": OPEN & Q(assignee=request.user), "closed": ~OPEN, EVERYTHING: Q()}.get(view, OPEN)
