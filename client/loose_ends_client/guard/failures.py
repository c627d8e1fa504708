"""What a failure says about the write. Whatever is not known to be harmless may have written.

Libraries are recognised by their classes' names, so that none of them has to be installed.
"""

import traceback
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from ..clock import retry_after
from ..errors import NotSent, Rejected
from ..values import is_response, plain

# Not 409: providers also answer so while an earlier request with the same key is still being applied.
_REFUSALS = frozenset({400, 401, 402, 403, 404, 405, 406, 410, 411, 412, 413, 414, 415, 422, 428, 431})
_REFUSALS_FOR_NOW = frozenset({423, 425, 429})
_NEVER_LEFT = frozenset(
    {
        *("requests.ConnectTimeout", "requests.MissingSchema", "requests.InvalidSchema"),
        *("httpx.ConnectError", "httpx.ConnectTimeout", "httpx.PoolTimeout", "httpx.UnsupportedProtocol"),
    }
)
_TIMEOUTS = frozenset({"builtins.TimeoutError", "requests.Timeout", "httpx.TimeoutException"})


@dataclass(frozen=True)
class Failure:
    outcome: str
    error: str
    status_code: int | None = None
    response: Any = None
    retry_after: float | None = None
    # Sending the same again would get the same refusal.
    is_final: bool = False


def from_exception(error: Exception, now: datetime) -> Failure:
    names, text = _class_names(error), describe(error)
    if isinstance(error, Rejected):
        return Failure("rejected", text, retry_after=error.retry_after, is_final=error.retry_after is None)
    if isinstance(error, NotSent):
        return Failure("not_sent", text)
    if "stripe.StripeError" in names:
        return _from_stripe(error, names, now)
    response = getattr(error, "response", None)
    if names & {"requests.HTTPError", "httpx.HTTPStatusError"} and (failure := from_response(response, now)):
        return replace(failure, error=text)
    if _never_left(error, names) and not _is_a_read(error):
        return Failure("not_sent", text)
    return Failure("timeout" if names & _TIMEOUTS else "unknown", text)


def from_response(response: Any, now: datetime) -> Failure | None:
    """The failure in an HTTP response that a step returned or raised, if there is one."""
    if not is_response(response) or response.status_code < 300:
        return None
    status = response.status_code
    failure = _from_status(status, f"HTTP {status}", plain(response), response.headers, now)
    return _in_doubt(failure) if response.history or _is_a_read(response) else failure


def describe(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(error)).strip()


def _from_status(status: int, text: str, body: Any, headers: Any, now: datetime) -> Failure:
    if status in _REFUSALS | _REFUSALS_FOR_NOW:
        outcome = "rejected"
    else:
        outcome = "timeout" if status in (408, 504) else "error"
    header = next((value for name, value in headers.items() if name.lower() == "retry-after"), None)
    return Failure(outcome, text, status, body, retry_after(header, now), is_final=status in _REFUSALS)


def _from_stripe(error: Any, names: set[str], now: datetime) -> Failure:
    """The SDK retries by itself and raises only its last failure, which may hide a try that wrote."""
    if error.http_status is None:
        cause = error.__cause__
        failure = from_exception(cause, now) if isinstance(cause, Exception) else Failure("unknown", "")
        failure = replace(failure, error=describe(error))
        return failure if _was_stripes_only_try(error) else _in_doubt(failure)
    failure = _from_status(error.http_status, describe(error), plain(error.json_body), error.headers, now)
    # Other refusals are what the first try got too. These two say nothing of it.
    hides_earlier_try = error.http_status == 429 or "stripe.IdempotencyError" in names
    return _in_doubt(failure) if hides_earlier_try else failure


def _was_stripes_only_try(error: Exception) -> bool:
    """The count is only in the SDK's own frame. If a release moves it, the answer is the safe one."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    return any(
        frame.f_globals.get("__name__") == "stripe._http_client" and frame.f_locals.get("num_retries") == 0
        for frame in frames
    )


def _in_doubt(failure: Failure) -> Failure:
    return replace(failure, outcome="unknown") if failure.outcome in ("rejected", "not_sent") else failure


def _never_left(error: Exception, names: set[str]) -> bool:
    if "requests.ConnectionError" in names and error.args:
        # requests raises this one class both for no connection and for one that broke midway.
        return "urllib3.ConnectTimeoutError" in _class_names(getattr(error.args[0], "reason", None))
    return bool(names & _NEVER_LEFT)


def _is_a_read(source: Any) -> bool:
    """A GET that fails inside a step may have followed its write, by a redirect or to fetch the result."""
    try:
        return source.request.method in ("GET", "HEAD")
    except (AttributeError, RuntimeError):
        return False


def _class_names(value: object) -> set[str]:
    return {f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(value).__mro__}
