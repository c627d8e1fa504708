"""The routes under /permits."""

from datetime import datetime
from typing import Any, Literal, NotRequired
from uuid import UUID

from typing_extensions import TypedDict

from escalations.actions.permits import requests, results
from escalations.api.decorators import route
from escalations.http.permissions import AGENT
from escalations.http.transaction_serializers import Verdict, show_verdict
from escalations.schemas.permits import PermitRequest, PermitResult
from loose_ends_client.rules import StepState
from transactions.models import Agent


class PermitForm(TypedDict):
    """Make one attempt with `idempotency_key`. It must have ended or been abandoned by `act_before`.

    `seconds` is the time left until then, for a runner whose clock may be wrong.
    """

    id: str
    idempotency_key: str
    act_before: datetime
    seconds: float
    warnings: list[str]


class PermitRefusal(TypedDict):
    """Run nothing. Every code but `conflict` and `evidence_conflict` has the step's `state` and `verdict`.

    `input_differs` has the `edits` that a person made to the input. `already_applied` has `reference` and the
    redacted `response`, which are null if unknown or erased. `escalated` has `escalation_id`. `in_progress`
    has `retry_after`, in seconds. `in_doubt` has `settled_at`, from when a check that finds nothing counts.
    """

    title: str
    status: int
    code: Literal[
        "input_differs",
        "already_applied",
        "escalated",
        "in_progress",
        "in_doubt",
        "unsafe",
        "conflict",
        "evidence_conflict",
    ]
    detail: str
    state: NotRequired[StepState]
    verdict: NotRequired[Verdict]
    edits: NotRequired[dict[str, Any]]
    reference: NotRequired[str | None]
    response: NotRequired[Any]
    escalation_id: NotRequired[str]
    retry_after: NotRequired[int]
    settled_at: NotRequired[datetime | None]


class PermitResultForm(TypedDict):
    """How the step stands now. From `settled_at`, a check that finds nothing counts."""

    state: StepState
    verdict: Verdict
    settled_at: datetime | None
    warnings: list[str]


@route("POST", "/permits", AGENT, statuses=(201, 200), conflict=PermitRefusal)
def request_permit(actor: Agent, body: PermitRequest) -> tuple[int, PermitForm]:
    """Ask before a write

    201 gives one runner the right to make one attempt. That runner gets 200 and the same permit until its
    result or `act_before`. On anything else, write nothing. The step's checks are stored whatever the answer.
    """
    granted = requests.request_permit(body, actor=actor)
    permit = granted.permit
    return 201 if granted.created else 200, {
        "id": str(permit.pk),
        "idempotency_key": permit.idempotency_key,
        "act_before": permit.act_before,
        "seconds": granted.seconds_left,
        "warnings": granted.warnings,
    }


@route("POST", "/permits/{permit_id}/result", AGENT)
def report_permit_result(actor: Agent, body: PermitResult, permit_id: UUID) -> PermitResultForm:
    """Report how a permitted write ended

    It is safe to repeat. With no result by `act_before` the attempt is `unknown` and an escalation opens, but
    a late result still counts as evidence.
    """
    assessment, warnings = results.report_result(permit_id, body, actor=actor)
    return {
        "state": assessment.state,
        "verdict": show_verdict(assessment.verdict),
        "settled_at": assessment.settled_at(),
        "warnings": warnings,
    }
