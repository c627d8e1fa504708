"""A batch's progress page, and the view that approves, pauses, resumes or stops it."""

from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from django import forms
from django.contrib import messages
from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django_htmx.http import HttpResponseClientRedirect, trigger_client_event

from escalations.actions.batches import lifecycle
from escalations.actions.batches.screening import Candidates
from escalations.domain.labels import Label
from escalations.http.page_decorator import Visit, kinds, page, roles
from escalations.http.permissions import REVIEWER, VIEWER
from escalations.models import Batch
from escalations.models.batch_choices import BatchState, ItemState
from escalations.pages.forms import PageForm
from escalations.pages.inbox.listing import visible
from escalations.pages.storms.charts import Slice, slices
from escalations.pages.storms.items import SLOW_TO_START, WENT_WRONG, items_context, status_labels
from escalations.pages.storms.live import dialog_frame, live_page
from escalations.pages.storms.scope import Scope
from escalations.pages.storms.summaries import summarise
from escalations.schemas.batches import PostedItem
from escalations.storms.access import get_batch, missing_kind
from escalations.storms.progress import Progress, load_progress, readable_items
from escalations.storms.rest import items_not_run
from escalations.storms.words import name_of
from loose_ends.core.refusals import Conflict, Forbidden
from loose_ends_client.rules import Kind

# The other kinds, such as approve and skip, depend on details of each escalation that a summary omits.
KINDS_ON_PAGES = (Kind.VERIFY, Kind.CONFIRM, Kind.RETRY, Kind.COMPENSATE)
_MOST_EVENTS = 100
_ACTIONS = {
    "approve": lifecycle.approve,
    "pause": lifecycle.pause,
    "resume": lifecycle.resume,
    "stop": lifecycle.stop,
}
_STATES = {
    BatchState.PROPOSED: Label("Needs a second person", "info"),
    BatchState.RUNNING: Label("Running", "info"),
    BatchState.PAUSED: Label("Paused", "warn"),
    BatchState.STOPPED: Label("Stopped", "plain"),
    BatchState.DONE: Label("Finished", "good"),
}


class ActionForm(PageForm):
    action = forms.ChoiceField(
        choices={name: name for name in _ACTIONS},
        error_messages=dict.fromkeys(["required", "invalid_choice"], f"Choose one of {', '.join(_ACTIONS)}."),
    )


@dataclass(frozen=True)
class ShownBatch:
    batch: Batch
    progress: Progress
    may_stop: bool
    may_decide: bool
    is_own: bool
    # How many items a new batch could take over, once this one is stopped.
    rest: int

    @property
    def name(self) -> str:
        return name_of(self.batch)

    @property
    def label(self) -> Label:
        if self.batch.state == BatchState.DONE and self.went_wrong:
            return Label("Finished, with problems", "warn")
        return _STATES[BatchState(self.batch.state)]

    @property
    def went_wrong(self) -> bool:
        return bool(self.still_open) or any(self.progress.counts[name] for name in WENT_WRONG)

    @property
    def stop_verb(self) -> str:
        if self.batch.state != BatchState.PROPOSED:
            return "Stop"
        return "Call off" if self.is_own else "Decline"

    @property
    def can_run_rest(self) -> bool:
        return self.may_decide and self.batch.kind in KINDS_ON_PAGES

    @property
    def not_started(self) -> int:
        return sum(self.progress.counts[name] for name in ("waiting", "to_repeat", "pending"))

    @property
    def ended(self) -> int:
        return sum(self.progress.counts[name] for name in ("succeeded", "failed", "unknown"))

    @property
    def counts(self) -> list[tuple[int, Label]]:
        return [
            (self.progress.counts[name], label)
            for name, label in status_labels(self.batch).items()
            if self.progress.counts[name]
        ]

    @property
    def split(self) -> list[Slice]:
        return slices((label.tone, count) for count, label in self.counts)

    @property
    def still_open(self) -> int:
        """Count the remediations that succeeded but did not close their escalations."""
        is_check = self.batch.kind == Kind.VERIFY
        return 0 if is_check else self.progress.counts["succeeded"] - self.progress.closed.total()

    @property
    def closed(self) -> list[tuple[str, int]]:
        return [] if self.batch.kind == Kind.VERIFY else self.progress.closed.most_common()

    @property
    def is_checking(self) -> bool:
        """Return whether first checks are running. Repeats, which may be far off, block no new batch."""
        is_running = (self.batch.kind, self.batch.state) == (Kind.VERIFY, BatchState.RUNNING)
        return is_running and any(self.progress.counts[name] for name in ("waiting", "pending", "started"))

    @property
    def seconds_left(self) -> int:
        is_running = self.batch.state == BatchState.RUNNING
        return int(self.progress.counts["waiting"] / self.batch.per_second) if is_running else 0

    @property
    def is_stalled(self) -> bool:
        since = self.progress.unstarted_since
        return since is not None and since < timezone.now() - SLOW_TO_START


def show_batches(request: Visit, found: Sequence[Batch]) -> list[ShownBatch]:
    granted = kinds(request)
    stopped = [each for each in found if each.state == BatchState.STOPPED]
    not_run = items_not_run().filter(batch__in=stopped, escalation__queue__in=list(roles(request)))
    rest = dict(not_run.values_list("batch").annotate(Count("pk")))
    return [
        ShownBatch(
            each.batch,
            each,
            may_stop=all(queue in granted for queue in each.batch.queues),
            may_decide=not missing_kind(each.batch, granted),
            is_own=each.batch.decided_by_id == request.user.pk,
            rest=rest.get(each.batch.pk, 0),
        )
        for each in load_progress(found, request.user, roles(request))
    ]


@page("GET", VIEWER)
def one_batch(request: Visit, batch_id: UUID) -> HttpResponse:
    batch = get_batch(batch_id, actor=request.user)
    [shown] = show_batches(request, [batch])
    context = {
        "shown": shown,
        "is_own_page": True,
        "events": batch.events.select_related("reviewer").order_by("-pk")[:_MOST_EVENTS],
        **items_context(request, batch),
        "group": Scope(request, batch.causes[0]) if len(batch.causes) == 1 and batch.causes[0] else None,
    }
    if batch.state == BatchState.PROPOSED and shown.may_decide:
        waiting = readable_items(request.user, roles(request)).filter(batch=batch, state=ItemState.WAITING)
        items = [
            PostedItem.model_construct(id=given_id, revision=revision)
            for given_id, revision in waiting.order_by("pk").values_list("given_id", "revision")
        ]
        # Screen as the decider, because each item will be tested against their claims and grants.
        screening = Candidates(items, batch.decided_by).screen(Kind(batch.kind), again=True)
        context |= summarise(screening.within(roles(request)), visible(request)) | {"kind": Kind(batch.kind)}
    is_busy = batch.state == BatchState.RUNNING
    return live_page(request, "storms/batch.html", context, title=shown.name, busy=is_busy)


@page("GET", REVIEWER)
def ask_to_stop(request: Visit, batch_id: UUID) -> HttpResponse:
    [shown] = show_batches(request, [get_batch(batch_id, actor=request.user)])
    return render(request, "storms/stop.html", {"shown": shown, "frame": dialog_frame(request)})


@page("POST", REVIEWER)
def change_batch(request: Visit, batch_id: UUID) -> HttpResponse:
    action = _ACTIONS[ActionForm(request.POST).value("action")]
    try:
        batch = action(batch_id, actor=request.user)
    except (Conflict, Forbidden) as refusal:
        messages.error(request, refusal.detail)
        url = get_batch(batch_id, actor=request.user).get_absolute_url()
        return HttpResponseClientRedirect(url) if request.htmx else redirect(url)
    return trigger_client_event(HttpResponse(), "acted") if request.htmx else redirect(batch)
