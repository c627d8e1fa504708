"""The routes under /connections."""

from datetime import datetime
from typing import Any, NotRequired

from typing_extensions import TypedDict

from escalations.actions.lookups import trials
from escalations.actions.settings import connections
from escalations.api.decorators import route
from escalations.http.permissions import ADMINISTRATOR
from escalations.models import Connection
from escalations.schemas.connections import ConnectionSettings, TrialRequest
from escalations.selectors import connections as selectors
from loose_ends_client.lookups import Cause
from loose_ends_client.rules import CheckResult
from reviewers.models import Reviewer


class ProofForm(TypedDict):
    """The lookup for `step` has found a record for this agent and workflow, so its `absent` counts."""

    step: str
    agent: str
    workflow: str | None
    at: datetime


class HealthForm(TypedDict):
    succeeded_at: datetime | None
    failing_since: datetime | None
    error: str | None
    quiet_until: datetime | None


class ConnectionForm(TypedDict):
    name: str
    kind: str
    url: str
    has_secret: bool
    queues: list[str]
    lookups: list[dict[str, Any]]
    per_second: float
    max_pages: int
    watch_days: int
    proven: list[ProofForm]
    health: HealthForm


class ConnectionsForm(TypedDict):
    items: list[ConnectionForm]


class TrialForm(TypedDict):
    escalation_id: str
    result: CheckResult
    detail: str
    cause: Cause | None
    reference: str | None
    link: str | None
    status: str | None
    fields: dict[str, Any]
    proven: bool
    warnings: NotRequired[list[str]]


@route("GET", "/connections", ADMINISTRATOR)
def list_connections(actor: Reviewer) -> ConnectionsForm:
    """List the connections"""
    return {"items": [_show(each) for each in selectors.list_connections(actor=actor)]}


@route("GET", "/connections/{name}", ADMINISTRATOR)
def read_connection(actor: Reviewer, name: str) -> ConnectionForm:
    """Read a connection

    Its secret is never shown.
    """
    return _show(selectors.get_connection(name, actor=actor))


@route("PUT", "/connections/{name}", ADMINISTRATOR)
def save_connection(actor: Reviewer, body: ConnectionSettings, name: str) -> ConnectionForm:
    """Create or replace a connection

    Its name is the `system` of the steps that it looks up.
    """
    return _show(connections.save_connection(name, body, actor=actor))


@route("DELETE", "/connections/{name}", ADMINISTRATOR)
def delete_connection(actor: Reviewer, name: str) -> ConnectionForm:
    """Delete a connection

    The checks that it made stay, and still count.
    """
    shown = _show(selectors.get_connection(name, actor=actor))
    connections.delete_connection(name, actor=actor)
    return shown


@route("POST", "/connections/{name}/trials", ADMINISTRATOR)
def try_lookup(actor: Reviewer, body: TrialRequest, name: str) -> TrialForm:
    """Try a lookup on a case

    No check is stored. If it finds a record, the lookup is proven for that case's agent and workflow.
    """
    trial = trials.try_lookup(name, body.step, body.escalation, actor=actor)
    finding = trial.finding
    return {
        "escalation_id": str(trial.escalation.pk),
        "result": finding.result,
        "detail": finding.detail,
        "cause": finding.cause,
        "reference": finding.reference,
        "link": finding.link,
        "status": finding.status,
        "fields": dict(finding.fields),
        "proven": trial.is_proven,
    }


def _show(connection: Connection) -> ConnectionForm:
    return {
        "name": connection.name,
        "kind": connection.kind,
        "url": connection.url,
        "has_secret": bool(connection.sealed_secret),
        "queues": sorted(queue.slug for queue in connection.queues.all()),
        "lookups": connection.lookups,
        "per_second": connection.per_second,
        "max_pages": connection.max_pages,
        "watch_days": connection.watch_days,
        "proven": [
            {"step": each.step, "agent": each.agent.name, "workflow": each.workflow or None, "at": each.at}
            for each in sorted(connection.proofs.all(), key=lambda each: each.pk)
        ],
        "health": {
            "succeeded_at": connection.succeeded_at,
            "failing_since": connection.failing_since,
            "error": connection.last_error or None,
            "quiet_until": connection.quiet_until,
        },
    }
