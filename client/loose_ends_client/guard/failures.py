"""Classify a step's failure. Unless it is known to be harmless, the step may have written.

Libraries are recognised by their class names, so that none of them has to be installed.
"""

import json
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from ..clock import retry_after
from ..errors import NotCalled, NotSent, Rejected
from ..responses import attribute, header, method_of, status_of
from ..values import plain
from .envelopes import error_status, fields_of, is_error

# Not 409: providers also return it while an earlier request with the same key is still being applied.
_REFUSALS = frozenset({400, 401, 402, 403, 404, 405, 406, 410, 411, 412, 413, 414, 415, 422, 428, 431})
_TEMPORARY_REFUSALS = frozenset({423, 425, 429})
_NEVER_SENT = frozenset(
    {
        *("requests.ConnectTimeout", "requests.MissingSchema", "requests.InvalidSchema"),
        *("httpx.ConnectError", "httpx.ConnectTimeout", "httpx.PoolTimeout", "httpx.UnsupportedProtocol"),
    }
)
_TIMEOUTS = frozenset(
    {"builtins.TimeoutError", "requests.Timeout", "httpx.TimeoutException", "urllib3.ReadTimeoutError"}
)
_STATUS_ERRORS = frozenset(
    {"requests.HTTPError", "httpx.HTTPStatusError", "aiohttp.ClientResponseError", "urllib.HTTPError"}
)
_HARMLESS = ("rejected", "not_sent")


@dataclass(frozen=True)
class Failure:
    outcome: str
    error: str
    status_code: int | None = None
    response: Any = None
    retry_after: float | None = None
    # A retry would get the same refusal.
    is_final: bool = False
    # The request that failed was a read after the write, such as following a redirect.
    follows_write: bool = False
    # False if the step's function was never called, so that there is nothing to check.
    was_called: bool = True

    @property
    def seems_harmless(self) -> bool:
        return self.outcome in _HARMLESS

    @property
    def denies_write(self) -> bool:
        """Whether the failure implies no write, so that finding a record would not prove success."""
        return self.seems_harmless or (self.is_final and not self.follows_write)


def from_exception(error: Exception, now: datetime) -> Failure:
    names, text = _class_names(error), describe(error)
    if isinstance(error, Rejected):
        failure = Failure("rejected", text, retry_after=error.retry_after, is_final=error.retry_after is None)
        return replace(failure, was_called=not isinstance(error, NotCalled))
    if isinstance(error, NotSent):
        return Failure("not_sent", text)
    if "stripe.StripeError" in names:
        return _from_stripe(error, names, now)
    response = attribute(error, "response")
    if answered := _from_http(response if status_of(response) else error, now):
        # An unknown SDK may have retried internally, and there is no way to tell.
        return replace(answered if names & _STATUS_ERRORS else _in_doubt(answered), error=text)
    if _never_sent(error, names) and not _is_a_read(error):
        cause = error.args[0] if error.args and isinstance(error.args[0], Exception) else error
        tries = [each for frame in _locals_in(cause, "urllib3") for each in _tries(frame.get("retries"))]
        return _after(tries, Failure("not_sent", text))
    return Failure("timeout" if names & _TIMEOUTS else "unknown", text)


def from_response(response: Any, now: datetime) -> Failure | None:
    """Return the failure in a step's return value, if any: a status of 300 or more, or an error body."""
    if isinstance(response, Failure):
        return response
    if status_of(response):
        return _from_http(response, now)
    if response is False:
        return Failure("unknown", "The action returned False.")
    if isinstance(response, Exception):
        return _in_doubt(from_exception(response, now))
    if isinstance(response, list | tuple) and not hasattr(response, "_asdict"):
        # These are the responses to several requests, and the others may have written.
        answers = (each for each in response if not isinstance(each, list | tuple | bool))
        failure = next(filter(None, (from_response(each, now) for each in answers)), None)
        return failure and _in_doubt(failure)
    return from_body(response)


def from_body(body: Any) -> Failure | None:
    """Return a failure if the data reports an error, like an MCP `is_error`. The step may have written."""
    if isinstance(body, str | bytes):
        with suppress(ValueError, RecursionError):
            body = json.loads(body)
    fields = fields_of(body)
    if fields is None or not is_error(fields):
        return None
    status = error_status(fields)
    return Failure(
        "error", "An answer that reports an error", status, plain(body), is_final=status in _REFUSALS
    )


def hidden_by_success(response: Any) -> Failure | None:
    """Return a failure if the HTTP library retried internally and an earlier try may have written."""
    # HTTP defines these two methods as idempotent.
    tries = [each for each in _tries_before(response) if each.method not in ("PUT", "DELETE")]
    failure = _after(tries, Failure("not_sent", "The HTTP library sent this again by itself."))
    return None if failure.seems_harmless else failure


def describe(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(error)).strip()


def _from_http(response: Any, now: datetime) -> Failure | None:
    status = status_of(response)
    if status is None or status < 300:
        return None
    body = None if isinstance(response, Exception) and not hasattr(response, "read") else plain(response)
    failure = _from_status(status, f"HTTP {status}", body, attribute(response, "headers"), now)
    if _is_a_read(response):
        return replace(_in_doubt(failure), follows_write=True)
    if attribute(response, "history"):
        return _in_doubt(failure)
    return _after(_tries_before(response), failure)


def _from_status(status: int, text: str, body: Any, headers: Any, now: datetime) -> Failure:
    if status in _REFUSALS | _TEMPORARY_REFUSALS:
        outcome = "rejected"
    else:
        outcome = "timeout" if status in (408, 504) else "error"
    wait = retry_after(header(headers, "retry-after"), now)
    return Failure(outcome, text, status, body, wait, is_final=status in _REFUSALS)


def _tries(retries: Any) -> tuple[Any, ...]:
    """Return the earlier tries recorded in urllib3's `Retry`, which requests uses too."""
    history = attribute(retries, "history")
    return history if isinstance(history, tuple) else ()


def _tries_before(response: Any) -> list[Any]:
    """Return the library's earlier tries of a write, leaving out redirects and reads."""
    tries = _tries(attribute(response, "retries") or attribute(response, "raw.retries"))
    return [each for each in tries if not each.redirect_location and each.method not in ("GET", "HEAD")]


def _after(earlier_tries: Sequence[Any], failure: Failure) -> Failure:
    """Return the failure, put in doubt if one of urllib3's own earlier tries may have written."""
    if failure.seems_harmless and any((each.status or 0) >= 500 for each in earlier_tries):
        return replace(failure, outcome="error")
    is_harmless = all(
        each.status in _TEMPORARY_REFUSALS or "urllib3.ConnectTimeoutError" in _class_names(each.error)
        for each in earlier_tries
    )
    return failure if is_harmless else _in_doubt(failure)


def _from_stripe(error: Any, names: set[str], now: datetime) -> Failure:
    """Classify a Stripe error. The SDK raises only its last try's failure, which may hide a write.

    The retry count and the HTTP method are read from the SDK's stack frames. If a release renames the count,
    the outcome is unknown, which is safe. If it renames the method, the step's check still finds the write.
    """
    frames = list(_locals_in(error, "stripe"))
    if error.http_status is None:
        cause = error.__cause__
        failure = from_exception(cause, now) if isinstance(cause, Exception) else Failure("unknown", "")
        failure = replace(failure, error=describe(error))
        hides_earlier_try = not any(each.get("num_retries") == 0 for each in frames)
    else:
        failure = _from_status(error.http_status, describe(error), plain(error.json_body), error.headers, now)
        # The first try would have got any other refusal too. These two say nothing about the first try.
        hides_earlier_try = error.http_status == 429 or "stripe.IdempotencyError" in names
    if any(each.get("method") == "get" for each in frames):
        return replace(_in_doubt(failure), follows_write=True)
    return _in_doubt(failure) if hides_earlier_try else failure


def _locals_in(error: BaseException, package: str) -> Iterator[Mapping[str, Any]]:
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_globals.get("__name__", "").partition(".")[0] == package:
            yield frame.f_locals


def _in_doubt(failure: Failure) -> Failure:
    return replace(failure, outcome="unknown") if failure.seems_harmless else failure


def _never_sent(error: Exception, names: set[str]) -> bool:
    if "requests.ConnectionError" in names and error.args:
        # requests raises this class both when it cannot connect and when a connection breaks midway.
        return "urllib3.ConnectTimeoutError" in _class_names(getattr(error.args[0], "reason", None))
    return bool(names & _NEVER_SENT)


def _is_a_read(source: Any) -> bool:
    """Return whether the failed request was a read, which may have come after the step's write."""
    return method_of(source) in ("GET", "HEAD")


def _class_names(value: object) -> set[str]:
    """Return "package.Class" for each of the value's classes. httpx2 counts as httpx."""
    packages = ((kind.__module__.partition(".")[0], kind.__name__) for kind in type(value).__mro__)
    return {f"{'httpx' if package == 'httpx2' else package}.{name}" for package, name in packages}
