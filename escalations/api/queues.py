"""The routes under /queues."""

from datetime import datetime
from typing import Any, NotRequired

from typing_extensions import TypedDict

from escalations.actions.settings import rotas
from escalations.api.decorators import route
from escalations.domain.timing.deadlines import Deadlines
from escalations.http.permissions import MANAGER
from escalations.models.choices import Severity
from escalations.notifications.addresses import check_urls, replace_addresses
from escalations.notifications.rota_status import RotaStatus, rota_statuses, status_of
from escalations.schemas import escalations
from escalations.schemas.rotas import RotaSettings
from loose_ends_client.rules import Kind
from reviewers import queues
from reviewers.grants import Role, changing_access
from reviewers.models import ON_CALL, Queue, Reviewer


class SecondApprovalForm(TypedDict):
    kinds: list[Kind]
    from_amount: dict[str, str]


class StandingOrderForm(TypedDict):
    under_amount: dict[str, str]
    given_by: str | None


class DeadlinesForm(TypedDict):
    claim_seconds: int
    close_seconds: int


class LooksForm(TypedDict):
    per_escalation: int
    every_seconds: int
    per_minute: int


class GapForm(TypedDict):
    start: datetime
    end: datetime | None


class RotaForm(TypedDict):
    name: str
    step: int | None
    host: str
    time_zone: str
    people: dict[str, str]
    on_call: list[str]
    until: datetime | None
    next_gap: GapForm | None
    unknown: list[str]
    read_at: datetime
    error: str | None
    dead: bool
    warnings: NotRequired[list[str]]


class QueueForm(TypedDict):
    slug: str
    owner: str
    second_approval: SecondApprovalForm
    standing_order: StandingOrderForm
    addresses: list[str]
    absent_lasts_seconds: int
    start_within_seconds: int
    recurring_threshold: int
    recurring_days: int
    retention_days: int
    deadlines: dict[str, DeadlinesForm]
    working_hours: dict[str, Any]
    chain: list[str]
    rotas: list[RotaForm]
    claim_lapses_seconds: int
    looks: LooksForm
    open_to_transfers: bool
    warnings: NotRequired[list[str]]


@route("GET", "/queues/{slug}", MANAGER)
def read_queue(actor: Reviewer, slug: str) -> QueueForm:
    """Read a queue's settings"""
    return _show(queues.get_queue(slug, actor=actor, role=Role.MANAGER))


@route("PATCH", "/queues/{slug}", MANAGER)
def change_queue(actor: Reviewer, body: escalations.QueueChanges, slug: str) -> QueueForm:
    """Change a queue's settings

    Fields that are left out stay as they are. A new owner becomes a manager of the queue.
    """
    urls = check_urls(body.notify or [], path="notify[{}]")
    # Take the access lock before the queue's row lock, as every other change does, to avoid a deadlock.
    with changing_access(actor):
        if body.notify is not None:
            replace_addresses(slug, urls, actor=actor)
        return _show(queues.change_queue(slug, body.changes(), actor=actor))


@route("PUT", "/queues/{slug}/rotas/{rota}", MANAGER)
def save_rota(actor: Reviewer, body: RotaSettings, slug: str, rota: str) -> RotaForm:
    """Add or change an on-call rota

    A new `url` or `time_zone` is read at once, and refused if the feed cannot be used.
    """
    feed = rotas.try_feed(slug, rota, body, actor=actor)
    return _show_rota(status_of(rotas.save_rota(slug, rota, body, feed, actor=actor)))


@route("DELETE", "/queues/{slug}/rotas/{rota}", MANAGER)
def remove_rota(actor: Reviewer, slug: str, rota: str) -> RotaForm:
    """Remove an on-call rota"""
    shown = _show_rota(status_of(rotas.get_rota(slug, rota, actor=actor)))
    rotas.remove_rota(slug, rota, actor=actor)
    return shown


def _show_rota(status: RotaStatus) -> RotaForm:
    rota, gap = status.rota, status.next_gap
    return {
        "name": rota.name,
        "step": status.step,
        "host": rota.host,
        "time_zone": rota.time_zone,
        "people": rota.people,
        "on_call": status.on_call,
        "until": status.until,
        "next_gap": {"start": gap.start, "end": gap.end} if gap else None,
        "unknown": status.unknown,
        "read_at": rota.read_at,
        "error": rota.last_error or None,
        "dead": status.is_dead,
    }


def _show(queue: Queue) -> QueueForm:
    deadlines = {severity.value: Deadlines.of(queue, severity) for severity in Severity}
    return {
        "slug": queue.slug,
        "owner": queue.owner.email,
        "second_approval": {
            "kinds": [Kind(kind) for kind in queue.second_approval_kinds],
            "from_amount": queue.second_approval_amounts,
        },
        "standing_order": {
            "under_amount": queue.standing_order_amounts,
            "given_by": queue.standing_order_by.email if queue.standing_order_by else None,
        },
        "addresses": [str(address) for address in queue.addresses.order_by("pk")],
        "absent_lasts_seconds": queue.absent_lasts_seconds,
        "start_within_seconds": queue.start_within_seconds,
        "recurring_threshold": queue.recurring_threshold,
        "recurring_days": queue.recurring_days,
        "retention_days": queue.retention_days,
        "deadlines": {
            severity: {"claim_seconds": each.claim_seconds, "close_seconds": each.close_seconds}
            for severity, each in deadlines.items()
        },
        "working_hours": queue.working_hours,
        "chain": [entry for entry in queue.chain if not entry.startswith(ON_CALL)],
        "rotas": [_show_rota(status) for status in rota_statuses(queue)],
        "claim_lapses_seconds": queue.claim_lapses_seconds,
        "looks": {
            "per_escalation": queue.looks_per_escalation,
            "every_seconds": queue.looks_every_seconds,
            "per_minute": queue.looks_per_minute,
        },
        "open_to_transfers": queue.open_to_transfers,
    }
