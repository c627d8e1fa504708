"""Records that steps were given to a runner. Callers hold the transaction's lock."""

import secrets
from collections.abc import Sequence, Set
from datetime import datetime

from loose_ends_client import rules
from transactions.evidence import Evidence, StepEvidence
from transactions.models import Start, Step
from transactions.schemas.values import LONGEST_ID


def record_start(evidence: Evidence, plan: rules.Plan, now: datetime, act_before: datetime) -> None:
    """Add the plan's new undos, issue idempotency keys, apply edits and set steps aside."""
    transaction = evidence.transaction
    transaction.arrivals += 1
    transaction.aborted |= plan.kind == rules.Kind.ABORT
    transaction.save(update_fields=["arrivals", "aborted"])

    Step.objects.bulk_create([_add_undo(evidence, planned.step) for planned in plan.run if planned.added])
    for step_id, how in plan.set_aside.items():
        evidence.steps[step_id].row.set_aside = how
        evidence.steps[step_id].row.left_undone |= step_id in plan.left_undone
    Step.objects.bulk_update(
        [evidence.steps[step_id].row for step_id in plan.set_aside], ["set_aside", "left_undone"]
    )

    starts = []
    for planned in plan.run:
        step = evidence.steps[planned.step.id]
        start = Start(
            step=step.row,
            arrival=transaction.arrivals,
            at=now,
            act_before=act_before,
            idempotency_key=new_key(step.row.idempotency_key) if planned.needs_new_key else step.key,
            edits={**(step.starts[-1].edits if step.starts else {}), **planned.edits},
        )
        step.starts.append(start)
        starts.append(start)
    Start.objects.bulk_create(starts)
    if plan.kind != rules.Kind.VERIFY:
        _note_left_out(evidence, {planned.step.id for planned in plan.run}, now)


def _note_left_out(evidence: Evidence, run: Set[str], now: datetime) -> None:
    rows = [step.row for step in evidence.steps.values() if not step.row.undoes]
    for row in rows:
        row.left_out_at = None if row.external_id in run else row.left_out_at or now
    Step.objects.bulk_update(rows, ["left_out_at"])


def record_lost_start(
    evidence: Evidence, steps: Sequence[rules.Step], now: datetime, act_before: datetime
) -> list[StepEvidence]:
    """Record a start for steps that may have run after the restored backup was taken. Add missing undos."""
    transaction = evidence.transaction
    transaction.arrivals += 1
    transaction.save(update_fields=["arrivals"])
    Step.objects.bulk_create([_add_undo(evidence, step) for step in steps if step.id not in evidence.steps])
    started = [evidence.steps[step.id] for step in steps]
    for step in started:
        step.row.left_out_at = None
        start = Start(
            step=step.row,
            arrival=transaction.arrivals,
            at=now,
            act_before=act_before,
            idempotency_key=step.key,
            edits=step.starts[-1].edits if step.starts else {},
        )
        step.starts.append(start)
    Step.objects.bulk_update([step.row for step in started], ["left_out_at"])
    Start.objects.bulk_create([step.starts[-1] for step in started])
    return started


def _add_undo(evidence: Evidence, undo: rules.Step) -> Step:
    row = Step(
        transaction=evidence.transaction,
        external_id=undo.id,
        position=len(evidence.steps),
        name=undo.name,
        system=undo.system,
        undoes=undo.undoes or "",
        settle_seconds=undo.settle_seconds,
        idempotency_key=undo.idempotency.key if undo.idempotency else "",
        replays_errors=undo.idempotency.replays_errors if undo.idempotency else None,
    )
    evidence.steps[undo.id] = StepEvidence(row)
    return row


def new_key(declared: str) -> str:
    # The declared key stays in front, so that a search of the provider's logs finds every try.
    suffix = f"-{secrets.token_hex(4)}"
    return declared[: LONGEST_ID - len(suffix)] + suffix
