"""Turn a run's paused calls into one escalation, however often the runtime replays the pause."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

from ..errors import Busy, Unreachable
from ..guard.handoff import paused_action
from ..guard.progress import Progress
from ..record import Json, Record
from .claims import report_handoff
from .store import LOCK_WAIT, Store, StoredCall, tools_of

_MOST_CALLS = 100  # With an undo for each, this is the server's limit of 200 steps.
_CUT_SHORT = "The agent's process ended during this call, and the run was never given its outcome."


def hand_over(
    store: Store, run_id: str, *, wait: float = LOCK_WAIT, crashed_for: float = 0, paused_for: float = 0
) -> None:
    """Escalate the run's paused calls, and those that a crash interrupted.

    A call must have been idle for `paused_for` or `crashed_for` seconds. `wait` is how long to wait for a
    call that is still in progress.
    """
    ready, over, own_keys = [], [], {}
    for handle in store.read_run(run_id).loose:
        stored = store.read_call(handle)
        if stored.guarding.status == "running":
            with suppress(Busy), store.lock_call(handle, wait=wait):
                stored = store.read_call(handle)
                if stored.guarding.status == "running" and _is_idle(store, stored, crashed_for):
                    _stop_after_crash(stored, store.idle_progress(handle, stored))
        if stored.guarding.status == "stopped" and _is_idle(store, stored, paused_for):
            ready.append(handle)
            own_keys[handle] = stored.transaction_id
        elif stored.guarding.status in ("completed", "compensated"):
            over.append(handle)
    if ready or over:
        with store.changing_run(run_id) as run:
            ready = [handle for handle in ready if handle in run.loose]
            run.loose = [handle for handle in run.loose if handle not in {*ready, *over}]
            new = {own_keys[handle]: [handle] for handle in ready if own_keys[handle]}
            together = [handle for handle in ready if not own_keys[handle]]
            for start in range(0, len(together), _MOST_CALLS):
                handles = together[start : start + _MOST_CALLS]
                new[store.escalation_key(run_id, sorted(handles))] = handles
            run.escalations |= new
            run.waiting += new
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
    outbox.add(record, "handoff", _handoff(store, record.key, calls))
    record.outbox[-1]["is_undated"] = is_undated
    if calls[0].transaction_id:
        record.outbox[-1]["may_be_open"] = True
    backend.save(record)
    outbox.send(record)


def _is_idle(store: Store, stored: StoredCall, seconds: float) -> bool:
    return not seconds or stored.guarding.idle_for(store.backend.clock) > timedelta(seconds=seconds)


def _stop_after_crash(stored: StoredCall, progress: Progress) -> None:
    progress.report_permit()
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


def _handoff(store: Store, key: str, calls: Sequence[StoredCall]) -> Json:
    paused = [each for each in calls if each.guarding.handoff["reason"] == "approval_required"]
    stuck = [each for each in calls if each not in paused]
    first, run_id = (stuck or paused)[0], calls[0].run
    undo = ["compensate"] if any(each.facts["compensation"] for each in calls) else []
    has_check = any("check" in store.options(each.tool) for each in calls)
    verify = ["verify"] if has_check or store.always_offers_verify else []
    kinds = ["retry", "confirm", "skip"] if stuck else ["approve", "reject"]
    warnings = dict.fromkeys(warning for each in calls for warning in each.warnings)
    title = first.guarding.handoff["title"] if stuck else f"{run_id}: approve {tools_of(calls)}?"
    return {
        "key": key,
        "title": title.replace(run_id, first.subject or run_id, 1),
        "summary": " ".join([*(each.guarding.handoff["summary"] for each in [*stuck, *paused]), *warnings]),
        "reason": first.guarding.handoff["reason"],
        "failed_step": first.step,
        "remediations": [*verify, *kinds, *undo, "abort"],
        "resume": {"adapter": store.name, "run": run_id},
        "paused_actions": [paused_action(each.guarding, each.step) for each in paused],
        "transaction": {
            **store.describe_transaction(key, calls),
            "steps": [each.facts for each in [*stuck, *paused]],
        },
    }
