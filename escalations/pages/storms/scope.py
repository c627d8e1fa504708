"""Select the escalations that a storm page covers, and build links that keep that selection."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from uuid import UUID

from django.db.models import OrderBy, OuterRef, QuerySet, Subquery
from django.urls import reverse

from escalations.actions.batches.screening import MOST_BYTES
from escalations.domain.causes import GAP, generalised
from escalations.http.page_decorator import Visit, roles
from escalations.models import Escalation
from escalations.models.choices import State
from escalations.pages.inbox.listing import slugs_of, visible
from escalations.pages.named_queue import require_named_queue
from escalations.schemas.batches import MOST_ITEMS
from escalations.selectors.filters import Filters
from escalations.storms.groups import is_queued_in_a_batch
from transactions.models import Transaction


@dataclass(frozen=True)
class Scope:
    """The escalations with one cause, in the queue that the URL names or else in all visible queues."""

    request: Visit
    cause: str = ""

    @classmethod
    def of(cls, request: Visit, cause: str = "") -> "Scope":
        """Return a page's scope. Raise NotFound if its queue is missing or hidden."""
        require_named_queue(request)
        return cls(request, cause)

    @property
    def queue(self) -> str:
        return Filters.of(self.request.GET).given.get("queue", "").lower()

    @property
    def queue_ids(self) -> list[int]:
        readable = list(roles(self.request))
        return [pk for pk, slug in slugs_of(readable) if slug == self.queue] if self.queue else readable

    @property
    def rows(self) -> QuerySet[Escalation]:
        return Filters(queue=self.queue, cause=self.cause).narrow(visible(self.request))

    def members(self, part: str) -> QuerySet[Escalation]:
        """Return the open escalations in one part of the group, or in all parts if `part` is empty."""
        return Filters(queue=self.queue, group=self.cause, part=part).narrow(visible(self.request))

    def ready(self, part: str) -> QuerySet[Escalation]:
        """Return the members that are not on hold, with the agent, or waiting in a batch."""
        return self.members(part).filter(~is_queued_in_a_batch(), state=State.OPEN)

    @property
    def text(self) -> str:
        seen = visible(self.request).filter(cause=self.cause)
        return seen.order_by("-pk").values_list("cause_text", flat=True).first() or ""

    @cached_property
    def step(self) -> str:
        """Return the failed step's id without its numbers, or "" if nothing else is left of it."""
        newest = visible(self.request).filter(cause=self.cause).order_by("-pk")
        return generalised(newest.values_list("failed_step", flat=True).first() or "").strip(GAP)

    @property
    def url(self) -> str:
        return self.link("group")

    def link(self, name: str, *arguments: str, **query: str) -> str:
        return reverse(name, args=[self.cause, *arguments], query=self._query(**query))

    def list_url(self, part: str = "") -> str:
        return reverse("inbox", query=self._query(group=self.cause, part=part))

    def _query(self, **query: str) -> dict[str, str]:
        return {name: value for name, value in {"queue": self.queue, **query}.items() if value}


def as_many_as_fit(rows: QuerySet[Escalation], *first: OrderBy) -> tuple[dict[UUID, int], bool]:
    """Return {id: revision} for the escalations that fit in one batch, and whether more remain.

    They are ordered by `first`, then by urgency, then oldest first.
    """
    ordered = rows.order_by(*first, "urgency", "pk")
    # Unlike a join, a subquery is run only for the rows within the limit.
    size = Subquery(Transaction.objects.filter(pk=OuterRef("transaction")).values("size"))
    found = list(ordered.values_list("pk", "revision", size)[: MOST_ITEMS + 1])
    sizes = accumulate(size for _, _, size in found[:MOST_ITEMS])
    fitting = {
        pk: revision for (pk, revision, _), size in zip(found, sizes, strict=False) if size <= MOST_BYTES
    }
    return fitting, len(fitting) < len(found)
