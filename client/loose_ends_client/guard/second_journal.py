"""Record a transaction that another journal began. Nothing here runs a step."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from ..backend import Backend
from ..rules.phrases import listed
from .progress import Progress

_MAY_HAVE_RUN = "Another of the agent's processes may have run this step."
_INTERRUPTED = "Another of the agent's processes began this and went quiet. Its records are not available."
_FORGOTTEN = "Loose Ends was restored from a backup, and may have forgotten an earlier run of this."
_FAILED = "It failed when another process ran it."


def refusal_after_restore(progress: Progress, backend: Backend) -> Mapping[str, Any] | None:
    """Look for the writes of a run whose claim a restore has lost. Return a refusal unless this one may run.

    If claims are required, a check must show that the first step has not happened.
    """
    # These checks come before any attempt, so they are not kept as evidence.
    trial = Progress(deepcopy(progress.guarding), progress.transaction, backend, lambda: None)
    found = [trial.look(step_id) for step_id in trial.steps]
    has_no_sign = set(found) <= {None, "absent", "inconclusive"}
    if has_no_sign and (found[0] == "absent" or backend.claims.mode != "required"):
        return None
    return {"code": "transaction_interrupted", "is_forgotten": True}


def follow_refusal(progress: Progress, refusal: Mapping[str, Any]) -> None:
    """Set the transaction's status from the server's reason for refusing the claim. The caller saves it."""
    guarding = progress.guarding
    done = set(refusal.get("done", ()))
    is_all_done = done >= set(progress.steps) and not (guarding.expectations or refusal.get("undoing"))
    if refusal["code"] == "transaction_ended" or (is_all_done and _checks_agree(progress)):
        guarding.status = refusal.get("ending", "completed")
        guarding.detail = _FAILED if guarding.status == "compensated" else ""
    elif refusal["code"] == "transaction_escalated":
        # If a restore loses the escalation, this journal sends it again, and must then rule nothing out.
        doubt(progress, list(progress.steps))
        guarding.status = "escalated"
    else:
        why = _FORGOTTEN if refusal.get("is_forgotten") else _INTERRUPTED
        _take_over(progress, done, why, is_undoing=refusal.get("undoing", False))


def _checks_agree(progress: Progress) -> bool:
    """Check each step that was reported as done. The other process may have ended before it could."""
    return {progress.look(step_id) for step_id in progress.steps} <= {None, "present", "inconclusive"}


def _take_over(progress: Progress, done: set[str], why: str, *, is_undoing: bool) -> None:
    guarding, order = progress.guarding, list(progress.steps)
    # No guard gets past a step that needs approval without an escalation, and there is none.
    held = next((s for s in order if guarding.pausable.get(s, {}).get("needs_approval")), None)
    reached = order[: order.index(held)] if held else order
    doubted = [step_id for step_id in reached if step_id not in done]
    undos = []
    for step_id in reversed(reached) if is_undoing else ():
        if progress.steps[step_id]["compensation"]:
            undos.append(f"{step_id}:undo")
            progress.add_undo(step_id, undos[-1])
    doubt(progress, [*doubted, *undos])

    if undos:
        reason, failed_step = "compensation_failed", undos[0]
    elif doubted:
        reason, failed_step = "unknown_outcome", doubted[0]
    else:
        reason, failed_step = ("approval_required", held) if held else ("reconciliation_failed", order[-1])
    names = [progress.name(step_id) for step_id in (*doubted, *undos)]
    guarding.detail = f"{why} It may have run {listed(names)}." if names else why
    what = "the agent stopped partway" if why == _INTERRUPTED else "it may have run before"
    title = guarding.handoff["title"] or f"{progress.transaction.id}: {what}"
    guarding.handoff.update(reason=reason, failed_step=failed_step, title=title, summary=guarding.detail)
    guarding.status = "stopped"


def doubt(progress: Progress, step_ids: list[str]) -> None:
    """Give each step an unknown attempt, for whatever another process may have done."""
    for step_id in step_ids:
        step, now = progress.steps[step_id], progress.now()
        if key := step.get("idempotency"):
            # The other process may have sent this key long ago, or replaced it, so it protects nothing.
            key["expires_at"] = now
        attempt = {"id": f"elsewhere-{now:%Y%m%d%H%M%S%f}", "at": now, "outcome": "unknown"}
        step["attempts"].append(attempt | {"error": _MAY_HAVE_RUN})
