"""Recognise a new tool call that repeats an earlier write or a rejected call."""

from collections.abc import Collection

from ..errors import RunStopped
from ..record import Json
from .calls import ToolCall
from .delegation import OuterCall
from .store import Store, StoredCall

# The second time, the reviewer is shown the first rejection. After that, the call is refused automatically.
_MOST_ESCALATIONS = 2
_MOST_REQUESTS = 6
_MOST_REJECTIONS_SHOWN = 3


def same_write(store: Store, run_id: str, call: ToolCall, *, is_for_approval: bool) -> str | None:
    """Return the handle of an earlier turn's identical call that may have written, if there is one."""
    for earlier in store.read_run(run_id).unsettled:
        stored = store.find_call(earlier)
        if stored is None or not (stored.may_have_written and stored.is_for(call)):
            continue
        # An inner agent takes all its turns at the position of the outer call.
        is_over = stored.guarding.status in ("stopped", "escalated")
        if stored.position == call.pauses_at and not (call.outer and is_over):
            continue
        # A call that needs approval goes to a person anyway, unless the earlier one still awaits a decision.
        if not is_for_approval or (stored.guarding.status == "escalated" and not stored.standing):
            return earlier
    return None


def match_inner_call(
    store: Store, outer: OuterCall, handle: str, call: ToolCall, earlier_turns: Collection[str]
) -> str:
    """Link an inner call to the identical call from an earlier execution of the outer tool, if any.

    Return a warning if the call is new but an earlier execution used the same tool for another write. It may
    be that write with different arguments, so a person decides.
    """
    with outer.changed:
        turns = store.inner_calls(outer.key)
        calls = {each: stored for each in turns if (stored := store.find_call(each))}
        known = store.same_as(handle)
        if not store.find_call(known):
            # An inner agent that kept its messages continues from them, and repeats none of their calls.
            outer.reached |= {each for each, turn in turns.items() if turn in earlier_turns}
            # An outer tool that catches a pause and tries again is asking for the paused call.
            again = {each for each in outer.paused if turns.get(each) != call.position}
            left = {each: calls[each] for each in calls if each not in outer.reached - again}
            like = [each for each, stored in left.items() if stored.is_for(call)]
            approved = approved_in_runtime(store, outer.run_id)
            approved = {each: approved[each] for each in approved if each not in outer.reached}
            like = [each for each, stored in approved.items() if stored.is_for(call)] or like
            if not like:
                store.save_inner_calls(outer.key, {**turns, handle: call.position})
                outer.reached.add(handle)
                repeats = repeats_inner_write(store, outer.run_id, call, earlier_turns)
                with store.changing_run(outer.run_id) as run:
                    run.inner_calls[handle] = call.position
                if any(each.tool == call.tool and each.guarding.edited for each in approved.values()):
                    return f"This may be an edited call of “{call.tool}” that its validation has changed."
                earlier = [left[each] for each in left.keys() - outer.paused]
                return repeats or _written_before(outer, call, earlier)
            store.note_same(handle, known := like[0])
            if known in turns:
                outer.reached.add(known)
                return ""
        if known not in outer.reached:
            # The runtime has resumed its paused call, so the inner agent has not restarted.
            outer.reached |= {known, *turns}
        return ""


def repeats_inner_write(
    store: Store, run_id: str, call: ToolCall, earlier_turns: Collection[str] = ()
) -> str:
    """Return a warning if this same write was already made inside a tool, perhaps unseen by the caller.

    That tool can fail after the write, and then be retried by a model, a retry policy or its own code.
    """
    for handle, turn in store.read_run(run_id).inner_calls.items():
        stored = None if turn == call.position or turn in earlier_turns else store.find_call(handle)
        if stored and stored.is_for(call) and stored.may_have_written:
            return (
                f"Earlier in this run, “{call.tool}” was called with these same arguments inside another "
                "tool. This call may be the same write."
            )
    return ""


def approved_in_runtime(store: Store, run_id: str) -> dict[str, StoredCall]:
    """Return the approved calls that the runtime paused itself, and that have not yet reached the gate.

    An inner agent's pause is seen from outside that agent, where the call's id is not known.
    """
    run = store.read_run(run_id)
    calls = {each: store.read_call(each) for key in run.waiting for each in run.escalations[key]}
    return {each: it for each, it in calls.items() if it.unseen == "unknown" and it.act_before}


def _written_before(outer: OuterCall, call: ToolCall, earlier: list[StoredCall]) -> str:
    if not any(each.tool == call.tool and each.may_have_written for each in earlier):
        return ""
    return (
        f"“{outer.tool}” was started again after a pause or an error. Before that, it had called "
        f"“{call.tool}” with other arguments. This call may be the same write."
    )


def note_rejection(store: Store, handle: str, stored: StoredCall, *, by: str | None, reason: str) -> None:
    rejection = {"tool": stored.tool, "inputs": stored.inputs, "by": by, "reason": reason}
    with store.changing_run(stored.run) as run:
        run.rejections[handle] = {**rejection, "request": run.requests_taken}


def forget_rejections(store: Store, stored: StoredCall) -> None:
    """Remove earlier rejections of a call that has now been approved."""
    if store.read_run(stored.run).rejections:
        with store.changing_run(stored.run) as run:
            run.rejections = {
                handle: each
                for handle, each in run.rejections.items()
                if each["tool"] != stored.tool or set(each["inputs"]).isdisjoint(stored.inputs)
            }


class Rejections:
    """The calls of one tool that reviewers have rejected in this run."""

    def __init__(self, store: Store, run_id: str, call: ToolCall) -> None:
        self._store, self._run_id, self._tool = store, run_id, call.tool
        run = store.read_run(run_id)
        self._all = [each for each in run.rejections.values() if each["tool"] == call.tool]
        self.of_this_call = [each for each in self._all if not call.digests.isdisjoint(each["inputs"])]
        # Count only since the latest input, in which the user may have fixed what the reviewer objected to.
        self._count = sum(each["request"] == run.requests_taken for each in self.of_this_call)

    def for_the_reviewer(self) -> list[str]:
        decided = [each for each in self.of_this_call or self._all if each["by"]]
        what = "this same call" if self.of_this_call else f"a call of “{self._tool}” with other arguments"
        return [
            f"Earlier in this run, {each['by']} decided against {what}.{_reason(each)}"
            for each in decided[-_MOST_REJECTIONS_SHOWN:]
        ]

    def for_the_model(self) -> str:
        """Return the refusal for a call rejected too often, or "". Stop the run if the model persists."""
        if self._count >= _MOST_REQUESTS:
            with self._store.changing_run(self._run_id) as run:
                run.is_stopped, run.state = True, None
            raise RunStopped(f"The run {self._run_id} kept repeating a rejected call of {self._tool}.")
        if self._count < _MOST_ESCALATIONS:
            return ""
        latest = [each for each in self.of_this_call if each["by"]][-1]
        return (
            "A reviewer has decided against this call twice, and it was not run. "
            f"Do not ask for it again, or the run will be stopped.{_reason(latest)}"
        )


def _reason(rejection: Json) -> str:
    reason = rejection["reason"].strip()
    ending = "" if reason.endswith((".", "!", "?")) else "."
    return f" Their reason: {reason}{ending}" if reason else ""
