"""Turn a run's paused calls into one escalation, however often the runtime replays the pause."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal

from ..errors import Busy, Unreachable
from ..guard.handoff import paused_action
from ..guard.progress import Progress
from ..record import Json, Record
from ..rules.phrases import listed
from .calls import digest
from .claims import report_handoff
from .store import LOCK_WAIT, Store, StoredCall

_MOST_CALLS = 100  # With an undo for each, this is the server's limit of 200 steps.
_CUT_SHORT = "The agent's process ended during this call, and the run was never given its outcome."


def hand_over(
    store: Store, run_id: str, *, wait: float = LOCK_WAIT, crashed_for: float = 0, paused_for: float = 0
) -> None:
    """Escalate the run's paused calls, and those that a crash interrupted.

    A call must have been idle for `paused_for` or `crashed_for` seconds. `wait` is how long to wait for a
    call that is still in progress.
    """
    ready, over = [], []
    for handle in store.read_run(run_id).loose:
        stored = store.read_call(handle)
        if stored.guarding.status == "running":
            with suppress(Busy), store.lock_call(handle, wait=wait):
                stored = store.read_call(handle)
                if stored.guarding.status == "running" and _is_idle(store, stored, crashed_for):
                    _stop_after_crash(stored, store.idle_progress(handle, stored))
        if stored.guarding.status == "stopped" and _is_idle(store, stored, paused_for):
            ready.append(handle)
        elif stored.guarding.status in ("completed", "compensated"):
            over.append(handle)
    if ready or over:
        with store.changing_run(run_id) as run:
            ready = [handle for handle in ready if handle in run.loose]
            run.loose = [handle for handle in run.loose if handle not in {*ready, *over}]
            for start in range(0, len(ready), _MOST_CALLS):
                handles = ready[start : start + _MOST_CALLS]
                key = f"{store.name}/{run_id[:150]}/{digest(sorted(handles))[:12]}"
                run.escalations[key] = handles
                run.waiting.append(key)
    send_handoffs(store, run_id)


def send_handoffs(store: Store, run_id: str) -> None:
    """Send the run's handoffs. Each is built once and saved, so a replay sends nothing new."""
    for key, handles in store.read_run(run_id).escalations.items():
        # Use short waits: after the send, the lock may pass to a remediation that waits for this caller.
        while not store.backend.read(key).adapter:
            with suppress(Busy), store.backend.locked(key, wait=0.1) as record:
                if not record.adapter:
                    _send(store, record, run_id, handles)


def _send(store: Store, record: Record, run_id: str, handles: list[str]) -> None:
    backend, outbox = store.backend, store.runner.outbox
    with suppress(Unreachable):
        backend.follow_clock()
    is_undated = not backend.clock.has_followed
    calls = [_escalated(store, handle) for handle in handles]
    record.adapter, record.kept = store.name, {"run": run_id, "calls": handles}
    report_handoff(store, record, run_id, handles)
    outbox.add(record, "handoff", _handoff(store.name, record.key, calls))
    record.outbox[-1]["is_undated"] = is_undated
    backend.save(record)
    outbox.send(record)


def _is_idle(store: Store, stored: StoredCall, seconds: float) -> bool:
    return not seconds or stored.guarding.idle_for(store.backend.clock) > timedelta(seconds=seconds)


def _stop_after_crash(stored: StoredCall, progress: Progress) -> None:
    if stored.may_have_written:
        progress.look(stored.step)
    reason = "unknown_outcome" if stored.may_have_written else "rejected"
    title = f"{stored.run}: {progress.name(stored.step)} was cut short"
    stored.guarding.handoff.update(reason=reason, title=title, summary=_CUT_SHORT)
    stored.guarding.status = "stopped"
    progress.save()


def _escalated(store: Store, handle: str) -> StoredCall:
    with store.changing_call(handle) as (stored, _):
        stored.guarding.status = "escalated"
        return stored


def _handoff(name: str, key: str, calls: Sequence[StoredCall]) -> Json:
    paused = [each for each in calls if each.guarding.handoff["reason"] == "approval_required"]
    stuck = [each for each in calls if each not in paused]
    first, run_id = (stuck or paused)[0], calls[0].run
    tools = listed(list(dict.fromkeys(f"“{each.tool}”" for each in calls)))
    undo = ["compensate"] if any(each.facts["compensation"] for each in calls) else []
    kinds = ["retry", "confirm", "skip"] if stuck else ["approve", "reject"]
    warnings = dict.fromkeys(warning for each in calls for warning in each.warnings)
    return {
        "key": key,
        "title": first.guarding.handoff["title"] if stuck else f"{run_id}: approve {tools}?",
        "summary": " ".join([*(each.guarding.handoff["summary"] for each in [*stuck, *paused]), *warnings]),
        "reason": first.guarding.handoff["reason"],
        "failed_step": first.step,
        "remediations": ["verify", *kinds, *undo, "abort"],
        "resume": {"adapter": name, "run": run_id},
        "paused_actions": [paused_action(each.guarding, each.step) for each in paused],
        "transaction": {
            "id": key,
            "workflow": name,
            "intent": f"Make each of these calls once: {tools}.",
            "amount": _total([each.guarding.facts["amount"] for each in calls]),
            "references": {"run": run_id[:255]},
            "steps": [each.facts for each in [*stuck, *paused]],
        },
    }


def _total(amounts: Sequence[Json | None]) -> Json | None:
    """Return the sum, or None if it is incomplete. A partial sum could avoid a queue's second approval."""
    known = [amount for amount in amounts if amount]
    if len(known) < len(amounts) or len({amount["currency"] for amount in known}) != 1:
        return None
    return {**known[0], "value": f"{sum(abs(Decimal(amount['value'])) for amount in known):f}"}
