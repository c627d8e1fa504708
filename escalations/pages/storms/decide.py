"""The dialog that previews a batch for a group, and starts it on exactly the escalations shown."""

from http import HTTPStatus
from typing import Any

from django.db.models import BooleanField, ExpressionWrapper, OuterRef, Q, Subquery
from django.db.models.expressions import OrderBy
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django_htmx.http import HttpResponseClientRedirect, trigger_client_event

from escalations.actions.batches import lifecycle
from escalations.actions.batches.screening import screen
from escalations.domain.labels import ACTIONS
from escalations.http.page_decorator import Visit, kinds, page
from escalations.http.permissions import REVIEWER
from escalations.models import BatchItem
from escalations.models.choices import State
from escalations.pages.forms import PageForm, TextField
from escalations.pages.inbox.listing import visible
from escalations.pages.storms.batches import VERBS
from escalations.pages.storms.scope import Scope, as_many_as_fit
from escalations.pages.storms.summaries import summarise
from escalations.schemas.batches import DEFAULT_PER_SECOND, BatchDecision, PostedItem
from escalations.storms.groups import is_queued_in_a_batch
from loose_ends.core.refusals import Invalid, NotFound
from loose_ends_client.rules import Kind
from reviewers.decision_rights import people_deciding
from transactions.schemas.parsing import read

# The other kinds, such as approve and skip, depend on details of each escalation that a summary omits.
_KINDS = (Kind.VERIFY, Kind.CONFIRM, Kind.RETRY, Kind.COMPENSATE)


class BatchForm(PageForm):
    items = TextField()
    reason = TextField()
    per_second = TextField()

    def clean_items(self) -> list[dict[str, str]]:
        """Parse the previewed escalations from a list of "id.revision" pairs."""
        pairs = (each.partition(".") for each in self.cleaned_data["items"].split())
        return [{"id": escalation_id, "revision": revision} for escalation_id, _, revision in pairs]

    def clean_per_second(self) -> str | None:
        return self.cleaned_data["per_second"].replace(",", ".") or None


@page("GET POST", REVIEWER)
def decide_batch(request: Visit, cause: str, kind: str) -> HttpResponse:
    if kind not in _KINDS:
        raise NotFound
    scope, form, refusal, items = Scope.of(request, cause), BatchForm(request.POST), None, None
    if request.method == "POST":
        try:
            items = read(BatchDecision, {"kind": kind, "items": form.value("items")}).distinct_items
            decision = read(BatchDecision, {"kind": kind, **form.values()})
            batch = lifecycle.decide_batch(decision, actor=request.user)
        except Invalid as error:
            refusal = error
        else:
            if not request.htmx:
                return redirect(scope.url if batch.size else batch)
            if not batch.size:
                return HttpResponseClientRedirect(batch.get_absolute_url())
            return trigger_client_event(HttpResponse(), "acted")
    context = _preview(request, scope, Kind(kind), items) | {"refusal": refusal}
    context["typed"] = {"per_second": str(DEFAULT_PER_SECOND), **request.POST.dict()}
    return render(request, "storms/decide.html", context, status=refusal.status if refusal else HTTPStatus.OK)


def _likeliest_first(request: Visit, kind: Kind) -> list[OrderBy]:
    """Return an ordering that puts decidable escalations first, then those least recently in a batch.

    In a group too large for one batch, this lets the next batch get past what the last one left open.
    """
    granted = [queue for queue, allowed in kinds(request).items() if kind in allowed]
    is_free = Q(assignee=None) | Q(assignee__isnull=False, assignee=request.user)
    can_take = Q(is_free, queue__in=granted or [0], offered__contains=[kind])
    earlier = BatchItem.objects.filter(escalation=OuterRef("pk"), batch__kind=kind)
    last_taken = Subquery(earlier.order_by("-pk").values("pk")[:1])
    return [ExpressionWrapper(can_take, BooleanField()).desc(), last_taken.asc(nulls_first=True)]


def _preview(request: Visit, scope: Scope, kind: Kind, items: list[PostedItem] | None) -> dict[str, Any]:
    """Return the dialog's context. A refused form passes its `items`, so that no new arrivals are added."""
    part, has_more = request.GET.get("part", ""), False
    if items is None:
        ready = scope.members(part).filter(~is_queued_in_a_batch(), state=State.OPEN)
        revisions, has_more = as_many_as_fit(ready, *_likeliest_first(request, kind))
        items = [PostedItem.model_construct(id=str(pk), revision=seen) for pk, seen in revisions.items()]
    screening = screen(kind, items, actor=request.user)
    alone_in = [
        queue
        for queue in (screening.queues if screening.second_person else ())
        if not people_deciding(queue, *screening.kinds).exclude(pk=request.user.pk).exists()
    ]
    return summarise(screening, visible(request)) | {
        "frame": "dialogs/modal_frame.html" if request.htmx else "dialogs/page_frame.html",
        "scope": scope,
        "kind": kind,
        "verb": VERBS[kind],
        "action": ACTIONS[kind],
        # Omit the items shown as left out: one could become decidable before the form is submitted.
        "items": " ".join(f"{each.item.id}.{each.item.revision}" for each in screening.taken),
        "has_more": has_more,
        "alone_in": alone_in,
    }
