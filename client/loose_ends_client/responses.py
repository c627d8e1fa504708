"""Read HTTP responses of any library by duck typing, so that no library has to be installed."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from .calling import call

_BODY_TIMEOUT = 10


def status_of(value: Any) -> int | None:
    """Return an HTTP response's status, or None for anything else, such as a record with a `status`."""
    looks_like_one = attribute(value, "headers") is not None or "response" in type(value).__name__.lower()
    for name in ("status_code", "status", "code") if looks_like_one else ("status_code",):
        status = attribute(value, name)
        if isinstance(status, int) and 100 <= status <= 599:
            return int(status) if looks_like_one or attribute(value, "id") is None else None
    return None


def body_of(response: Any) -> Any:
    """Return a response's body as JSON, or else as text. Return None if it can no longer be read."""
    for name in ("json", "text", "data", "body", "content", "read"):
        with suppress(Exception):
            body = getattr(response, name)
            body = call(body, timeout=_BODY_TIMEOUT) if callable(body) else body
            if name != "json" and isinstance(body, str | bytes):
                with suppress(ValueError):
                    return json.loads(body)
            if body is not None:
                return body
    return None


def header(headers: Any, name: str) -> str | None:
    with suppress(Exception):
        return next(str(value) for key, value in headers.items() if key.lower() == name)
    return None


def method_of(source: Any) -> str | None:
    """Return the HTTP method of the request behind a response or an error, if the library keeps it."""
    # requests and httpx; aiohttp; http.client and urllib; urllib3.
    for path in ("request.method", "request_info.method", "_method", "_original_response._method"):
        if isinstance(method := attribute(source, path), str):
            return method.upper()
    return None


def attribute(value: Any, path: str) -> Any:
    """Return the attribute at a dotted path, or None. Keys exposed as attributes are ignored."""
    if isinstance(value, Mapping) and "response" not in type(value).__name__.lower():
        return None
    try:
        for name in path.split("."):
            value = getattr(value, name)
    except Exception:
        return None
    return value
