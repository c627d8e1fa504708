"""Loads a transaction's evidence in a fixed number of queries, and converts it to the rules' records."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.db.models import QuerySet

from loose_ends.core.db.fast.compiled import compiled
from loose_ends_client import rules
from loose_ends_client.rules.wire import reference_of
from transactions.models import Attempt, Check, Expectation, Observation, Permit, Start, Step, Transaction
from transactions.schemas.parsing import digest


@dataclass
class StepEvidence:
    """A step and its history, with each list in the order stored."""

    row: Step
    starts: list[Start] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    permits: list[Permit] = field(default_factory=list)
    _digested: tuple[Any, str] | None = field(default=None, init=False, repr=False, compare=False)

    @property
    def key(self) -> str:
        return self.key_under(self.starts[-1] if self.starts else None)

    @property
    def input(self) -> Any:
        return self.input_under(self.starts[-1] if self.starts else None)

    @property
    def permit_out(self) -> Permit | None:
        """Return the permit that has no result yet. Its `act_before` may just have passed."""
        return self.permits[-1] if self.permits and self.permits[-1].ended_at is None else None

    @property
    def withdrawn(self) -> set[int]:
        """Return the ids of the checks that were withdrawn."""
        return {check.withdraws_id for check in self.checks if check.withdraws_id}

    def key_under(self, start: Start | None) -> str:
        return (start and start.idempotency_key) or self.row.idempotency_key

    def input_under(self, start: Start | None) -> Any:
        return {**self.row.input, **start.edits} if start and start.edits else self.row.input

    def known_keys(self) -> set[str]:
        """Return the declared idempotency key, and each key that a start issued."""
        return {self.key_under(start) for start in [None, *self.starts]}

    def known_inputs(self) -> dict[str, Any]:
        """Return the declared input and each edited version of it, by digest."""
        edited = (self.input_under(start) for start in self.starts if start.edits)
        return {self.input_digest(None): self.row.input} | {digest(value): value for value in edited}

    def input_digest(self, start: Start | None) -> str:
        return self.digest_of(self.input_under(start))

    def digest_of(self, value: Any) -> str:
        """Return an input's digest, remembering the last one."""
        # A merge replaces an input, and never changes one in place.
        if self._digested is None or self._digested[0] is not value:
            self._digested = value, digest(value)
        return self._digested[1]

    def record(self) -> rules.Step:
        row, withdrawn = self.row, self.withdrawn
        key = rules.Idempotency(self.key, row.key_expires_at, bool(row.replays_errors)) if self.key else None
        return rules.Step(
            id=row.external_id,
            name=row.name,
            system=row.system,
            input=self.input,
            editable=tuple(row.editable or ()),
            compensation=row.compensation,
            undoes=row.undoes or None,
            irreversible=bool(row.irreversible),
            commit_point=bool(row.commit_point),
            settle_seconds=rules.DEFAULT_SETTLE_SECONDS if row.settle_seconds is None else row.settle_seconds,
            idempotency=key,
            attempts=self._attempt_records(),
            checks=tuple(check_record(check) for check in self.checks if check.pk not in withdrawn),
            paused=row.paused,
            set_aside=rules.SetAside(row.set_aside) if row.set_aside else None,
            left_undone=row.left_undone,
            unedited_input=row.input if self.starts and self.starts[-1].edits else None,
        )

    def _attempt_records(self) -> tuple[rules.Attempt, ...]:
        """Return the stored attempts in order, and then an unknown one for a permit that is out."""
        attempts = (
            [*self.attempts, unknown_attempt(out, out.at)] if (out := self.permit_out) else self.attempts
        )
        inputs = self.known_inputs() if attempts else {}
        starts: dict[Any, rules.Start] = {each.pk: start_record(each) for each in self.starts}
        starts |= {each.pk: start_record(each) for each in self.permits}
        return tuple(
            rules.Attempt(
                at=attempt.at,
                outcome=rules.AttemptOutcome(attempt.outcome),
                idempotency_key=attempt.idempotency_key or None,
                # The rules only compare inputs, so a digest will do for one that the step does not hold.
                input=inputs.get(attempt.input_digest, attempt.input_digest),
                arrival=attempt.arrival,
                gained=attempt.gained,
                start=starts.get(attempt.permit_id or attempt.start_id),
                stated_at=attempt.stated_at,
                reference=reference_of(attempt.response),
                unapproved=rules.Unapproved(attempt.unapproved) if attempt.unapproved else None,
            )
            for attempt in attempts
        )


@dataclass
class ExpectationEvidence:
    row: Expectation
    observations: list[Observation] = field(default_factory=list)

    @property
    def newest(self) -> Observation | None:
        return max(self.observations, key=lambda seen: (seen.at, seen.arrival), default=None)

    def record(self) -> rules.Expectation:
        return rules.Expectation(
            id=self.row.external_id,
            expected=self.row.expected,
            description=self.row.description,
            step=self.row.step or None,
            observations=tuple(
                rules.Observation(seen.at, seen.value, seen.arrival, seen.stated_at)
                for seen in self.observations
            ),
        )


@dataclass
class Evidence:
    """A transaction with its steps and expectations, in order and keyed by the agent's ids."""

    transaction: Transaction
    steps: dict[str, StepEvidence] = field(default_factory=dict)
    expectations: dict[str, ExpectationEvidence] = field(default_factory=dict)

    @property
    def permits_out(self) -> dict[str, Permit]:
        """Return the permits that have no result yet, by their step's id."""
        return {step_id: out for step_id, step in self.steps.items() if (out := step.permit_out)}

    def step_records(self) -> tuple[rules.Step, ...]:
        return tuple(step.record() for step in self.steps.values())

    def expectation_records(self) -> tuple[rules.Expectation, ...]:
        return tuple(expectation.record() for expectation in self.expectations.values())


def unknown_attempt(permit: Permit, at: datetime) -> Attempt:
    """Return the unsaved attempt that a permit counts as while it has no result."""
    return Attempt(
        step_id=permit.step_id,
        permit=permit,
        arrival=permit.arrival,
        at=at,
        outcome=rules.AttemptOutcome.UNKNOWN,
        gained=True,
        idempotency_key=permit.declared_key,
        input_digest=permit.input_digest,
        digest=digest(["permit", str(permit.pk)]),
    )


def start_record(start: Start | Permit) -> rules.Start:
    return rules.Start(start.arrival, start.at, start.act_before, isinstance(start, Permit))


def check_record(check: Check) -> rules.Check:
    return rules.Check(
        at=check.at,
        method=rules.CheckMethod(check.method),
        result=rules.CheckResult(check.result),
        authoritative=check.authoritative,
        lag_seconds=check.lag_seconds,
        reference=check.reference or None,
        arrival=check.arrival,
        stated_at=check.stated_at,
        duplicate=check.duplicate,
        withdraws=check.withdraws_id is not None,
        connection=check.connection,
    )


_steps = compiled(lambda ids: Step.objects.filter(transaction__in=ids).order_by("position"))
_starts = compiled(lambda ids: Start.objects.filter(step__in=ids).order_by("pk"))
_permits = compiled(lambda ids: Permit.objects.filter(step__in=ids).order_by("arrival"))
_attempts = compiled(lambda ids: Attempt.objects.filter(step__in=ids).order_by("pk"))
_checks = compiled(lambda ids: Check.objects.filter(step__in=ids).select_related("made_by").order_by("pk"))
_expectations = compiled(lambda ids: Expectation.objects.filter(transaction__in=ids).order_by("pk"))


@compiled
def _observations(ids: list[int]) -> QuerySet[Observation]:
    return (
        Observation.objects.filter(expectation__transaction__in=ids).select_related("made_by").order_by("pk")
    )


def load_evidence(transaction: Transaction) -> Evidence:
    return load_all_evidence([transaction])[transaction.pk]


def load_all_evidence(transactions: Iterable[Transaction]) -> dict[int, Evidence]:
    """Return evidence by transaction id. It is consistent only under the locks or in one snapshot."""
    found = load_all_steps(transactions)
    expectations: dict[int, ExpectationEvidence] = {}
    for row in _expectations(list(found)):
        expectations[row.pk] = found[row.transaction_id].expectations[row.external_id] = ExpectationEvidence(
            row
        )
    for seen in _observations(list(found)) if expectations else ():
        # Without the lock, this query can find an expectation that arrived after the one above ran.
        if seen.expectation_id in expectations:
            expectations[seen.expectation_id].observations.append(seen)
    return found


def load_all_steps(transactions: Iterable[Transaction]) -> dict[int, Evidence]:
    """Return evidence without its expectations. That is enough for verdicts and plans, but not to close."""
    found = {transaction.pk: Evidence(transaction) for transaction in transactions}
    steps: dict[int, StepEvidence] = {}
    for step in _steps(list(found)):
        steps[step.pk] = found[step.transaction_id].steps[step.external_id] = StepEvidence(step)
    for start in _starts(list(steps)):
        steps[start.step_id].starts.append(start)
    # Before the attempts: without the lock, a permit that ends in between is then counted twice, not missed.
    for permit in _permits(list(steps)) if any(e.transaction.uses_permits for e in found.values()) else ():
        steps[permit.step_id].permits.append(permit)
    for attempt in _attempts(list(steps)):
        steps[attempt.step_id].attempts.append(attempt)
    for check in _checks(list(steps)):
        steps[check.step_id].checks.append(check)
    return found
