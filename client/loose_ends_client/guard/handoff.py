"""Build the API's handoff and evidence messages from a guarded transaction."""

from ..record import Guarding, Json

_SHOWN_WHEN_PAUSED = ("id", "name", "input", "irreversible", "editable")


def handoff(guarding: Guarding) -> Json:
    """Build the handoff. Paused actions are also listed as steps, which alone have keys and undos."""
    new_evidence(guarding)
    return {
        **guarding.handoff,
        "remediations": guarding.handoff["remediations"] or _kinds(guarding),
        "transaction": {
            **guarding.facts,
            "steps": list(guarding.steps.values()),
            "expectations": list(guarding.expectations.values()),
        },
        "paused_actions": [paused_action(guarding, step_id) for step_id in _paused(guarding)],
    }


def paused_action(guarding: Guarding, step_id: str) -> Json:
    pause, stop = guarding.pausable.get(step_id, {}), guarding.handoff
    is_asked_about = stop.get("reason") == "approval_required" and stop.get("failed_step", step_id) == step_id
    return {
        **pick_fields(guarding.steps[step_id], _SHOWN_WHEN_PAUSED),
        **pick_fields(pause, ("destination", "consequence")),
        "needs_approval": is_asked_about or bool(pause.get("needs_approval")),
    }


def new_evidence(guarding: Guarding) -> Json:
    """Return the attempts and checks that have not been reported yet, and mark them as reported."""
    reported, steps = set(guarding.reported), []
    for step_id, step in guarding.steps.items():
        new = {part: [e for e in step[part] if e["id"] not in reported] for part in ("attempts", "checks")}
        if entries := [*new["attempts"], *new["checks"]]:
            guarding.reported += [entry["id"] for entry in entries]
            # The server adds an undo step when it starts one, but a restore can lose it.
            is_unknown_undo = step.get("undoes") and f"step {step_id}" not in reported
            steps.append({**(step if is_unknown_undo else {"id": step_id}), **new})
    observed = [each for each in guarding.expectations.values() if each.get("observed") is not None]
    observations = [pick_fields(each, ("id", "observed", "observed_at")) for each in observed]
    return {"steps": steps, "expectations": observations}


def _paused(guarding: Guarding) -> list[str]:
    """Return the ids of the paused actions: the first untried pausable step, and untried steps after it."""
    failed, reason = guarding.handoff["failed_step"], guarding.handoff["reason"]
    if reason == "compensation_failed":
        return []
    order = list(guarding.steps)
    later = order[order.index(failed) :]
    waiting = [step_id for step_id in later if not guarding.steps[step_id]["attempts"]]
    first = next((index for index, step_id in enumerate(waiting) if step_id in guarding.pausable), None)
    return [] if first is None else waiting[first:]


def _kinds(guarding: Guarding) -> list[str]:
    undo = ["compensate"] if any(step.get("compensation") for step in guarding.steps.values()) else []
    if guarding.handoff["reason"] == "approval_required":
        return ["verify", "approve", "reject", *undo]
    if guarding.handoff["reason"] == "compensation_failed":
        return ["verify", "compensate", "abort"]
    return ["verify", "retry", "confirm", "skip", *undo, "abort"]


def pick_fields(fields: Json, names: tuple[str, ...]) -> Json:
    return {name: fields[name] for name in names if fields.get(name) is not None}
