"""Work out what a remediation would run, or what blocks it. Used at preview, decision and start."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from loose_ends_client.rules.duplicates import possible_duplicates
from loose_ends_client.rules.edits import EditError, Edits, validate
from loose_ends_client.rules.explanations import expired_authority
from loose_ends_client.rules.idempotency import key_is_spent
from loose_ends_client.rules.phrases import clock, listed, named
from loose_ends_client.rules.records import Case, Conditions, Idempotency, Step, Verdict
from loose_ends_client.rules.verdicts import Assessment, Assessments, assess
from loose_ends_client.rules.vocabulary import Kind, SetAside, StepState, VerdictReason


@dataclass(frozen=True, slots=True)
class PlannedStep:
    """A step to execute. `added` marks an undo that is not among the declared steps yet."""

    step: Step
    verdict: Verdict
    edits: Mapping[str, Any] = field(default_factory=dict)
    added: bool = False

    @property
    def input(self) -> Any:
        return {**self.step.input, **self.edits} if self.edits else self.step.input

    @property
    def as_started(self) -> Step:
        """The step with the edits applied."""
        if not self.edits:
            return self.step
        return replace(
            self.step, input=self.input, unedited_input=self.step.unedited_input or self.step.input
        )

    @property
    def needs_new_key(self) -> bool:
        # If only the key makes a retry safe, a new key would allow the duplicate.
        return self.verdict.reason != VerdictReason.KEY_PROTECTS and key_is_spent(self.step, self.input)


@dataclass(frozen=True, slots=True)
class Plan:
    kind: Kind
    obstacles: tuple[str, ...] = ()
    run: tuple[PlannedStep, ...] = ()
    set_aside: Mapping[str, SetAside] = field(default_factory=dict)
    stays_done: tuple[Step, ...] = ()
    until: datetime | None = None
    # The steps in `set_aside` that are known not to have happened.
    left_undone: frozenset[str] = frozenset()

    @property
    def allowed(self) -> bool:
        return not self.obstacles


def plan(
    kind: Kind,
    case: Case,
    conditions: Conditions,
    edits: Edits | None = None,
    assessments: Assessments | None = None,
) -> Plan:
    """Plan a remediation. Raises EditError for a bad edit. Pass `assessments` to avoid recomputing them."""
    assessments = assessments or assess(case.steps, conditions)
    if kind.goes_on:
        return _going_on(kind, case, conditions, edits or {}, assessments)
    if edits:
        raise EditError("", "This decision runs none of the waiting steps, so it takes no edits.")
    if kind == Kind.COMPENSATE:
        return _compensating(conditions, assessments)
    rejected = [step.id for step in case.steps if kind == Kind.REJECT and step.id in case.paused_actions]
    applied = tuple(each.step for each in assessments.values() if each.state.applied and kind != Kind.VERIFY)
    set_aside = dict.fromkeys(rejected, SetAside.REJECTED)
    return Plan(
        kind, set_aside=set_aside, stays_done=applied, left_undone=_not_applied(set_aside, assessments)
    )


def _not_applied(step_ids: Iterable[str], assessments: Assessments) -> frozenset[str]:
    states = {step_id: assessments[step_id].state for step_id in step_ids}
    return frozenset(step_id for step_id, state in states.items() if not (state.applied or state.in_doubt))


def _going_on(kind: Kind, case: Case, conditions: Conditions, edits: Edits, assessments: Assessments) -> Plan:
    validate(edits, case)
    set_aside = {step_id: SetAside.DROPPED for step_id, edit in edits.items() if edit is False}
    if kind == Kind.SKIP:
        set_aside[case.failed_step] = SetAside.SKIPPED
    live = [
        each for each in assessments.values() if case.is_live(each.step) and each.step.id not in set_aside
    ]
    obstacles = (
        *_transaction_obstacles(case, conditions),
        *_step_obstacles(kind, case, assessments[case.failed_step], live),
    )
    if obstacles:
        return Plan(kind, obstacles)

    new_values = {step_id: edit for step_id, edit in edits.items() if isinstance(edit, Mapping) and edit}
    run = tuple(PlannedStep(a.step, a.verdict, new_values.get(a.step.id, {})) for a in live if a.verdict.safe)
    _check_edits_fit(edits, run, assessments)
    until = min(
        filter(None, [conditions.authority_expires_at, *(p.verdict.until for p in run)]), default=None
    )
    return Plan(
        kind, run=run, set_aside=set_aside, until=until, left_undone=_not_applied(set_aside, assessments)
    )


def _transaction_obstacles(case: Case, conditions: Conditions) -> Iterator[str]:
    if conditions.authority_expired:
        yield expired_authority(conditions)
    if case.undo_attempted:
        yield "Undoing has begun, so the transaction cannot go on. Finish the undo, or close it by hand."
    if case.aborted:
        yield "The agent was told to stop for good, so this cannot go on."


def _step_obstacles(kind: Kind, case: Case, failed: Assessment, live: list[Assessment]) -> Iterator[str]:
    if kind == Kind.RETRY and not any(each is failed for each in live):
        why = (
            "is an undo: choose Undo to run it"
            if failed.step.undoes
            else "has been taken out of the transaction"
        )
        yield f"{named(failed.step)} {why}."
    elif kind == Kind.RETRY and failed.state.done:
        yield failed.verdict.explanation
    elif kind == Kind.CONFIRM and not failed.state.done:
        yield _not_confirmable(failed)
        live = [each for each in live if each is not failed]

    for each in live:
        if each.step.id in case.disputed:
            yield (
                f"The agent has sent two different actions as {named(each.step)}, so nobody can tell which "
                "would run. Leave it out or reject it, and have the agent ask again as a new step."
            )
        if each.state.done or each.verdict.safe or each.verdict.reason == VerdictReason.AUTHORITY_EXPIRED:
            continue
        lead = "" if each is failed and kind == Kind.RETRY else f"{named(each.step)} stands in the way. "
        yield lead + each.verdict.explanation


def _not_confirmable(failed: Assessment) -> str:
    name = named(failed.step)
    if failed.state.in_doubt:
        return f"Nothing shows yet that {name} happened. A check that finds it would."
    if failed.state in (StepState.DIFFERS, StepState.COMPENSATED):
        return f"{name} is not as intended. If that has been put right, check it again."
    return f"{name} did not happen, so the agent cannot continue as if it had."


def _check_edits_fit(edits: Edits, run: tuple[PlannedStep, ...], assessments: Assessments) -> None:
    running = {planned.step.id: planned for planned in run}
    for step_id, edit in edits.items():
        name = named(assessments[step_id].step)
        if edit is False and assessments[step_id].state.applied:
            raise EditError(step_id, f"{name} has already happened, so it cannot be left out.")
        if edit and step_id not in running:
            raise EditError(step_id, f"{name} will not run, so it cannot be edited.")
        if edit and running[step_id].verdict.reason == VerdictReason.KEY_PROTECTS:
            raise EditError(
                step_id,
                f"{name} is safe only because its duplicate protection covers exactly these details. "
                "To edit it, first have a check show that it did not happen.",
            )


def still_to_undo(assessments: Assessments) -> list[tuple[Step, list[Assessment]]]:
    """Return the applied steps that still need undoing, last first, each with its declared undos."""
    found = []
    for each in reversed(list(assessments.values())):
        if each.state.applied and not each.step.undoes:
            undos = [undo for undo in assessments.values() if undo.step.undoes == each.step.id]
            if (each.step.compensation or undos) and not any(undo.state.applied for undo in undos):
                found.append((each.step, undos))
    return found


def staying_done(assessments: Assessments) -> tuple[Step, ...]:
    """Return the applied steps that have no compensation."""
    undoable = {each.step.undoes for each in assessments.values()}
    return tuple(
        each.step
        for each in assessments.values()
        if each.state.applied and not (each.step.undoes or each.step.compensation or each.step.id in undoable)
    )


def _compensating(conditions: Conditions, assessments: Assessments) -> Plan:
    obstacles, run = [], []
    if doubts := [named(each.step) for each in assessments.values() if each.state.in_doubt]:
        obstacles.append(
            f"Nobody knows yet whether {listed(doubts)} happened, so nobody knows what to undo. "
            "Ask the agent to check again, or check it yourself and record what you find."
        )
    for step, undos in still_to_undo(assessments):
        settled_at = possible_duplicates(step).settled_at(step.settle_seconds)
        if settled_at and conditions.now < settled_at:
            obstacles.append(
                f"{named(step)} was sent more than once, and one attempt can still show up after the undo. "
                f"Wait until {clock(settled_at, conditions)}."
            )
        if not undos:
            undo = _new_undo(step, assessments)
            run.append(PlannedStep(undo, assess([undo], conditions)[undo.id].verdict, added=True))
            continue
        run.append(PlannedStep(undos[-1].step, undos[-1].verdict))
        obstacles += [
            f"{named(undo.step)} stands in the way. {undo.verdict.explanation}"
            for undo in undos
            if not undo.verdict.safe and not undo.state.in_doubt
        ]
    if not run and not obstacles:
        obstacles.append("Nothing has happened that the agent is able to undo.")
    if obstacles:
        return Plan(Kind.COMPENSATE, tuple(obstacles))
    until = min(filter(None, (planned.verdict.until for planned in run)), default=None)
    return Plan(Kind.COMPENSATE, run=tuple(run), stays_done=staying_done(assessments), until=until)


def _new_undo(step: Step, assessments: Assessments) -> Step:
    undo_id = f"{step.id}:undo"
    while undo_id in assessments:
        undo_id += ":undo"
    undo = Step(undo_id, step.compensation, step.system, undoes=step.id, settle_seconds=step.settle_seconds)
    if step.idempotency is None:
        return undo
    # The new key's lifetime is unknown, so it never makes a retry safe, but it still deduplicates a resend.
    key = Idempotency(f"{step.idempotency.key[-250:]}:undo", replays_errors=step.idempotency.replays_errors)
    return replace(undo, idempotency=key)
