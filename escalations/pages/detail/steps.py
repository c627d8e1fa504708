"""Steps prepared for display, each with its state and one page of its attempts and checks."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.urls import reverse

from escalations.actions.intake.check_withdrawals import can_be_withdrawn
from escalations.domain.labels import (
    ATTEMPTS,
    CHECKS,
    NOT_RUN_YET,
    SET_ASIDE,
    STATES,
    STEP_STATES,
    UNSETTLED_FIND,
    Label,
)
from escalations.domain.situation import Situation
from escalations.domain.standing import was_refused
from escalations.models import PausedAction
from escalations.models.choices import RemediationState, State
from loose_ends_client import rules
from transactions.evidence import StepEvidence, check_record
from transactions.models import Attempt, Check

_FIRST_RECORDS = 8
_MORE_RECORDS = 100
_MOST_EXPANDED = 8
_MOST_EDITS = 10
_UNAPPROVED = {
    rules.Unapproved.STEP: "not approved",
    rules.Unapproved.INPUT: "with values that were not approved",
}


@dataclass(frozen=True)
class Record:
    row: Attempt | Check
    label: Label | None
    whole_url: str
    remark: str = ""
    withdraw_url: str = ""

    @property
    def is_check(self) -> bool:
        return isinstance(self.row, Check)


@dataclass
class ShownStep:
    """A step for display. `skip` is how many of its newest attempts and checks are already on screen."""

    situation: Situation
    evidence: StepEvidence
    expanded: bool = False
    skip: int = 0

    @cached_property
    def assessment(self) -> rules.Assessment:
        return self.situation.assessments[self.evidence.row.external_id]

    @cached_property
    def step(self) -> rules.Step:
        return self.assessment.step

    @cached_property
    def label(self) -> Label:
        if self.refusal:
            return STEP_STATES[rules.StepState.REJECTED]
        if self.assessment.state == rules.StepState.PREPARED:
            remediation = self.situation.remediation
            if self.step.set_aside:
                return SET_ASIDE[self.step.set_aside]
            if (
                remediation
                and remediation.state == RemediationState.STARTED
                and self.step.id in remediation.run
            ):
                return STATES[State.REMEDIATING]
            if not self.situation.escalation.is_closed and self.situation.case.is_live(self.step):
                return NOT_RUN_YET
        return STEP_STATES[self.assessment.state]

    @cached_property
    def refusal(self) -> Attempt | None:
        """Return the last attempt if the system refused it."""
        if not was_refused(self.assessment):
            return None
        return max(self.evidence.attempts, key=lambda row: (row.arrival, row.at))

    @cached_property
    def input(self) -> Any:
        """Return what the step will run with, or ran with."""
        remediation = self.situation.remediation
        return remediation.input_for(self.evidence) if remediation else self.step.input

    @property
    def edits(self) -> list[tuple[str, Any, Any]]:
        """Return the name, the agent's value and the reviewer's value of each edited field."""
        declared = self.evidence.row.input
        if self.input is declared:
            return []
        fields = ((name, declared.get(name), value) for name, value in self.input.items())
        return [(name, old, new) for name, old, new in fields if old != new][:_MOST_EDITS]

    @property
    def is_failed(self) -> bool:
        return self.step.id == self.situation.escalation.failed_step

    @property
    def undoes(self) -> StepEvidence | None:
        return self.situation.evidence.steps.get(self.step.undoes or "")

    @cached_property
    def paused_action(self) -> PausedAction | None:
        return next((action for step, action in self.situation.paused if step is self.evidence), None)

    @property
    def deciding_check(self) -> Check | None:
        deciding = self.assessment.finding.deciding_check
        return next((row for row in self.evidence.checks if check_record(row) == deciding), None)

    @property
    def url(self) -> str:
        return reverse("step", args=[self.situation.escalation.pk, self.evidence.row.pk])

    @property
    def whole_url(self) -> str:
        return self._whole_url("step", self.evidence.row.pk)

    @property
    def earlier(self) -> int:
        """Count the attempts and checks that are older than this page."""
        return max(0, len(self.evidence.attempts) + len(self.evidence.checks) - self.shown)

    @property
    def shown(self) -> int:
        return self.skip + (_MORE_RECORDS if self.skip else _FIRST_RECORDS)

    @cached_property
    def records(self) -> list[Record]:
        """Return this page's attempts and checks, oldest first."""
        rows: list[Attempt | Check] = [*self.evidence.attempts, *self.evidence.checks]
        rows.sort(key=lambda row: (row.at, row.arrival, isinstance(row, Check), row.pk), reverse=True)
        return [self._record(row) for row in reversed(rows[self.skip : self.shown])]

    def _record(self, row: Attempt | Check) -> Record:
        if isinstance(row, Attempt):
            remark = "assumed: the agent did not report it" if row.gained else ""
            if row.gained and row.permit_id:
                remark = "assumed: the agent was allowed to run it, and did not report in time"
            if row.idempotency_key != self.evidence.key:
                remark = (
                    "with other duplicate protection"
                    if row.idempotency_key
                    else "with no duplicate protection"
                )
            if row.unapproved:
                remark = _UNAPPROVED[rules.Unapproved(row.unapproved)]
            return Record(
                row,
                ATTEMPTS[rules.AttemptOutcome(row.outcome)],
                self._whole_url("attempt", row.pk),
                remark,
            )
        whole_url, label = self._whole_url("check", row.pk), CHECKS[rules.CheckResult(row.result)]
        if row.duplicate:
            label = label._replace(text="More than once")
        if row.connection and not row.authoritative:
            label = UNSETTLED_FIND
        if row.withdraws_id:
            return Record(row, None, whole_url)
        if row.pk in self.evidence.withdrawn:
            return Record(row, label._replace(tone="plain"), whole_url, "withdrawn")
        withdraw_url = ""
        if can_be_withdrawn(row):
            place = [self.situation.escalation.pk, self.evidence.row.pk, self.evidence.checks.index(row) + 1]
            withdraw_url = reverse("withdraw_check", args=place)
        remark = "" if label is UNSETTLED_FIND else self._remark_on(check_record(row))
        return Record(row, label, whole_url, remark, withdraw_url)

    def _remark_on(self, check: rules.Check) -> str:
        finding = self.assessment.finding
        if check == finding.deciding_check:
            return "the deciding check"
        if check.result == rules.CheckResult.INCONCLUSIVE:
            return ""
        if finding.writes.could_be_decided_by(check, self.step.settle_seconds):
            return "settles nothing" if finding.doubted_for else ""
        if not check.is_authoritative:
            return "not reliable"
        is_after = finding.writes.precede(check.at, check.arrival, check.stated_at)
        return "too early to count" if is_after else "before the last attempt"

    def _whole_url(self, kind: str, pk: int) -> str:
        return f"{self.situation.escalation.get_absolute_url()}/whole/{kind}/{pk}"


def shown_steps(situation: Situation) -> list[ShownStep]:
    """Return every step for display, with the failed step and others that need attention expanded."""
    steps = [ShownStep(situation, evidence) for evidence in situation.evidence.steps.values()]
    need_attention = [each for each in steps if each.label.tone in ("doubt", "bad") or each.step.undoes]
    for each in [
        *(each for each in steps if each.is_failed and not each.paused_action),
        *need_attention[:_MOST_EXPANDED],
    ]:
        each.expanded = True
    return steps
