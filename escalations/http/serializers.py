"""The API's JSON for escalations, remediations and events. Class names appear in the OpenAPI document."""

from collections.abc import Container
from datetime import datetime
from typing import Any, NotRequired

from typing_extensions import TypedDict

from escalations.domain.situation import Situation
from escalations.domain.summary import account
from escalations.http.transaction_serializers import TransactionForm, Verdict, show_transaction, show_verdict
from escalations.models import Escalation, Event, Remediation
from escalations.models.choices import Origin, Reason, RemediationState, RoutedBy, Severity, State, Stopped
from loose_ends_client import rules


class RemediationForm(TypedDict):
    """`escalation_state` and `outcome` are the escalation's."""

    id: str
    kind: rules.Kind
    state: RemediationState
    escalation_id: str
    key: str
    reason: str | None
    edits: dict[str, Any]
    decided_by: str | None
    by_standing_order: bool
    approved_by: str | None
    created_at: datetime
    expires_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    escalation_state: State
    outcome: rules.Outcome | None
    warnings: NotRequired[list[str]]


class PausedActionForm(TypedDict):
    id: str
    name: str | None
    destination: str | None
    input: Any
    consequence: str | None
    irreversible: bool
    editable: list[str]
    needs_approval: bool
    state: rules.StepState


class EscalationForm(TypedDict):
    """`account` is a text that the agent can pass on to its user. `remediation` is the latest."""

    id: str
    url: str
    key: str
    agent: str
    agent_original_name: str
    title: str
    summary: str | None
    reason: Reason
    severity: Severity
    state: State
    outcome: rules.Outcome | None
    queue: str
    routed_by: RoutedBy
    rule: str | None
    assignee: str | None
    held_until: datetime | None
    claim_due_at: datetime | None
    close_due_at: datetime | None
    revision: int
    failed_step: str
    verdict: Verdict
    patterns: list[rules.Pattern]
    pattern_facts: dict[str, list[str]]
    origin: Origin
    follows: str | None
    checklist: dict[str, bool]
    stopped: Stopped | None
    remediations: list[rules.Kind]
    remediation: RemediationForm | None
    account: str
    warnings: list[str]
    transaction: TransactionForm
    paused_actions: list[PausedActionForm]
    state_snapshot: Any
    created_at: datetime
    closed_at: datetime | None
    signed_off_at: datetime | None
    in_question: bool
    erased_at: datetime | None


class EventForm(TypedDict):
    id: str
    kind: str
    at: datetime
    actor: str
    revision: int
    remediation_id: str | None
    summary: str
    text: str | None
    data: Any


def show_escalation(situation: Situation) -> EscalationForm:
    escalation, latest = situation.escalation, situation.remediation
    return {
        "id": str(escalation.pk),
        "url": escalation.url,
        "key": escalation.key,
        "agent": escalation.agent.name,
        "agent_original_name": escalation.agent.original_name,
        "title": escalation.title,
        "summary": escalation.summary or None,
        "reason": Reason(escalation.reason),
        "severity": Severity(escalation.severity),
        "state": State(escalation.state),
        "outcome": _outcome(escalation),
        "queue": escalation.queue.slug,
        "routed_by": RoutedBy(escalation.routed_by),
        # Hidden after a transfer, since the rule's name could reveal a queue that the reader cannot see.
        "rule": escalation.rule if escalation.routed_by == RoutedBy.RULE else None,
        "assignee": escalation.assignee.email if escalation.assignee else None,
        "held_until": escalation.held_until,
        "claim_due_at": escalation.claim_due_at,
        "close_due_at": escalation.close_due_at,
        "revision": escalation.revision,
        "failed_step": escalation.failed_step,
        "verdict": show_verdict(situation.verdict),
        "patterns": list(situation.patterns),
        "pattern_facts": {name.value: facts for name, facts in situation.patterns.items()},
        "origin": Origin(escalation.origin),
        "follows": str(escalation.follows_id) if escalation.follows_id else None,
        "checklist": escalation.checklist,
        "stopped": Stopped(escalation.stopped) if escalation.stopped else None,
        "remediations": [rules.Kind(kind) for kind in escalation.kinds],
        "remediation": show_remediation(latest) if latest else None,
        "account": account(situation),
        "warnings": escalation.warnings,
        "transaction": show_transaction(situation),
        "paused_actions": [
            {
                "id": step.row.external_id,
                "name": step.row.name or None,
                "destination": action.destination or None,
                "input": step.input,
                "consequence": action.consequence or None,
                "irreversible": bool(step.row.irreversible),
                "editable": step.row.editable or [],
                "needs_approval": step.row.awaits_approval,
                "state": situation.assessments[step.row.external_id].state,
            }
            for step, action in situation.paused
        ],
        "state_snapshot": escalation.state_snapshot,
        "created_at": escalation.created_at,
        "closed_at": escalation.closed_at,
        "signed_off_at": escalation.signed_off_at,
        "in_question": escalation.is_in_question,
        "erased_at": escalation.erased_at,
    }


def show_remediation(remediation: Remediation) -> RemediationForm:
    escalation = remediation.escalation
    return {
        "id": str(remediation.pk),
        "kind": rules.Kind(remediation.kind),
        "state": RemediationState(remediation.state),
        "escalation_id": str(escalation.pk),
        "key": escalation.key,
        "reason": remediation.reason or None,
        "edits": remediation.edits,
        "decided_by": remediation.decided_by.email if remediation.decided_by else None,
        "by_standing_order": remediation.by_standing_order,
        "approved_by": remediation.approved_by.email if remediation.approved_by else None,
        "created_at": remediation.created_at,
        "expires_at": remediation.expires_at,
        "started_at": remediation.started_at,
        "ended_at": remediation.ended_at,
        "escalation_state": State(escalation.state),
        "outcome": _outcome(escalation),
    }


def show_event(event: Event, queues: Container[int] | None) -> EventForm:
    return {
        "id": str(event.pk),
        "kind": event.kind,
        "at": event.at,
        "actor": event.actor,
        "revision": event.revision,
        "remediation_id": str(event.remediation_id) if event.remediation_id else None,
        "summary": event.summary_for(queues),
        "text": event.text or None,
        "data": event.data_for(queues),
    }


def _outcome(escalation: Escalation) -> rules.Outcome | None:
    return rules.Outcome(escalation.outcome) if escalation.outcome else None
