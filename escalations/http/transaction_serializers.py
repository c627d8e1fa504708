"""The API's JSON for a transaction and its evidence. Class names appear in the OpenAPI document."""

from datetime import datetime
from typing import Any, Literal

from typing_extensions import TypedDict

from escalations.domain.situation import Situation
from loose_ends_client import rules
from loose_ends_client.exact_json import dumps
from transactions.evidence import ExpectationEvidence, StepEvidence
from transactions.models import Attempt, Check, Status

_LONGEST_REPEATED_INPUT = 1000


class Verdict(TypedDict):
    retry: rules.Retry
    reason: rules.VerdictReason
    explanation: str
    until: datetime | None


class AttemptForm(TypedDict):
    """An attempt. `gained` means that Loose Ends inferred it, and the agent did not report it.

    `input` is null if it is large and the same as the step's. `counted_at` is `at`, or the time at which the
    attempt was received if that is earlier.
    """

    id: str | None
    at: datetime
    counted_at: datetime
    unapproved: rules.Unapproved | None
    outcome: rules.AttemptOutcome
    gained: bool
    idempotency_key: str | None
    input: Any
    status_code: int | None
    error: str | None
    response: Any


class CheckForm(TypedDict):
    """A check. Withdrawing one adds an inconclusive check whose `withdraws` is the first one's `number`."""

    id: str | None
    number: int
    withdrawn: bool
    withdraws: int | None
    at: datetime
    counted_at: datetime
    method: rules.CheckMethod
    result: rules.CheckResult
    duplicate: bool
    authoritative: bool
    lag_seconds: float
    reference: str | None
    detail: str | None
    by: str | None
    connection: str | None
    link: str | None
    found: Any


class Idempotency(TypedDict):
    key: str
    expires_at: datetime | None
    replays_errors: bool


class PermitOut(TypedDict):
    """A permit with no result yet. The step's state counts it as a possible write."""

    at: datetime
    act_before: datetime


class StepForm(TypedDict):
    """`input` and `idempotency.key` are the current ones. Starting a remediation may have changed them."""

    id: str
    name: str | None
    system: str | None
    state: rules.StepState
    verdict: Verdict
    input: Any
    editable: list[str]
    compensation: str | None
    undoes: str | None
    irreversible: bool
    commit_point: bool
    paused: bool
    set_aside: rules.SetAside | None
    settle_seconds: float
    idempotency: Idempotency | None
    permit: PermitOut | None
    attempts: list[AttemptForm]
    checks: list[CheckForm]


class ExpectationForm(TypedDict):
    """`met` means that the observed value matches, and was observed after the write.

    `expected` reflects any edit that a reviewer made to the step. `outdated` means that it could not be
    updated for such an edit, and so proves nothing.
    """

    id: str
    description: str | None
    system: str | None
    step: str | None
    expected: Any
    observed: Any
    observed_at: datetime | None
    met: bool
    outdated: bool


class Authority(TypedDict):
    granted_by: str | None
    scope: str | None
    expires_at: datetime | None


class Amount(TypedDict):
    value: str
    currency: str


class Precondition(TypedDict):
    description: str
    met: bool | None
    at: datetime | None


class TransactionForm(TypedDict):
    id: str
    workflow: str | None
    intent: str | None
    status: Status
    committed: Literal["yes", "no", "unknown"]
    due_at: datetime | None
    authority: Authority | None
    amount: Amount | None
    other_amounts: list[Amount]
    edited_amount: Amount | None
    references: dict[str, str]
    preconditions: list[Precondition]
    steps: list[StepForm]
    expectations: list[ExpectationForm]
    erased_at: datetime | None


def show_transaction(situation: Situation) -> TransactionForm:
    row, evidence = situation.transaction, situation.evidence
    authority: Authority = {
        "granted_by": row.authority_granted_by or None,
        "scope": row.authority_scope or None,
        "expires_at": row.authority_expires_at,
    }
    edited = row.edited_amount
    amounts: list[Amount] = [{"value": f"{value:f}", "currency": code} for code, value in row.amounts.items()]
    return {
        "id": row.external_id,
        "workflow": row.workflow or None,
        "intent": row.intent or None,
        "status": Status(row.status),
        "committed": rules.committed(situation.assessments, more_may_follow=row.more_may_follow),
        "due_at": row.due_at,
        "authority": authority if any(authority.values()) else None,
        "amount": amounts[0] if amounts else None,
        "other_amounts": amounts[1:],
        "edited_amount": None
        if edited is None
        else {"value": f"{edited:f}", "currency": row.amount_currency},
        "references": row.references,
        "preconditions": row.preconditions,
        "steps": [_step(step, situation.assessments[step_id]) for step_id, step in evidence.steps.items()],
        "expectations": [
            _expectation(evidence.expectations[reading.expectation.id], reading)
            for reading in situation.readings
        ],
        "erased_at": row.erased_at,
    }


def show_verdict(verdict: rules.Verdict) -> Verdict:
    return {
        "retry": verdict.retry,
        "reason": verdict.reason,
        "explanation": verdict.explanation,
        "until": verdict.until,
    }


def _step(evidence: StepEvidence, assessment: rules.Assessment) -> StepForm:
    step, key = assessment.step, assessment.step.idempotency
    known = evidence.known_inputs() if evidence.attempts else {}
    inputs = {name: value for name, value in known.items() if len(dumps(value)) <= _LONGEST_REPEATED_INPUT}
    return {
        "id": step.id,
        "name": step.name or None,
        "system": step.system or None,
        "state": assessment.state,
        "verdict": show_verdict(assessment.verdict),
        "input": step.input,
        "editable": list(step.editable),
        "compensation": step.compensation or None,
        "undoes": step.undoes,
        "irreversible": step.irreversible,
        "commit_point": step.commit_point,
        "paused": step.paused,
        "set_aside": step.set_aside,
        "settle_seconds": _int_if_whole(step.settle_seconds),
        "idempotency": {"key": key.key, "expires_at": key.expires_at, "replays_errors": key.replays_errors}
        if key
        else None,
        "permit": {"at": out.at, "act_before": out.act_before} if (out := evidence.permit_out) else None,
        "attempts": [_attempt(attempt, inputs) for attempt in evidence.attempts],
        "checks": _checks(evidence),
    }


def _attempt(attempt: Attempt, inputs: dict[str, Any]) -> AttemptForm:
    return {
        "id": attempt.external_id or None,
        "at": attempt.stated_at or attempt.at,
        "counted_at": attempt.at,
        "unapproved": rules.Unapproved(attempt.unapproved) if attempt.unapproved else None,
        "outcome": rules.AttemptOutcome(attempt.outcome),
        "gained": attempt.gained,
        "idempotency_key": attempt.idempotency_key or None,
        "input": inputs.get(attempt.input_digest) if attempt.input is None else attempt.input,
        "status_code": attempt.status_code,
        "error": attempt.error or None,
        "response": attempt.response,
    }


def _checks(step: StepEvidence) -> list[CheckForm]:
    numbered, withdrawn = list(enumerate(step.checks, 1)), step.withdrawn
    numbers: dict[int | None, int] = {check.pk: number for number, check in numbered if check.pk in withdrawn}
    return [_check(check, number, numbers.get(check.withdraws_id), withdrawn) for number, check in numbered]


def _check(check: Check, number: int, withdraws: int | None, withdrawn: set[int]) -> CheckForm:
    return {
        "id": check.external_id or None,
        "number": number,
        "withdrawn": check.pk in withdrawn,
        "withdraws": withdraws,
        "at": check.stated_at or check.at,
        "counted_at": check.at,
        "method": rules.CheckMethod(check.method),
        "result": rules.CheckResult(check.result),
        "duplicate": check.duplicate,
        "authoritative": check.authoritative,
        "lag_seconds": _int_if_whole(check.lag_seconds),
        "reference": check.reference or None,
        "detail": check.detail or None,
        "by": check.made_by.email if check.made_by else check.author or None,
        "connection": check.connection or None,
        "link": check.link or None,
        "found": check.found,
    }


def _expectation(evidence: ExpectationEvidence, reading: rules.Reading) -> ExpectationForm:
    row, seen = evidence.row, reading.observation
    return {
        "id": row.external_id,
        "description": row.description or None,
        "system": row.system or None,
        "step": row.step or None,
        "expected": reading.expectation.expected,
        "observed": seen.value if seen else None,
        "observed_at": seen.at if seen else None,
        "met": reading.met,
        "outdated": reading.outdated,
    }


def _int_if_whole(seconds: float) -> float:
    return int(seconds) if seconds == int(seconds) else seconds
