"""Apply Temporal's cancellation, timeouts and retry policy to the guard's own tries of an activity."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Literal, TypeVar

from temporalio import activity
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.client import WorkflowExecutionStatus, WorkflowHandle
from temporalio.exceptions import ApplicationError
from temporalio.worker import ActivityOutboundInterceptor

from ..calling import call as awaited
from ..errors import NotCalled, NotSent
from .calls import Limits, Postponed

logger = logging.getLogger("loose_ends_client")

T = TypeVar("T")

_HEARTBEATS_IN_A_TIMEOUT = 3


class CutOff(Exception):
    """Temporal cancelled the activity during this try, which may have written."""


class Heartbeats(ActivityOutboundInterceptor):
    """Keeps the activity's latest details, so that the guard's heartbeats do not erase them."""

    details: tuple[Any, ...] | None = None

    def heartbeat(self, *details: Any) -> None:
        self.details = details
        super().heartbeat(*details)

    def repeat(self) -> None:
        self.heartbeat(*(self.info().heartbeat_details if self.details is None else self.details))


class Execution:
    """One Temporal attempt of an activity.

    `is_first` is False if the workflow scheduled it again, after a timeout or a decision. It gets one try.
    """

    def __init__(
        self,
        info: activity.Info,
        workflow: Callable[[], WorkflowHandle[Any, Any]],
        heartbeats: Heartbeats,
        *,
        is_first: bool,
    ) -> None:
        self._info, self._workflow, self._heartbeats = info, workflow, heartbeats
        self._try: asyncio.Future[Any] | None = None
        self._is_cancelled = self._is_non_retryable = False
        timeouts = [each for each in (info.start_to_close_timeout, info.schedule_to_close_timeout) if each]
        most_tries = info.retry_policy.maximum_attempts if info.retry_policy else 0
        self.limits = Limits(
            timeout=min(timeouts).total_seconds() if timeouts else None,
            tries=(most_tries or None) if is_first else 1,
            before_try=self._before_try,
        )

    async def wait_for(self, gate: Awaitable[T]) -> T:
        """Await the gate while sending heartbeats, and forward any cancellation to the gate's thread."""
        ruling, timeout = asyncio.ensure_future(gate), self._info.heartbeat_timeout
        every = timeout.total_seconds() / _HEARTBEATS_IN_A_TIMEOUT if timeout else None
        try:
            while not (await asyncio.wait([ruling], timeout=every))[0]:
                # During a try, leave heartbeats to the activity, so that Temporal still notices a hang.
                if self._try is None or self._try.done():
                    self._heartbeats.repeat()
        except asyncio.CancelledError:
            self._is_cancelled = True
            if not await self._survives_cancellation():
                # The gate goes on to check the call, and escalates it if the check settles nothing.
                ruling.add_done_callback(_log_failure)
                raise
        return await ruling

    async def run_try(self, begin: Callable[[], Awaitable[Any]]) -> Any:
        if self._is_cancelled:
            raise NotSent("Temporal cancelled the activity before this try.")
        self._try = asyncio.ensure_future(begin())
        try:
            return await self._try
        except asyncio.CancelledError:
            if not self._is_cancelled:
                raise
            details = activity.cancellation_details()
            kind = TimeoutError if details and details.timed_out else CutOff
            raise kind("Temporal cancelled the activity while it was running.") from None
        except Exception as error:
            policy, is_typed = self._info.retry_policy, isinstance(error, ApplicationError)
            name = getattr(error, "type", None) if is_typed else type(error).__name__
            is_listed = bool(policy and name in (policy.non_retryable_error_types or ()))
            self._is_non_retryable = is_listed or (is_typed and getattr(error, "non_retryable", False))
            raise

    def is_abandoned(self) -> bool:
        """Return whether the workflow no longer wants this call, and so will not escalate it."""
        with suppress(NotSent):
            return self._status() == "abandoned"
        return False

    async def _survives_cancellation(self) -> bool:
        """Cancel the try in progress, and return whether the activity caught that and finished."""
        if self._try is None or not self._try.cancel():
            return False
        await asyncio.wait([self._try])
        return not self._try.cancelled() and self._try.exception() is None

    def _before_try(self) -> None:
        if self._is_non_retryable:
            raise NotCalled("Temporal's retry policy allows no other try after that error.")
        if (
            self._try is None
            and self._info.attempt == 1
            and not (self._is_cancelled or activity.is_cancelled())
        ):
            return
        status = self._status()
        if status == "abandoned":
            raise NotCalled("Temporal cancelled the activity before this try.")
        if status == "superseded" or self._is_cancelled or activity.is_cancelled():
            raise Postponed

    def _status(self) -> Literal["current", "superseded", "abandoned"]:
        """Ask Temporal for the attempt's status. Cancellations otherwise arrive only with heartbeats."""
        try:
            workflow = self._workflow()
            found = awaited(workflow.describe, timeout=30)
        except Exception as error:
            raise NotSent(f"Temporal could not say whether the activity is still wanted: {error}") from None
        pending = {each.activity_id: each for each in found.raw_description.pending_activities}
        ours = pending.get(self._info.activity_id)
        if found.status != WorkflowExecutionStatus.RUNNING:
            return "abandoned"
        if ours and ours.state == PendingActivityState.PENDING_ACTIVITY_STATE_CANCEL_REQUESTED:
            return "abandoned"
        if ours is None:
            details = activity.cancellation_details()
            return "abandoned" if details and details.cancel_requested else "superseded"
        return "current" if ours.attempt == self._info.attempt else "superseded"


def _log_failure(ruling: asyncio.Future[Any]) -> None:
    error = None if ruling.cancelled() else ruling.exception()
    if error and not isinstance(error, ApplicationError):
        logger.error("The guard failed on a cancelled activity", exc_info=error)
