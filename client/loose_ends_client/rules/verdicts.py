"""Decide whether it is safe to retry a step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from loose_ends_client.rules.explanations import explain
from loose_ends_client.rules.idempotency import key_flaws, protects_until
from loose_ends_client.rules.records import Conditions, Step, Verdict
from loose_ends_client.rules.states import Finding, find_states
from loose_ends_client.rules.vocabulary import Retry, StepState, VerdictReason


@dataclass(frozen=True, slots=True)
class Assessment:
    finding: Finding
    verdict: Verdict

    @property
    def step(self) -> Step:
        return self.finding.step

    @property
    def state(self) -> StepState:
        return self.finding.state

    def settled_at(self, lag_seconds: float = 0) -> datetime | None:
        """Return when a check with this lag can first prove absence, or None if nothing may have written."""
        return self.finding.writes.settled_at(self.step.settle_seconds, lag_seconds)


Assessments = Mapping[str, Assessment]


def assess(steps: Sequence[Step], conditions: Conditions) -> dict[str, Assessment]:
    """Return the state and verdict of each step of one transaction, by id, in the steps' order."""
    return {
        step_id: Assessment(finding, _verdict(finding, conditions))
        for step_id, finding in find_states(steps).items()
    }


def _verdict(finding: Finding, conditions: Conditions) -> Verdict:
    retry, reason, expires_at = _first_match(finding, conditions)
    until = None
    if retry == Retry.SAFE:
        authority = None if finding.step.undoes else conditions.authority_expires_at
        until = min(filter(None, (expires_at, authority)), default=None)
    return Verdict(retry, reason, explain(reason, finding, conditions, until), until)


def _first_match(finding: Finding, conditions: Conditions) -> tuple[Retry, VerdictReason, datetime | None]:
    step, state, check = finding.step, finding.state, finding.deciding_check
    if state.done:
        return Retry.BLOCKED, VerdictReason.ALREADY_APPLIED, None
    if state == StepState.DIFFERS:
        return Retry.BLOCKED, VerdictReason.DIFFERS, None
    if state == StepState.COMPENSATED:
        return Retry.BLOCKED, VerdictReason.COMPENSATED, None
    if conditions.authority_expired and not step.undoes:
        return Retry.BLOCKED, VerdictReason.AUTHORITY_EXPIRED, None
    if finding.doubted_for:
        # Some source is wrong, so the record that exists may not be one that the key covers.
        return Retry.CHECK_FIRST, VerdictReason.NOT_ESTABLISHED, None
    if finding.writes.last is None:
        return Retry.SAFE, VerdictReason.NEVER_APPLIED, None
    if state == StepState.ABSENT and check and conditions.now < check.at + conditions.absent_lasts:
        return Retry.SAFE, VerdictReason.PROVEN_ABSENT, check.at + conditions.absent_lasts
    if not key_flaws(step, conditions.now):
        return Retry.SAFE, VerdictReason.KEY_PROTECTS, protects_until(step)
    return Retry.CHECK_FIRST, VerdictReason.NOT_ESTABLISHED, None
