"""The list of storms, and the page of one group with its escalations split by verdict."""

from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

from django.db.models import Case, Count, Q, When
from django.http import HttpResponse
from django.utils import timezone

from escalations.domain.labels import Label
from escalations.http.page_decorator import Visit, kinds, page, roles
from escalations.http.permissions import VIEWER
from escalations.models.batch_choices import Part
from escalations.models.choices import State
from escalations.pages.inbox.filter_words import PART_LABELS
from escalations.pages.storms.batches import ShownBatch, show_batches
from escalations.pages.storms.charts import Arrivals, Slice, arrivals, slices
from escalations.pages.storms.live import live_page
from escalations.pages.storms.lookups import group_lookups
from escalations.pages.storms.offers import Offer, offers
from escalations.pages.storms.scope import Scope
from escalations.reports.snapshot import read_snapshot
from escalations.selectors.open_counts import large_causes_in
from escalations.storms.access import visible_batches
from escalations.storms.groups import SMALLEST_STORM, Group, Tally, load_groups
from loose_ends_client.rules import Kind

_MOST_GROUPS = 30
_MOST_BATCHES = 12
_RECENT = timedelta(hours=24)


class PartWords(NamedTuple):
    """How one part of a group is explained. `when_empty` replaces `meaning` when it has no escalations."""

    meaning: str
    when_empty: str
    kinds: tuple[Kind, ...]


# In `kinds`, the recommended remediation comes first.
PARTS = {
    Part.CONFIRM: PartWords(
        "The step went through, so a retry would do it twice. Continue runs only the steps after it.",
        "Those that a check finds will appear here.",
        (Kind.CONFIRM, Kind.COMPENSATE),
    ),
    Part.RETRY: PartWords(
        "The step did not go through, so it is safe to run it again. Retry runs it, then the rest.",
        "Those that a check rules out will appear here.",
        (Kind.RETRY, Kind.COMPENSATE),
    ),
    Part.DIFFERS: PartWords(
        "It happened twice, or not as intended. Read these before you undo them.",
        "Any that happened twice, or not as intended, will appear here.",
        (Kind.COMPENSATE,),
    ),
    Part.UNDONE: PartWords(
        "It happened, and was taken back. Undo takes back only the other steps.", "", (Kind.COMPENSATE,)
    ),
    Part.UNKNOWN: PartWords(
        "Nobody knows yet, so check before you retry. They stay open until there is an answer.",
        "Every one has an answer.",
        (Kind.VERIFY,),
    ),
}
_BUSY = {
    State.REMEDIATING: "with the agent",
    State.AWAITING_APPROVAL: "waiting for a second person",
    State.ON_HOLD: "on hold",
}


@dataclass(frozen=True)
class ShownPart:
    id: Part
    label: Label
    words: PartWords
    tally: Tally
    list_url: str
    busy: list[tuple[int, str]]
    offers: list[Offer]


@dataclass(frozen=True)
class ShownGroup:
    group: Group
    url: str
    arrivals: Arrivals
    parts: list[ShownPart]

    @property
    def split(self) -> list[Slice]:
        return slices((part.label.tone, part.tally.count) for part in self.parts)


@page("GET", VIEWER)
def all_groups(request: Visit) -> HttpResponse:
    scope = Scope.of(request)
    sizes = dict(large_causes_in(scope.queue_ids, SMALLEST_STORM)[: _MOST_GROUPS + 1])
    context = {
        "groups": _show_groups(scope, list(sizes)[:_MOST_GROUPS], frozenset()),
        "has_more": len(sizes) > _MOST_GROUPS,
        "smallest": SMALLEST_STORM,
        "batches": _batches(request),
        "queue": scope.queue,
    }
    return live_page(
        request, "storms/groups.html", context, title="Groups", busy=False, size=sum(sizes.values())
    )


@page("GET", VIEWER)
def one_group(request: Visit, cause: str) -> HttpResponse:
    scope = Scope.of(request, cause)
    text = scope.text
    held_in = set(scope.rows.exclude(state=State.CLOSED).values_list("queue", flat=True).distinct())
    granted = frozenset(kind for queue in held_in for kind in kinds(request).get(queue, ()))
    batches = _batches(request, cause)
    is_checking = any(each.is_checking for each in batches)
    offered = granted - {Kind.VERIFY} if is_checking else granted
    shown = next(iter(_show_groups(scope, [cause], offered)), None)
    closed = scope.rows.filter(closed_at__gt=timezone.now() - _RECENT).values_list("outcome")
    can_be_checked = Q(offered__contains=[Kind.VERIFY]) | Q(transaction__has_lookups=True)
    to_check = Kind.VERIFY in offered and scope.ready("").filter(can_be_checked).exists()
    lookups = group_lookups(scope.rows) if shown else []
    context = {
        "scope": scope,
        "lookups": lookups,
        "text": text,
        "shown": shown,
        "batches": batches,
        "closed": list(closed.annotate(size=Count("pk")).order_by("-size", "outcome")),
        "check_all_url": scope.link("decide_batch", Kind.VERIFY) if to_check else "",
        "is_checking": is_checking,
        "is_unchecked": shown
        and not lookups
        and shown.group.parts[Part.UNKNOWN].count > shown.group.whole.count / 2,
        "export_url": scope.link("check_against_export") if granted else "",
    }
    busy = any(not each.batch.is_finished for each in batches)
    size = shown.group.whole.count if shown else 0
    return live_page(request, "storms/group.html", context, title=text, busy=busy, size=size)


def _batches(request: Visit, cause: str = "") -> list[ShownBatch]:
    recent = visible_batches(request.user, roles(request)).exclude(ended_at__lt=timezone.now() - _RECENT)
    rows = recent.filter(causes__contains=[cause]) if cause else recent
    unfinished_first = Case(When(ended_at=None, then=0), default=1)
    newest = rows.select_related("decided_by", "approved_by").order_by(unfinished_first, "-pk")
    # Sort by creation only, so that no button moves under the pointer when a batch ends.
    return show_batches(request, sorted(newest[:_MOST_BATCHES], key=lambda each: each.pk, reverse=True))


def _show_groups(scope: Scope, causes: list[str], granted: frozenset[Kind]) -> list[ShownGroup]:
    rows = scope.rows
    with read_snapshot():
        groups = load_groups(rows, causes)
        charts = arrivals(rows, groups)
    found = []
    for group in groups:
        own = Scope(scope.request, group.id)
        parts = [
            _show_part(own, part, tally, granted)
            for part, tally in group.parts.items()
            if tally.count or part != Part.UNDONE
        ]
        found.append(ShownGroup(group, own.url, charts[group.id], parts))
    return found


def _show_part(scope: Scope, part: Part, tally: Tally, granted: frozenset[Kind]) -> ShownPart:
    busy = [
        (tally.in_a_batch, "waiting in a bulk decision"),
        *((tally.states[state], how) for state, how in _BUSY.items()),
    ]
    wanted = [kind for kind in PARTS[part].kinds if kind in granted]
    found = offers(scope, part, wanted) if wanted and tally.states[State.OPEN] else []
    busy = [each for each in busy if each[0]]
    return ShownPart(part, PART_LABELS[part], PARTS[part], tally, scope.list_url(part), busy, found)
