"""Evidence as it leaves the agent: plain JSON, without secrets, and small enough to be accepted."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from . import exact_json
from .clock_correction import objects, transaction_in
from .errors import UsageError
from .redaction import redact
from .shortened import is_whole, shorten, size_of
from .size_limit import LARGEST_BODY, LARGEST_WHOLE, fitted
from .values import DEEPEST, plain

# All else is structure: ids, keys, references and `resume` must arrive as they are.
_FREE_FORM = frozenset(
    {
        *("title", "summary", "intent", "description", "name", "destination", "consequence", "scope"),
        *("input", "error", "response", "detail", "expected", "observed", "state_snapshot"),
    }
)
# From a handoff down to the fields of an attempt.
_LEVELS_OF_STRUCTURE = 6
_LONGEST_REFERENCE = 2000
_RESUME_ADVICE = "It comes back to the agent, so it is never shortened. Store it yourself, and give its id."


def outgoing(body: Mapping[str, Any], secret_fields: tuple[str, ...]) -> dict[str, Any]:
    """Raises UsageError for a `resume` that cannot be sent whole."""
    cleaned: dict[str, Any] = _redacted(_json(_plain_fields(body, _LEVELS_OF_STRUCTURE)), secret_fields)
    _require_whole(cleaned.get("resume"))
    for step in objects(transaction_in(cleaned), "steps"):
        for check in objects(step, "checks"):
            # The rules compare references as text, so one is shortened alike in every message or in none.
            if len(str(check.get("reference"))) > _LONGEST_REFERENCE:
                check["reference"] = shorten(str(check["reference"]), 100)
    message = fitted(cleaned)
    if "resume" in message and size_of(message) > LARGEST_BODY:
        raise UsageError(f"resume leaves no room for the rest of this handoff. {_RESUME_ADVICE}")
    return message


def _require_whole(resume: Any) -> None:
    if (size := size_of(resume)) > LARGEST_WHOLE:
        raise UsageError(f"resume takes {size:,} bytes, and the limit is {LARGEST_WHOLE:,}. {_RESUME_ADVICE}")
    if not is_whole(resume):
        raise UsageError(f"resume holds itself, or is nested more than {DEEPEST} levels. {_RESUME_ADVICE}")


def _plain_fields(value: Any, levels: int) -> Any:
    """Depth is counted from each value, so that it reads the same wherever in a message it stands."""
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
