"""The dialog that previews a batch, and starts it on exactly the escalations shown."""

from http import HTTPStatus
from typing import Any
from uuid import UUID

from django.db.models import BooleanField, ExpressionWrapper, OuterRef, QuerySet, Subquery
from django.db.models.expressions import OrderBy
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django_htmx.http import HttpResponseClientRedirect, trigger_client_event

from escalations.actions.batches import lifecycle
from escalations.actions.batches.screening import Candidates
from escalations.domain.labels import action_for
from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import REVIEWER
from escalations.models import Batch, BatchItem, Escalation
from escalations.pages.forms import PageForm, TextField
from escalations.pages.inbox.listing import visible
from escalations.pages.storms.batches import KINDS_ON_PAGES
from escalations.pages.storms.live import dialog_frame
from escalations.pages.storms.offers import may_take
from escalations.pages.storms.scope import Scope, as_many_as_fit
from escalations.pages.storms.summaries import summarise
from escalations.reports.snapshot import read_snapshot
from escalations.schemas.batches import DEFAULT_PER_SECOND, BatchDecision, PostedItem
from escalations.storms.access import get_batch
from escalations.storms.rest import items_not_run
from escalations.storms.words import VERBS, cases, name_of
from loose_ends.core.garbage import collecting_afterwards
from loose_ends.core.refusals import Invalid, NotFound
from loose_ends_client.rules import Kind
from reviewers.decision_rights import people_deciding
from transactions.schemas.parsing import read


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
    if kind not in KINDS_ON_PAGES:
        raise NotFound
    scope = Scope.of(request, cause)
    ready = scope.ready(request.GET.get("part", ""))
    return _dialog(request, Kind(kind), ready, {"about": scope.text, "back_url": scope.url})


@page("GET POST", REVIEWER)
def run_the_rest(request: Visit, batch_id: UUID) -> HttpResponse:
    """Preview and start a new batch on the items that a stopped one never ran. Every rule applies again."""
    stopped = get_batch(batch_id, actor=request.user)
    if stopped.kind not in KINDS_ON_PAGES:
        raise NotFound
    rest = visible(request).filter(pk__in=items_not_run().filter(batch=stopped).values("escalation"))
    context = {"about": f"The rest of “{name_of(stopped)}”", "back_url": stopped.get_absolute_url()}
    return _dialog(request, Kind(stopped.kind), rest, context, stopped)


@collecting_afterwards()
def _dialog(
    request: Visit,
    kind: Kind,
    ready: QuerySet[Escalation],
    context: dict[str, Any],
    stopped: Batch | None = None,
) -> HttpResponse:
    """Preview a batch on `ready`, or start the one that was posted. `stopped` is the batch it continues."""
    form, refusal, items = BatchForm(request.POST), None, None
    if request.method == "POST":
        try:
            posted = read(BatchDecision, {"kind": kind, "items": form.value("items")}).distinct_items
            if stopped and not {each.escalation_id for each in posted} <= set(
                ready.values_list("pk", flat=True)
            ):
                raise Invalid("items", "Some of these were handled meanwhile. This is what is left.")
            items = posted
            batch = lifecycle.decide_batch(
                read(BatchDecision, {"kind": kind, **form.values()}), actor=request.user
            )
        except Invalid as error:
            refusal = error
        else:
            if stopped or not batch.size:
                return (HttpResponseClientRedirect if request.htmx else redirect)(batch.get_absolute_url())
            return (
                trigger_client_event(HttpResponse(), "acted")
                if request.htmx
                else redirect(context["back_url"])
            )
    pace, reason = (stopped.per_second, stopped.reason) if stopped else (DEFAULT_PER_SECOND, "")
    with read_snapshot():
        context |= _preview(request, ready, kind, items) | {"refusal": refusal}
    context["typed"] = {"per_second": f"{pace:g}", "reason": reason, **request.POST.dict()}
    return render(request, "storms/decide.html", context, status=refusal.status if refusal else HTTPStatus.OK)


def _likeliest_first(request: Visit, kind: Kind) -> list[OrderBy]:
    """Return an ordering that puts decidable escalations first, then those least recently in a batch.

    In a group too large for one batch, this lets the next batch get past what the last one left open.
    """
    earlier = BatchItem.objects.filter(escalation=OuterRef("pk"), batch__kind=kind)
    last_taken = Subquery(earlier.order_by("-pk").values("pk")[:1])
    can_take = ExpressionWrapper(may_take(request, kind), BooleanField())
    return [can_take.desc(), last_taken.asc(nulls_first=True)]


def _preview(
    request: Visit, ready: QuerySet[Escalation], kind: Kind, items: list[PostedItem] | None
) -> dict[str, Any]:
    """Return the dialog's context. A refused form passes its `items`, so that no new arrivals are added."""
    has_more = False
    if items is None:
        revisions, has_more = as_many_as_fit(ready, *_likeliest_first(request, kind))
        items = [PostedItem.model_construct(id=str(pk), revision=seen) for pk, seen in revisions.items()]
    screening = Candidates(items, request.user).screen(kind)
    alone_in = [
        queue
        for queue in (screening.queues if screening.second_person else ())
        if not people_deciding(queue, *screening.kinds).exclude(pk=request.user.pk).exists()
    ]
    verb, size = VERBS[kind], len(screening.taken)
    return summarise(screening, visible(request)) | {
        "frame": dialog_frame(request),
        "title": f"{verb} {cases(size)}" if size else f"Nothing to {verb.lower()}",
        "kind": kind,
        "verb": verb,
        "action": action_for(
            kind, has_lookups=any(each.situation.transaction.has_lookups for each in screening.taken)
        ),
        # Omit the items shown as left out: one could become decidable before the form is submitted.
        "items": " ".join(f"{each.item.id}.{each.item.revision}" for each in screening.taken),
        "has_more": has_more,
        "second_person": screening.second_person,
        "alone_in": alone_in,
    }
