"""The page that shows in full a record that the escalation's page truncates."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render

from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import VIEWER
from escalations.models import Escalation, Event, PausedAction
from escalations.pages.safe_text import reveal_plainly
from escalations.selectors.access import get_escalation
from loose_ends.core.refusals import NotFound
from loose_ends_client.exact_json import dumps
from transactions.evidence import load_evidence
from transactions.models import Attempt, Check

_LONGEST_INDENTED = 200_000


@page("GET", VIEWER)
def whole_record(request: Visit, escalation_id: UUID, kind: str, record_id: int = 0) -> HttpResponse:
    escalation = get_escalation(escalation_id, actor=request.user)
    fields = _fields(escalation, kind, record_id)
    if fields is None:
        raise NotFound
    shown = [
        (name.replace("__", " ").replace("_", " "), _text(value))
        for name, value in fields.items()
        if value not in (None, "", [], {})
    ]
    return render(
        request, "escalation/full_record.html", {"escalation": escalation, "kind": kind, "fields": shown}
    )


def _text(value: Any) -> str:
    if not isinstance(value, str):
        compact = dumps(value, ensure_ascii=False)
        value = dumps(value, indent=2, ensure_ascii=False) if len(compact) < _LONGEST_INDENTED else compact
    return reveal_plainly(value)


def _fields(escalation: Escalation, kind: str, record_id: int) -> Mapping[str, Any] | None:
    transaction = escalation.transaction
    match kind:
        case "handoff":
            own = {name: getattr(escalation, name) for name in ("title", "summary", "warnings")}
            shared = ("intent", "authority_granted_by", "authority_scope", "references", "preconditions")
            return own | {name: getattr(transaction, name) for name in shared}
        case "memory":
            return {"the agent's memory": escalation.state_snapshot}
        case "expectations":
            listed = [
                {"id": e.row.external_id, "description": e.row.description, "expected": e.row.expected}
                | ({"observed": e.newest.value, "observed_at": e.newest.at} if e.newest else {})
                for e in load_evidence(transaction).expectations.values()
            ]
            return {"expectations": listed}
        case "step":
            return _step(escalation, record_id)
        case "attempt":
            attempts = Attempt.objects.filter(pk=record_id, step__transaction=transaction)
            return attempts.values("outcome", "idempotency_key", "input", "error", "response").first()
        case "check":
            checks = Check.objects.filter(pk=record_id, step__transaction=transaction)
            return checks.values("method", "result", "reference", "detail").first()
        case "event":
            events = Event.objects.filter(pk=record_id, escalation=escalation)
            # The data of such an event is only about a queue, which this user may have no grant on.
            if events.exclude(asides=[]).exists():
                return events.values("summary", "text", "remediation__edits").first()
            return events.values("summary", "text", "data", "remediation__edits").first()
    return None


def _step(escalation: Escalation, step_id: int) -> dict[str, Any] | None:
    step = next(
        (s for s in load_evidence(escalation.transaction).steps.values() if s.row.pk == step_id), None
    )
    if step is None:
        return None
    paused = PausedAction.objects.filter(escalation=escalation, step=step_id)
    described: Mapping[str, Any] | None = paused.values(
        "destination", "consequence", "disputed_input"
    ).first()
    return {
        "name": str(step.row),
        "input": step.input,
        "compensation": step.row.compensation,
        **(described or {}),
    }
