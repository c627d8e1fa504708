"""The part of the Temporal adapter that runs inside a workflow. It is deterministic and does no I/O."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from temporalio import exceptions, workflow

ACTIVITY_PREFIX = "loose-ends/"
HAND_OVER = "loose_ends_hand_over"
RESUME = "loose_ends_resume"

# The ApplicationError types that the gate raises instead of returning the activity's result.
PAUSED = "LooseEndsPaused"
NO_RECORD = "LooseEndsNoRecord"
REFUSED = "LooseEndsRefused"
STOPPED = "LooseEndsStopped"
MOVED_ON = "LooseEndsMovedOn"
UNGUARDED = "LooseEndsUnguarded"


class Declined(exceptions.ApplicationError):
    """The activity did not take effect, or a reviewer set it aside. Uncaught, it fails the workflow."""

    def __init__(self, message: str) -> None:
        super().__init__(message, type=REFUSED, non_retryable=True)


@dataclass
class _Calls:
    """One workflow's guarded calls: how many are under way, and the handles of those that wait."""

    under_way: int = 0
    waiting: set[str] = field(default_factory=set)
    released: set[str] = field(default_factory=set)

    async def resume(self, handles: list[str]) -> None:
        """Release these waiting calls, and return once each has been through the gate again."""
        mine = self.waiting.intersection(handles)
        self.waiting -= mine
        self.released |= mine
        await workflow.wait_condition(lambda: self.released.isdisjoint(mine))

    def validate(self, handles: list[str]) -> None:
        if self.waiting.isdisjoint(handles):
            raise exceptions.ApplicationError("None of these calls is waiting.", type=MOVED_ON)


async def execute_activity(
    activity: str | Callable[..., Any], *arguments: Any, args: Sequence[Any] = (), **options: Any
) -> Any:
    """Run an activity like `workflow.execute_activity`, but wait for a person if its outcome is in doubt.

    Returns None if the activity is known to have happened but its result is not known. Raises Declined.
    """
    calls, call_id, handle, number = _calls(), workflow.uuid4().hex, "", 0
    try:
        while True:
            number += 1
            calls.under_way += 1
            try:
                activity_id = f"{ACTIVITY_PREFIX}{call_id}/{number}"
                return await workflow.execute_activity(
                    activity, args=[*arguments, *args], activity_id=activity_id, **options
                )
            except exceptions.ActivityError as error:
                match error.cause:
                    case exceptions.TimeoutError():
                        # A timeout says nothing about the write, so ask the gate again. The hand-over
                        # activity runs only on a worker that has the gate.
                        await _hand_over(options, is_waiting=False)
                        continue
                    case exceptions.ApplicationError(type=kind) if kind == NO_RECORD:
                        return None
                    case exceptions.ApplicationError(type=kind, message=message) if kind == REFUSED:
                        raise Declined(message) from None
                    case exceptions.ApplicationError(type=kind, details=details) if kind == PAUSED:
                        handle = details[0]
                    case _:
                        raise
            finally:
                calls.under_way -= 1
            await _wait_for_decision(calls, handle, options)
    finally:
        calls.waiting.discard(handle)
        calls.released.discard(handle)


async def _wait_for_decision(calls: _Calls, handle: str, options: dict[str, Any]) -> None:
    calls.released.discard(handle)
    calls.waiting.add(handle)
    # Parallel calls are handed over together, as one escalation.
    await workflow.wait_condition(lambda: not calls.under_way or handle in calls.released)
    await _hand_over(options, is_waiting=True)
    await workflow.wait_condition(lambda: handle in calls.released)


async def _hand_over(options: dict[str, Any], *, is_waiting: bool) -> None:
    await workflow.execute_activity(
        HAND_OVER,
        is_waiting,
        task_queue=options.get("task_queue"),
        start_to_close_timeout=timedelta(minutes=2),
    )


def _calls() -> _Calls:
    """Return this workflow's calls. They live on its update handler, since workflows share this module."""
    if handler := workflow.get_update_handler(RESUME):
        known: _Calls = handler.__self__  # type: ignore[attr-defined]
        return known
    calls = _Calls()
    workflow.set_update_handler(RESUME, calls.resume, validator=calls.validate)
    return calls
