"""The `claims` setting, and requests about claims, which must not slow transactions down in an outage."""

import os
from typing import Any, Literal, get_args

from .clock import Clock
from .errors import Refused, Unreachable, UsageError
from .transport import Transport, fewer_tries

Claims = Literal["optional", "required", "off"]

# After a failed request, none is made for this many times as long as it took.
_PAUSE_FACTOR = 20
_LONGEST_PAUSE = 60


class Unsupported(Unreachable):
    """The server is of a version that has no claims on transactions."""


class ClaimRequests:
    def __init__(self, mode: str | None = None) -> None:
        self.given = None if mode is None else _valid(mode, "claims")
        self._paused_until: float | None = None

    @property
    def mode(self) -> str:
        from_environment = os.environ.get("LOOSE_ENDS_CLAIMS", "").strip() or "optional"
        return self.given or _valid(from_environment, "LOOSE_ENDS_CLAIMS")

    def post(self, transport: Transport, clock: Clock, path: str, body: Any, *, insist: bool = False) -> Any:
        """Post to a route under /transaction-claims. Soon after a failure, only `insist` makes a request."""
        began, is_down = clock.elapsed(), self._paused_until is not None
        if self._paused_until is not None and began < self._paused_until and not insist:
            raise Unreachable("Loose Ends was not answering a moment ago.")
        try:
            with fewer_tries(only_one=is_down and not insist):
                answer = transport.request("POST", f"/transaction-claims{path}", body)
        except Unreachable:
            took = clock.elapsed() - began
            # A refused connection costs little, so it causes no pause.
            pause = min(took * _PAUSE_FACTOR, _LONGEST_PAUSE) if is_down or took > 1 else 0
            self._paused_until = clock.elapsed() + pause
            raise
        except Refused as error:
            self._paused_until = None
            if error.status in (404, 405):
                raise Unsupported("This Loose Ends is too old to take claims. Upgrade it.") from None
            raise
        self._paused_until = None
        return answer


def _valid(mode: object, name: str) -> str:
    if (word := str(mode).lower()) not in get_args(Claims):
        raise UsageError(f"{name} is one of {', '.join(get_args(Claims))}; not {mode!r}.")
    return word
