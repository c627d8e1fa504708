"""Evidence as it leaves the agent: plain JSON, without secrets, and small enough to be accepted."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from . import exact_json
from .redaction import redact
from .values import plain

# All else is structure: ids, keys, references and `resume` must arrive as they are.
_FREE_FORM = frozenset(
    {
        *("title", "summary", "intent", "description", "name", "destination", "consequence", "scope"),
        *("input", "error", "response", "detail", "expected", "observed", "state_snapshot"),
    }
)
# What may be cut to get under the server's 2 MiB. A person approves inputs, so those never are.
_BULKY = ("response", "state_snapshot", "error", "detail")
_LARGEST_BODY = 2_000_000


def outgoing(body: Mapping[str, Any], secret_fields: tuple[str, ...]) -> dict[str, Any]:
    cleaned: dict[str, Any] = _redacted(_json(plain(body)), secret_fields)
    for longest in (200_000, 20_000, 2_000, 200):
        if len(exact_json.dumps(cleaned)) <= _LARGEST_BODY:
            break
        cleaned = _cut(cleaned, longest)
    return cleaned


def _json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_json(item) for item in value]
    return str(value) if isinstance(value, UUID) else value


def comparable(value: Any) -> Any:
    """A Python value as the server will read it."""
    return exact_json.loads(exact_json.dumps(_json(plain(value))))


def _redacted(value: Any, secret_fields: tuple[str, ...]) -> Any:
    if isinstance(value, list):
        return [_redacted(item, secret_fields) for item in value]
    if not isinstance(value, dict):
        return value
    cleaned = dict(value)
    for key, item in value.items():
        if key in _FREE_FORM:
            cleaned[key] = redact(item, extra_fields=secret_fields)
        elif key not in ("resume", "references"):
            cleaned[key] = _redacted(item, secret_fields)
    return cleaned


def _cut(value: Any, longest: int) -> Any:
    if isinstance(value, list):
        return [_cut(item, longest) for item in value]
    if not isinstance(value, dict):
        return value
    shorter = dict(value)
    for key, item in value.items():
        if key in _BULKY:
            text = item if isinstance(item, str) else exact_json.dumps(item)
            if len(text) > longest:
                shorter[key] = f"{text[:longest]} [cut short]"
        elif key not in _FREE_FORM and key != "resume":
            shorter[key] = _cut(item, longest)
    return shorter
