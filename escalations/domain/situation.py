"""Situation: an escalation with its evidence, and what the rules conclude from them at one moment."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from escalations.domain.missing_evidence import evidence_obstacles
from escalations.domain.patterns import labels_of
from escalations.models import Escalation, PausedAction, Remediation
from escalations.models.choices import IN_FLIGHT, Origin, Reason
from loose_ends.core.db.fast.compiled import compiled
from loose_ends_client import rules
from loose_ends_client.shortened import is_whole
from transactions.evidence import Evidence, StepEvidence, load_all_evidence, load_all_steps
from transactions.models import Status, Transaction


@dataclass(frozen=True)
class Situation:
    """An escalation and its evidence at one moment. It caches, so make a new one when evidence changes."""

    escalation: Escalation
    evidence: Evidence
    paused_rows: Sequence[PausedAction]
    now: datetime
    remediation: Remediation | None = None
    zone: tzinfo = UTC

    @property
    def transaction(self) -> Transaction:
        return self.evidence.transaction

    @cached_property
    def paused(self) -> list[tuple[StepEvidence, PausedAction]]:
        """Return this escalation's paused actions, in the order in which they would run."""
        by_step = {action.step_id: action for action in self.paused_rows}
        return [
            (step, by_step[step.row.pk]) for step in self.evidence.steps.values() if step.row.pk in by_step
        ]

    @cached_property
    def conditions(self) -> rules.Conditions:
        absent_lasts = timedelta(seconds=self.escalation.queue.absent_lasts_seconds)
        return rules.Conditions(self.now, self.transaction.authority_expires_at, absent_lasts, self.zone)

    @cached_property
    def case(self) -> rules.Case:
        return rules.Case(
            steps=self.evidence.step_records(),
            failed_step=self.escalation.failed_step,
            paused_actions=frozenset(step.row.external_id for step, _ in self.paused),
            expectations=self.evidence.expectation_records(),
            aborted=self.transaction.aborted,
            disputed=frozenset(
                step.row.external_id for step, a in self.paused if a.disputed_input is not None
            ),
        )

    @cached_property
    def assessments(self) -> dict[str, rules.Assessment]:
        return rules.assess(self.case.steps, self.conditions)

    @property
    def failed(self) -> rules.Assessment:
        return self.assessments[self.escalation.failed_step]

    @property
    def verdict(self) -> rules.Verdict:
        return self.failed.verdict

    @cached_property
    def readings(self) -> list[rules.Reading]:
        return rules.read_expectations(self.case)

    @property
    def patterns(self) -> dict[rules.Pattern, list[str]]:
        """Return the escalation's current pattern labels, each with the facts that showed it."""
        return {label.pattern: label.facts for label in labels_of(self.escalation) if label.in_force}

    @cached_property
    def found_patterns(self) -> dict[rules.Pattern, list[str]]:
        """Return the patterns that the evidence shows now, before managers' corrections."""
        escalation, status, due_at = self.escalation, self.transaction.status, self.transaction.due_at
        # An agent that handed over in time is not overdue, however long people then take.
        was_late = status == Status.RUNNING and due_at is not None and due_at <= escalation.created_at
        finished = (
            status == Status.COMPLETED
            or escalation.origin == Origin.SILENCE
            or (was_late and escalation.origin == Origin.HANDOFF)
        )
        found = rules.find_patterns(self.case, self.assessments, finished=finished, readings=self.readings)
        silent = rules.Pattern.SILENT_INCOMPLETION
        if escalation.origin == Origin.SILENCE and silent not in found:
            gaps = [] if escalation.is_closed else list(rules.reconcile(self.case, self.assessments).gaps)
            if gaps or silent not in escalation.pattern_facts:
                found[silent] = gaps or ["The agent never said that it had finished."]
        return found

    @cached_property
    def shortened(self) -> frozenset[str]:
        """Return the ids of the paused actions that cannot be shown in full."""
        told = {step.row.external_id: [each.destination, each.consequence] for step, each in self.paused}
        return frozenset(
            step.id
            for step in self.case.steps
            if (step.paused or self.awaits_approval(step))
            and not is_whole([step.name, step.input, told.get(step.id)])
        )

    def awaits_approval(self, step: rules.Step) -> bool:
        """Return whether the step needs a person's approval.

        That includes the failed step of a request for approval, when that step is not a paused action.
        """
        stored, escalation = self.evidence.steps.get(step.id), self.escalation
        if stored and stored.row.awaits_approval:
            return True
        return not step.paused and (escalation.reason, escalation.failed_step) == (
            Reason.APPROVAL_REQUIRED,
            step.id,
        )

    def closing_test(self, kind: rules.Kind) -> rules.Reckoning:
        more_may_follow = self.transaction.more_may_follow
        return rules.closing_test(kind, self.case, self.assessments, more_may_follow=more_may_follow)

    def plan(self, kind: str, edits: rules.Edits | None = None) -> rules.Plan:
        plan = rules.plan(rules.Kind(kind), self.case, self.conditions, edits, self.assessments)
        missing = tuple(evidence_obstacles(plan, self.escalation, self.evidence, self.shortened))
        return rules.Plan(plan.kind, (*missing, *plan.obstacles)) if missing else plan


@compiled
def _paused(ids: list[UUID]) -> QuerySet[PausedAction]:
    return PausedAction.objects.filter(escalation__in=ids)


@compiled
def _newest_remediations(ids: list[UUID]) -> QuerySet[Remediation]:
    return (
        Remediation.objects.filter(escalation__in=ids)
        .select_related("decided_by", "approved_by", "delivery")
        .order_by("escalation_id", "-created_at", "-pk")
        .distinct("escalation_id")
    )


@compiled
def in_flight_on(transaction_id: int) -> QuerySet[Remediation]:
    return Remediation.objects.filter(transaction=transaction_id, state__in=IN_FLIGHT)


def load_paused(escalations: Iterable[Escalation]) -> dict[UUID, list[PausedAction]]:
    paused: dict[UUID, list[PausedAction]] = defaultdict(list)
    for action in _paused([escalation.pk for escalation in escalations]):
        paused[action.escalation_id].append(action)
    return paused


def load_situations(escalations: Sequence[Escalation], zone: tzinfo = UTC) -> list[Situation]:
    """Load the escalations' situations for display, in a fixed number of queries and without locks.

    The escalations were read first, so the evidence is at least as new as their revisions. If anything
    changed in between, a decision made on what this shows is refused as stale.
    """
    evidence = load_all_evidence(escalation.transaction for escalation in escalations)
    paused = load_paused(escalations)
    newest = _newest_remediations([escalation.pk for escalation in escalations])
    latest = {remediation.escalation_id: remediation for remediation in newest}
    for each in escalations:
        if each.pk in latest:
            latest[each.pk].escalation = each
    now = timezone.now()
    return [
        Situation(each, evidence[each.transaction_id], paused[each.pk], now, latest.get(each.pk), zone)
        for each in escalations
    ]


def load_for_plans(escalations: Sequence[Escalation], zone: tzinfo) -> list[Situation]:
    """Like `load_situations`, but without expectations and remediations, which no plan depends on."""
    evidence = load_all_steps(escalation.transaction for escalation in escalations)
    paused, now = load_paused(escalations), timezone.now()
    return [
        Situation(each, evidence[each.transaction_id], paused[each.pk], now, zone=zone)
        for each in escalations
    ]
