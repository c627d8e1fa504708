"""Turns a step's evidence into questions for its lookup: the values to match, and how far back to read."""

import re
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from escalations.models import Connection
from loose_ends_client.exact_json import dumps
from loose_ends_client.lookups import Cause, Finding, Lookup, Question, Reader
from loose_ends_client.rules import AttemptOutcome, CheckResult
from loose_ends_client.rules.duplicates import not_refuted
from loose_ends_client.rules.wire import reference_of
from loose_ends_client.shortened import digest
from transactions.evidence import Evidence, StepEvidence

# How far back to read for an attempt that nobody could date, if nothing else in its transaction says.
UNDATED_REACH = timedelta(days=30)
# How long before its end an attempt may have been sent. A dead TCP connection lasts about this long.
LONGEST_CALL = timedelta(minutes=15)


@dataclass(frozen=True)
class Inquiry:
    """All that a lookup must be asked about one step.

    `further` has what else must find nothing before the step is absent: the same question about an earlier
    time, and one for each other input that the step was sent with. `fingerprint` changes with anything that
    could change the answer, so a finding is stored only if it is still the same.
    """

    lookup: Lookup
    question: Question
    further: tuple[tuple[Lookup, Question], ...]
    fingerprint: str

    def look(self, reader: Reader) -> Finding:
        return reader.look(self.lookup, self.question)

    def look_further(self, reader: Reader, finding: Finding) -> Finding:
        for lookup, question in self.further:
            if finding.result != CheckResult.ABSENT:
                break
            other = reader.look(lookup, question)
            if other.result.found_a_record and question.values is not self.question.values:
                detail = (
                    f"{other.detail} It fits the details of an earlier attempt, which have since changed."
                )
                other = replace(other, result=CheckResult.INCONCLUSIVE, detail=detail, cause=Cause.UNCLEAR)
                other = replace(other, voids_absence=True)
            finding = replace(
                finding if other.result == CheckResult.ABSENT else other,
                at=min(finding.at, other.at),
                has_matched=finding.has_matched or other.has_matched,
            )
        return finding


def inquiry_about(step: StepEvidence, evidence: Evidence, connection: Connection) -> Inquiry:
    step_id = step.row.external_id
    lookup, values = connection.lookup_for(step_id), _values(step, evidence, connection)
    first_at = min((each.at for each in _tries(step)), default=None)
    earliest_at = _earliest(step, evidence, first_at) if first_at else None
    further = [(lookup, Question(values, first_at, earliest_at))] if earliest_at else []
    # A record that differs from what is expected now is still a record.
    any_record = lookup if lookup.changes else replace(lookup, expect={})
    further += [
        (any_record, Question(values | {"input": other}, first_at, earliest_at))
        for other in _other_inputs(step)
    ]
    history = [len(step.attempts), len(step.starts), len(step.permits), step.row.erased]
    fingerprint = digest([connection.fingerprint(step_id), values, history, earliest_at])
    return Inquiry(lookup, Question(values, first_at), tuple(further), fingerprint)


def answered_with(step: StepEvidence) -> set[str]:
    """Return the ids of the records that the provider returned for this step."""
    successes = (each for each in step.attempts if each.outcome == AttemptOutcome.SUCCEEDED)
    return {reference for each in successes if (reference := reference_of(each.response))}


def _tries(step: StepEvidence) -> list[Any]:
    return [*step.attempts, *step.starts, *step.permits]


def _values(step: StepEvidence, evidence: Evidence, connection: Connection) -> dict[str, Any]:
    transaction = evidence.transaction
    values = {
        "input": step.input,
        "references": transaction.references,
        "transaction": {"id": transaction.external_id},
    }
    # Left out unless they are used, because they change whenever another step is found.
    definition = dumps(connection.definitions[step.row.external_id])
    if re.search(r"\{ *results\.", definition):
        values["results"] = {name: _result(each) for name, each in evidence.steps.items() if each is not step}
    if re.search(r"\{ *reference *\}", definition):
        values["reference"] = reference_of(_result(evidence.steps.get(step.row.undoes, step)))
    return values


def _result(step: StepEvidence) -> Any:
    """Return the step's response. If that was lost, return what a check found of its record."""
    for attempt in reversed(step.attempts):
        if attempt.outcome == AttemptOutcome.SUCCEEDED and attempt.response is not None:
            return attempt.response
    withdrawn = step.withdrawn
    for check in reversed(step.checks):
        is_a_record = check.authoritative and CheckResult(check.result).found_a_record
        if is_a_record and check.reference and check.pk not in withdrawn:
            return {**(check.found if isinstance(check.found, dict) else {}), "id": check.reference}
    return None


def _earliest(step: StepEvidence, evidence: Evidence, first_at: datetime) -> datetime | None:
    """Return the earliest that the step could have been sent, if its first attempt does not show that.

    An attempt is dated by its end. One with no known outcome may be dated by the handoff or by the agent's
    restart, days later. A start or a permit is dated before anything is sent.
    """
    transaction = evidence.transaction
    undated = [
        each
        for each in step.attempts
        if (each.gained or each.outcome == AttemptOutcome.UNKNOWN) and not (each.start_id or each.permit_id)
    ]
    if not undated and not step.row.restored_at:
        beginnings = {each.at for each in step.starts} | {each.at for each in step.permits}
        return None if first_at in beginnings else first_at - LONGEST_CALL
    bounds = [
        attempt.at
        for other in evidence.steps.values()
        for attempt in other.attempts
        if other.row.position < step.row.position
        and attempt.at < first_at
        and not (attempt.gained or attempt.outcome == AttemptOutcome.UNKNOWN)
    ]
    # An attempt that was inferred after the first request came after the transaction was recorded.
    if all(each.gained and each.arrival > 1 for each in undated):
        bounds.append(min(transaction.created_at, first_at))
    return min(bounds, default=first_at - UNDATED_REACH)


def _other_inputs(step: StepEvidence) -> list[Any]:
    """Return the other inputs that the step may have been written with. None is one that was not kept."""
    known = step.known_inputs() | {each.input_digest: each.input for each in step.attempts if each.input}
    writes = [each for each in step.attempts if AttemptOutcome(each.outcome).may_have_written]
    others = {each.input_digest for each in writes} - {digest(step.input), digest(None)}
    inputs = [known[each] for each in sorted(others) if each in known]
    if lost := others - known.keys():
        # The rules' record of an attempt has the digest in place of an input that the step does not hold.
        record = step.record()
        if any(
            isinstance(each.input, str) and each.input in lost for each in not_refuted(record, record.writes)
        ):
            inputs.append(None)
    return inputs
