"""Managers' routes: the summary, exports and signing off."""

from uuid import UUID

from django.http import StreamingHttpResponse
from ninja import Query
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from escalations.actions.review.sign_off import sign_off as sign_off_closing
from escalations.api.decorators import route
from escalations.api.escalations import read_escalation
from escalations.http.export import MEDIA_TYPES, export
from escalations.http.permissions import ANY_MANAGER, MANAGER
from escalations.http.serializers import EscalationForm
from escalations.reports.measures import Wait, totals
from escalations.reports.results import results
from escalations.reports.scope import Figure, Scope, managed
from escalations.reports.snapshot import read_snapshot
from escalations.reports.stakes import at_stake
from escalations.schemas import escalations
from escalations.selectors.filters import Filters
from reviewers.grants import Role, roles_of
from reviewers.models import Reviewer
from reviewers.queues import get_queue


class ReportFilters(BaseModel):
    queue: str = ""
    from_: str = Field(default="", alias="from", description="Arrived at or after this time, or date in UTC.")
    to: str = Field(default="", description="Arrived before this time, or on or before this date.")
    workflow: str = ""
    system: str = ""
    agent: str = ""


class WaitForm(TypedDict):
    """Waiting times in seconds, measured over `count` escalations."""

    count: int
    median: float | None
    p90: float | None


class Summary(TypedDict):
    """Counts of escalations, and the money `at_stake`. Unused outcomes, patterns and kinds are left out."""

    arrived: int
    open: int
    at_stake: dict[str, str]
    missed: int
    needs_sign_off: int
    retry_unneeded: int
    sample: int
    seconds_to_claim: WaitForm
    seconds_to_close: WaitForm
    outcomes: dict[str, int]
    patterns: dict[str, int]
    remediations: dict[str, dict[str, int]]


@route("GET", "/reports/summary", ANY_MANAGER)
def summarise(actor: Reviewer, filters: Query[ReportFilters]) -> Summary:
    """Sum up the queues that you manage

    It is about the escalations that arrived between `from` and `to`, as they stand now. With neither, all.
    """
    scope = _scope(actor, Filters.of(filters.model_dump(by_alias=True)))
    with read_snapshot():
        measures, ended, stakes = totals(scope), results(scope), at_stake(scope).in_all
        unsigned = scope.within({"needs_sign_off": "yes"}).rows.count()
    counts = _counts(dict(measures.figures))
    return {
        "arrived": counts["arrived"],
        "open": counts["open"],
        "at_stake": {each.currency: f"{each.value:f}" for each in stakes if each.value is not None},
        "missed": counts["missed"],
        "needs_sign_off": unsigned,
        "retry_unneeded": counts["retry_unneeded"],
        "sample": counts["sample"],
        "seconds_to_claim": _wait(measures.to_claim),
        "seconds_to_close": _wait(measures.to_close),
        "outcomes": _counts(ended.outcomes),
        "patterns": _counts(ended.patterns),
        "remediations": {kind: _counts(endings) for kind, endings in ended.remediations.items()},
    }


@route("GET", "/exports/escalations.csv", ANY_MANAGER, streams=MEDIA_TYPES["csv"])
def export_csv(actor: Reviewer, filters: Query[Filters]) -> StreamingHttpResponse:
    """Export a list for a spreadsheet

    Only the queues that you manage. The export is audited.
    """
    return export(_scope(actor, filters).rows, "csv", filters.given, actor=actor)


@route("GET", "/exports/escalations.jsonl", ANY_MANAGER, streams=MEDIA_TYPES["jsonl"])
def export_json_lines(actor: Reviewer, filters: Query[Filters]) -> StreamingHttpResponse:
    """Export a list with its evidence

    Each line is an escalation as the API reads it. Only the queues that you manage. The export is audited.
    """
    return export(_scope(actor, filters).rows, "jsonl", filters.given, actor=actor)


@route("POST", "/escalations/{escalation_id}/sign-off", MANAGER)
def sign_off(actor: Reviewer, body: escalations.SigningOff, escalation_id: UUID) -> EscalationForm:
    """Sign off a closing that rests on a person's word

    Refusals are 409: `signed_off`, `nothing_to_sign_off`, `stale_revision`.
    """
    sign_off_closing(escalation_id, body, actor=actor)
    return read_escalation(actor, escalation_id)


def _scope(actor: Reviewer, filters: Filters) -> Scope:
    if slug := filters.given.get("queue"):
        # Refuse a queue that is mistyped or not the caller's. A report of zeros would mislead.
        get_queue(slug, actor=actor, role=Role.MANAGER)
    return Scope(managed(roles_of(actor)), filters.given, of_administrator=actor.is_superuser)


def _counts(figures: dict[str, Figure]) -> dict[str, int]:
    return {name: figure.count for name, figure in figures.items()}


def _wait(wait: Wait | None) -> WaitForm:
    if wait is None:
        return {"count": 0, "median": None, "p90": None}
    return {"count": wait.figure.count, "median": round(wait.median, 3), "p90": round(wait.slow, 3)}
