"""A handoff written again, from what the journal knows now."""

from contextlib import nullcontext

from .record import Backend, Guarding, Json, Record


def steps_of_calls(backend: Backend, record: Record, *, following: bool = False) -> list[Json]:
    """The steps of an adapter's escalation, which its calls' records hold.

    `following` first corrects their times by the server's clock. It raises Busy if a call is in use.
    """
    steps: list[Json] = []
    for handle in record.kept["calls"]:
        key = f"loose-ends/{record.adapter}/call/{handle}"
        with backend.locked(key, wait=0) if following else nullcontext(backend.read(key)) as call:
            guarding = Guarding(**call.kept["guarding"])
            if following:
                guarding.follow(backend.clock)
                call.kept["guarding"] = vars(guarding)
                backend.save(call)
        steps += guarding.steps.values()
    return steps


def with_steps(handoff: Json, steps: list[Json]) -> Json:
    """The handoff with these steps in place of its own, in its order, and any new ones after them."""
    merged = {step["id"]: step for step in [*handoff["transaction"]["steps"], *steps]}
    return {**handoff, "transaction": {**handoff["transaction"], "steps": list(merged.values())}}
