"""The routes about patterns, handoffs' checklists and recurring failures."""

from collections.abc import Sequence
from datetime import date, datetime
from typing import NotRequired
from uuid import UUID

from django.db.models.functions import Length
from typing_extensions import TypedDict

from escalations.actions.review import feedback
from escalations.actions.review.recurring import add_failure_note, change_failure
from escalations.api.decorators import route
from escalations.api.escalations import read_escalation
from escalations.domain import checklist
from escalations.http.paging import Limit, page
from escalations.http.permissions import AGENT_OR_VIEWER, MANAGER, REVIEWER, VIEWER
from escalations.http.serializers import EscalationForm
from escalations.models import RecurringEntry, RecurringFailure
from escalations.models.choices import RecurringStatus
from escalations.schemas import escalations
from escalations.schemas.findings import Correction, RecurringChanges, StopJudgement
from escalations.selectors import recurring
from escalations.selectors.access import Actor, visible_escalations
from reviewers.models import Reviewer
from reviewers.queues import find_queue


class ItemForm(TypedDict):
    had: int
    lacked: int
    advice: str


class AgentChecklistForm(TypedDict):
    """`stopped` counts what reviewers said: `too_early`, `rightly` and `too_late`."""

    agent: str
    handoffs: int
    checklist: dict[str, ItemForm]
    stopped: dict[str, int]


class AgentChecklistPage(TypedDict):
    items: list[AgentChecklistForm]
    next: str | None


class DayForm(TypedDict):
    day: date
    count: int


class RecurringForm(TypedDict):
    """`count` and `open` are of its escalations. `trend` is the last 28 days, in UTC."""

    id: str
    url: str
    queue: str
    cause: str
    owner: str
    status: RecurringStatus
    fix_url: str | None
    count: int
    open: int
    last_at: datetime | None
    trend: list[DayForm]
    times_reopened: int
    created_at: datetime
    fixed_at: datetime | None
    warnings: NotRequired[list[str]]


class RecurringPage(TypedDict):
    items: list[RecurringForm]
    next: str | None


class EntryForm(TypedDict):
    at: datetime
    actor: str
    summary: str
    text: str | None


class EntryPage(TypedDict):
    items: list[EntryForm]
    next: str | None


@route("POST", "/escalations/{escalation_id}/patterns", MANAGER)
def correct_pattern(actor: Reviewer, body: Correction, escalation_id: UUID) -> EscalationForm:
    """Add or remove a failure pattern's label

    The correction is on the timeline, and later evidence does not undo it.
    """
    feedback.correct_pattern(escalation_id, body, actor=actor)
    return read_escalation(actor, escalation_id)


@route("POST", "/escalations/{escalation_id}/stopped", REVIEWER)
def judge_stop(actor: Reviewer, body: StopJudgement, escalation_id: UUID) -> EscalationForm:
    """Say whether the agent stopped too early, rightly or too late

    Before the escalation has closed, this is 409 `not_closed`.
    """
    feedback.judge_stop(escalation_id, body, actor=actor)
    return read_escalation(actor, escalation_id)


@route("GET", "/checklists", AGENT_OR_VIEWER)
def list_checklists(actor: Actor) -> AgentChecklistPage:
    """Summarise how complete each agent's handoffs were in the last 30 days

    An agent reads its own, and a person those in their queues.
    """
    items: list[AgentChecklistForm] = [
        {
            "agent": summary.agent,
            "handoffs": summary.handoffs,
            "checklist": {
                each.item.value: {
                    "had": each.had,
                    "lacked": each.lacked,
                    "advice": checklist.ADVICE[each.item][1],
                }
                for each in summary.items
            },
            "stopped": {view.value: count for view, count in summary.stopped.items()},
        }
        for summary in checklist.summarise(visible_escalations(actor))
    ]
    return {"items": items, "next": None}


@route("GET", "/recurring", VIEWER)
def list_recurring(actor: Reviewer, queue: str = "", cursor: str = "", limit: Limit = 50) -> RecurringPage:
    """List recurring failures"""
    rows = recurring.visible_failures(actor)
    if queue:
        rows = rows.filter(queue=found) if (found := find_queue(queue)) else rows.none()
    items, next_cursor = page(rows, cursor, limit, _show_all)
    return {"items": items, "next": next_cursor}


@route("GET", "/recurring/{failure_id}", VIEWER)
def read_recurring(actor: Reviewer, failure_id: UUID) -> RecurringForm:
    """Read a recurring failure"""
    return _show_all([recurring.get_failure(failure_id, actor=actor)])[0]


@route("PATCH", "/recurring/{failure_id}", REVIEWER)
def change_recurring(actor: Reviewer, body: RecurringChanges, failure_id: UUID) -> RecurringForm:
    """Change a recurring failure's owner, status or link to the fix

    For its owner or a manager. If a `fixed` failure happens again, it reopens and its owner is notified.
    """
    change_failure(failure_id, body, actor=actor)
    return read_recurring(actor, failure_id)


@route("POST", "/recurring/{failure_id}/notes", REVIEWER)
def add_recurring_note(actor: Reviewer, body: escalations.Note, failure_id: UUID) -> RecurringForm:
    """Add a note to a recurring failure"""
    add_failure_note(failure_id, body, actor=actor)
    return read_recurring(actor, failure_id)


@route("GET", "/recurring/{failure_id}/history", VIEWER)
def list_recurring_history(
    actor: Reviewer, failure_id: UUID, cursor: str = "", limit: Limit = 100
) -> EntryPage:
    """Read a recurring failure's notes and changes"""
    rows = RecurringEntry.objects.filter(failure=failure_id).select_related("reviewer")
    items, next_cursor = page(rows, cursor, limit, _show_entries, Length("text"))
    return {"items": items, "next": next_cursor}


def _show_entries(entries: Sequence[RecurringEntry]) -> list[EntryForm]:
    return [
        {"at": e.at, "actor": str(e.reviewer or "Loose Ends"), "summary": e.summary, "text": e.text or None}
        for e in entries
    ]


def _show_all(failures: Sequence[RecurringFailure]) -> list[RecurringForm]:
    trends = recurring.trends(failures)
    return [
        {
            "id": str(each.pk),
            "url": each.url,
            "queue": each.queue.slug,
            "cause": each.cause_text,
            "owner": each.owner.email,
            "status": RecurringStatus(each.status),
            "fix_url": each.fix_url or None,
            "count": trends[each.pk].total,
            "open": trends[each.pk].open,
            "last_at": trends[each.pk].last_at,
            "trend": [{"day": day, "count": count} for day, count in trends[each.pk].days],
            "times_reopened": each.times_reopened,
            "created_at": each.created_at,
            "fixed_at": each.fixed_at,
        }
        for each in failures
    ]
