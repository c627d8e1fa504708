"""The routes under /groups and /batches."""

from datetime import UTC, datetime
from typing import cast
from uuid import UUID

from django.db.models import Q
from typing_extensions import TypedDict

from escalations.actions.batches import lifecycle
from escalations.api.decorators import route
from escalations.http.paging import Limit
from escalations.http.permissions import REVIEWER, VIEWER
from escalations.models.batch_choices import BatchState, ItemState
from escalations.reports.snapshot import read_snapshot
from escalations.schemas.batches import BatchDecision
from escalations.selectors.access import visible_escalations
from escalations.selectors.filters import Filters
from escalations.storms.access import get_batch
from escalations.storms.groups import Group, load_groups, newest_causes
from escalations.storms.progress import load_progress, readable_items
from loose_ends.core.refusals import Invalid, NotFound
from loose_ends_client.rules import Kind
from reviewers.grants import roles_of
from reviewers.models import Reviewer

_CURSOR_TIME = "%Y%m%d%H%M%S%f"


class PartsForm(TypedDict):
    confirm: int
    retry: int
    differs: int
    undone: int
    unknown: int


class GroupForm(TypedDict):
    """`amounts` is currency to value, with each transaction counted once."""

    id: str
    cause: str
    count: int
    parts: PartsForm
    amounts: dict[str, str]
    queues: list[str]
    first_at: datetime
    last_at: datetime


class GroupPage(TypedDict):
    items: list[GroupForm]
    next: str | None


class LeftOutForm(TypedDict):
    id: str
    code: str
    detail: str


class BatchForm(TypedDict):
    """`counts` has the `total` and the number of items at each stage. `note` is the latest event."""

    id: str
    kind: Kind
    state: BatchState
    note: str | None
    reason: str | None
    per_second: float
    counts: dict[str, int]
    amounts: dict[str, str]
    left_out: list[LeftOutForm]
    decided_by: str
    approved_by: str | None
    created_at: datetime
    ended_at: datetime | None


@route("GET", "/groups", VIEWER)
def list_groups(actor: Reviewer, queue: str = "", cursor: str = "", limit: Limit = 100) -> GroupPage:
    """List open escalations by likely cause

    The group with the newest arrival comes first. `GET /escalations?group=&part=` lists a group's members.
    """
    rows = Filters(queue=queue).narrow(visible_escalations(actor))
    with read_snapshot():
        found = list(newest_causes(rows).filter(_after(cursor))[: limit + 1])
        groups = load_groups(rows, [each["cause"] for each in found[:limit]])
    last = found[limit - 1] if len(found) > limit else None
    next_cursor = f"{last['last_at']:{_CURSOR_TIME}}.{last['cause']}" if last else None
    return {"items": list(map(_show_group, groups)), "next": next_cursor}


@route("POST", "/batches", REVIEWER, statuses=(201,))
def decide_batch(actor: Reviewer, body: BatchDecision) -> BatchForm:
    """Decide for many escalations at once

    Each item goes through the checks of a single decision, now and again at its turn. One that is refused is
    in `left_out` with that refusal's code. A `verify` claims nothing.
    """
    return read_batch(actor, lifecycle.decide_batch(body, actor=actor).pk)


@route("GET", "/batches/{batch_id}", VIEWER)
def read_batch(actor: Reviewer, batch_id: UUID) -> BatchForm:
    """Read a batch"""
    batch, roles = get_batch(batch_id, actor=actor), roles_of(actor)
    [progress] = load_progress([batch], actor, roles)
    left_out = readable_items(actor, roles).filter(batch=batch, state=ItemState.LEFT_OUT).order_by("pk")
    hidden = NotFound()
    return {
        "id": str(batch.pk),
        "kind": Kind(batch.kind),
        "state": BatchState(batch.state),
        "note": progress.latest.summary if progress.latest else None,
        "reason": batch.reason or None,
        "per_second": batch.per_second,
        "counts": {"total": progress.total, **progress.counts},
        "amounts": batch.amounts,
        "left_out": [
            {"id": given_id, "code": code, "detail": detail}
            if queue in roles
            else {"id": given_id, "code": hidden.code, "detail": hidden.detail}
            for given_id, code, detail, queue in left_out.values_list(
                "given_id", "code", "detail", "escalation__queue"
            )
        ],
        "decided_by": batch.decided_by.email,
        "approved_by": batch.approved_by.email if batch.approved_by else None,
        "created_at": batch.created_at,
        "ended_at": batch.ended_at,
    }


@route("POST", "/batches/{batch_id}/approve", REVIEWER)
def approve_batch(actor: Reviewer, batch_id: UUID) -> BatchForm:
    """Approve another person's batch, for all of its items"""
    return read_batch(actor, lifecycle.approve(batch_id, actor=actor).pk)


@route("POST", "/batches/{batch_id}/pause", REVIEWER)
def pause_batch(actor: Reviewer, batch_id: UUID) -> BatchForm:
    """Pause a batch

    No more items are sent. Those that the agent already has, a second's worth at most, may still start.
    """
    return read_batch(actor, lifecycle.pause(batch_id, actor=actor).pk)


@route("POST", "/batches/{batch_id}/resume", REVIEWER)
def resume_batch(actor: Reviewer, batch_id: UUID) -> BatchForm:
    """Resume a paused batch"""
    return read_batch(actor, lifecycle.resume(batch_id, actor=actor).pk)


@route("POST", "/batches/{batch_id}/stop", REVIEWER)
def stop_batch(actor: Reviewer, batch_id: UUID) -> BatchForm:
    """Stop a batch permanently, cancel the items that have not started, and release their claims"""
    return read_batch(actor, lifecycle.stop(batch_id, actor=actor).pk)


def _after(cursor: str) -> Q:
    if not cursor:
        return Q()
    time, _, cause = cursor.partition(".")
    try:
        last_at = datetime.strptime(time, _CURSOR_TIME).replace(tzinfo=UTC)
        cause = bytes.fromhex(cause).hex()
    except ValueError:
        raise Invalid("cursor", "Give the `next` of the page before.") from None
    return Q(last_at__lt=last_at) | Q(last_at=last_at, cause__lt=cause)


def _show_group(group: Group) -> GroupForm:
    return {
        "id": group.id,
        "cause": group.text,
        "count": group.whole.count,
        "parts": cast(PartsForm, {part.value: tally.count for part, tally in group.parts.items()}),
        "amounts": {currency: f"{value:f}" for currency, value in sorted(group.whole.amounts.items())},
        "queues": group.queues,
        "first_at": group.first_at,
        "last_at": group.last_at,
    }
