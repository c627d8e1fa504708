"""Giving a step the names that it touches with its permit: all of them, or none."""

from collections.abc import Sequence
from datetime import timedelta

from django.conf import settings

from escalations.actions.unit_of_work import Work
from escalations.models import TouchedName, TurnedAway
from escalations.models.choices import EventKind
from escalations.models.held_names import HeldFor
from escalations.selectors.held_names import (
    all_wait_for,
    carried_out_by,
    digest_of_name,
    holders_of,
    is_any_held,
)
from loose_ends.core.db.fast import prepared
from loose_ends.core.refusals import Conflict, Invalid
from reviewers.models import TRIAGE, Queue
from transactions.models import Agent

MOST_IN_A_TRANSACTION = 1000
# The same for every refusal, because the end of the other's permit is one of its records.
_RETRY_AFTER = 5
_MOST_HOLDERS_NOTED = 50
_WENT_FIRST = (
    "Let a step use a name that another open case also holds. Each case was waiting for the other, and "
    "every step of the other that used the name has a known outcome."
)


def take_names(
    work: Work, step_id: str, touches: Sequence[str], agent: Agent, runner: str
) -> Conflict | None:
    """Hold the step's names and return None, or return the refusal, which the caller raises after committing.

    Call this last, when nothing else stands in the way of the permit.
    """
    if not (touches or work.transaction.has_names):
        return None
    asked = _note_asked(work, step_id, touches, agent)
    if not asked:
        return None
    _lock(asked)
    holders = list(holders_of(asked)) if is_any_held(asked) else []
    if holders:
        resumed = carried_out_by(agent, runner, among=[name.transaction_id for name in holders])
        holders = [n for n in holders if n.held_for != HeldFor.ESCALATION or n.transaction_id not in resumed]
    if holders and not (work.open_escalations and all_wait_for(work.transaction.pk, holders)):
        return _turn_away(work, step_id, asked, holders)
    if holders:
        work.record(work.open_escalations[-1], EventKind.NAME_SHARED, _WENT_FIRST, actor=None)
    for name in asked:
        name.touched_by = list(dict.fromkeys([*name.touched_by, step_id]))
        name.released_at, name.released_by, name.release_reason = None, None, ""
    for name in work.names:
        if name.waiting_step == step_id:
            name.waiting_step, name.escalate_at = "", None
    return None


def require_same_names(work: Work, step_id: str, touches: Sequence[str]) -> None:
    """Refuse a runner that asks again for its permit with more names, which that permit does not hold."""
    held = {name.digest for name in work.names if step_id in name.touched_by}
    if not held.issuperset(map(digest_of_name, touches)):
        raise Invalid(
            "touches", "This runner has a permit for other names. Report its result, then ask again."
        )


def _note_asked(work: Work, step_id: str, touches: Sequence[str], agent: Agent) -> list[TouchedName]:
    """Return the step's names. With none given, it keeps those that it had, or those of what it undoes."""
    texts = {digest_of_name(text): text for text in touches}
    if not texts:
        related = {step_id, work.evidence.steps[step_id].row.undoes}
        texts = {name.digest: name.name for name in work.names if related.intersection(name.asked_by)}
    queue_id = agent.queue_id or Queue.objects.get(slug=TRIAGE).pk
    known = {name.digest: name for name in work.names if name.queue_id == queue_id}
    if len(work.names) + len(texts.keys() - known.keys()) > MOST_IN_A_TRANSACTION:
        raise Invalid("touches", f"A transaction can touch {MOST_IN_A_TRANSACTION:,} names. Split this one.")
    for digest, text in texts.items():
        if digest not in known:
            known[digest] = TouchedName(transaction=work.transaction, queue_id=queue_id, digest=digest)
            work.names.append(known[digest])
        known[digest].name = text
        known[digest].asked_by = list(dict.fromkeys([*known[digest].asked_by, step_id]))
    # This is saved with the permit, or with the refusal.
    work.transaction.has_names = True
    return [known[digest] for digest in texts]


def _lock(names: Sequence[TouchedName]) -> None:
    """Make requests for the same names take turns, until the database transaction ends.

    Every request takes these locks in one order, after its own transaction's row, and then waits for no other
    lock. So none can deadlock.
    """
    keys = sorted({int(name.digest[:15], 16) ^ name.queue_id for name in names})
    prepared.run("SELECT pg_advisory_xact_lock(key) FROM unnest(%s::bigint[]) AS key", keys)


def _turn_away(
    work: Work, step_id: str, asked: Sequence[TouchedName], holders: Sequence[TouchedName]
) -> Conflict:
    held = {name.key for name in holders}
    refused = {name.key: name for name in asked if name.key in held}
    for name in refused.values():
        name.waiting_step = step_id
        name.escalate_at = name.escalate_at or work.now + timedelta(seconds=settings.CONFLICT_SECONDS)
    work.names.save()
    work.transaction.save(update_fields=["has_names"])

    rows = {
        name.pk: TurnedAway(held=name, asked=refused[name.key], first_at=work.now, last_at=work.now)
        for name in holders[:_MOST_HOLDERS_NOTED]
    }
    earlier = TurnedAway.objects.filter(held__in=list(rows), asked__in=list(refused.values()))
    for held_id, times in earlier.values_list("held", "times"):
        rows[held_id].times += times
    TurnedAway.objects.bulk_create(
        rows.values(),
        update_conflicts=True,
        unique_fields=["held", "asked"],
        update_fields=["times", "last_at"],
    )
    return Conflict(
        "conflict",
        "Other work holds a name that this step touches. Write nothing, and ask again later or hand over.",
        retry_after=_RETRY_AFTER,
    )
