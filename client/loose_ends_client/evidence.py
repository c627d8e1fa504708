"""Prepare evidence for sending: convert it to JSON, redact secrets, and fit the server's limits."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from . import exact_json
from .clock_correction import objects, transaction_in
from .errors import UsageError
from .redaction import redact
from .shortened import is_whole, shorten, size_of
from .size_limit import LARGEST_BODY, LARGEST_WHOLE, fit_to_limits
from .values import DEEPEST, plain

# Only these fields are redacted. Ids, keys, references and `resume` must arrive unchanged.
_FREE_FORM = frozenset(
    {
        *("title", "summary", "intent", "description", "name", "destination", "consequence", "scope"),
        *("input", "error", "response", "detail", "expected", "observed", "state_snapshot"),
    }
)
# The nesting levels from a handoff down to the fields of an attempt.
_LEVELS_OF_STRUCTURE = 6
_LONGEST_REFERENCE = 2000
_RESUME_ADVICE = "It comes back to the agent, so it is never shortened. Store it yourself, and give its id."


def outgoing(body: Mapping[str, Any], secret_fields: tuple[str, ...]) -> dict[str, Any]:
    """Return the message ready to send. Raises UsageError if its `resume` cannot be sent whole."""
    cleaned: dict[str, Any] = _redacted(_json(_plain_fields(body, _LEVELS_OF_STRUCTURE)), secret_fields)
    _require_whole(cleaned.get("resume"))
    for step in objects(transaction_in(cleaned), "steps"):
        for check in objects(step, "checks"):
            # The rules compare references as text, so shorten a long one the same way in every message.
            if len(str(check.get("reference"))) > _LONGEST_REFERENCE:
                check["reference"] = shorten(str(check["reference"]), 100)
    message = fit_to_limits(cleaned)
    if "resume" in message and size_of(message) > LARGEST_BODY:
        raise UsageError(f"resume leaves no room for the rest of this handoff. {_RESUME_ADVICE}")
    return message


def _require_whole(resume: Any) -> None:
    if (size := size_of(resume)) > LARGEST_WHOLE:
        raise UsageError(f"resume takes {size:,} bytes, and the limit is {LARGEST_WHOLE:,}. {_RESUME_ADVICE}")
    if not is_whole(resume):
        raise UsageError(f"resume holds itself, or is nested more than {DEEPEST} levels. {_RESUME_ADVICE}")


def _plain_fields(value: Any, levels: int) -> Any:
    """Apply `plain` to each field separately, so a value's depth limit is the same in every message."""
    if levels and isinstance(value, Mapping):
        return {
            str(key): plain(item) if key in _FREE_FORM or key == "resume" else _plain_fields(item, levels - 1)
            for key, item in value.items()
        }
    if levels and isinstance(value, list | tuple):
        return [_plain_fields(item, levels - 1) for item in value]
    return plain(value)


def _json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_json(item) for item in value]
    return str(value) if isinstance(value, UUID) else value


def comparable(value: Any) -> Any:
    """Return a Python value as the server will parse it."""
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
