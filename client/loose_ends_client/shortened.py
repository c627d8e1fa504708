"""Replace a value that is too large to send with an excerpt and a marker.

The marker holds the digest of the whole value, so the excerpt still compares equal to that value only.
"""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from . import exact_json

CYCLE = "[nested too deeply]"

_KEY = "[shortened]"
_FACTS = r"([\d,]{1,20} bytes|nested too deeply), digest ([0-9a-f]{32})"
_MARKED_TEXT = re.compile(rf"\[shortened: {_FACTS}\]")
_MARKED_OBJECT = re.compile(_FACTS)
_ANY_MARK = re.compile(rf'\[shortened(?:: |\]": ?"){_FACTS}|"{re.escape(CYCLE)}"')
_SMALLEST_SHARE = 40


def digest(value: Any) -> str:
    """Return a digest that matches for values equal as JSON, even if one of them has been shortened."""
    if mark := _mark(value):
        return mark[2]
    return hashlib.blake2b(exact_json.canonical(value).encode(), digest_size=16).hexdigest()


def is_shortened(value: Any) -> bool:
    return _mark(value) is not None


def is_whole(value: Any) -> bool:
    """Return whether no part of the value, at any depth, has been shortened."""
    return not _ANY_MARK.search(exact_json.dumps(value))


def shorten(value: Any, size: int) -> Any:
    """Shorten a value to about `size` bytes. An object stays an object, and anything else becomes text."""
    mark = _mark(value)
    facts = f"{mark[1] if mark else f'{size_of(value):,} bytes'}, digest {digest(exact_json.storable(value))}"
    if isinstance(value, Mapping):
        return {_KEY: facts, **_outline({name: item for name, item in value.items() if name != _KEY}, size)}
    text = value if isinstance(value, str) else exact_json.dumps(_outline(value, size), ensure_ascii=False)
    # The marker goes first, because redacting a truncated secret removes everything after it.
    return f"[shortened: {facts}] {beginning(text[mark.end() :].lstrip() if mark else text, size)}"


def cannot_be_shown(names: str) -> str:
    """Return the message that refuses a plan because these paused actions were shortened."""
    return (
        f"What {names} would do was too large to send whole, so nobody can see it or approve it. "
        "Leave it out or reject it, and have the agent ask again in smaller parts."
    )


def too_deep(digest: str) -> str:
    return f"[shortened: nested too deeply, digest {digest}]"


def size_of(value: Any) -> int:
    """Return the value's size in bytes as sent. A character outside ASCII takes 6 or 12."""
    return len(exact_json.dumps(value))


def beginning(text: str, size: int) -> str:
    kept = text[:size]
    while kept and (taken := size_of(kept) - 2) > size:
        kept = kept[: len(kept) * size // taken]
    return text if kept == text else f"{kept}…"


def _mark(value: Any) -> re.Match[str] | None:
    if isinstance(value, str):
        return _MARKED_TEXT.match(value)
    facts = value.get(_KEY) if isinstance(value, dict) else None
    return _MARKED_OBJECT.fullmatch(facts) if isinstance(facts, str) else None


def _outline(value: Any, size: int) -> Any:
    """Truncate a value, sharing `size` among its items. An object's smallest fields are kept first."""
    if isinstance(value, str):
        return beginning(value, size)
    if size_of(value) <= size:
        return value
    if not isinstance(value, Mapping | list) or size < _SMALLEST_SHARE:
        return "…"
    items = list(value.items() if isinstance(value, Mapping) else enumerate(value))
    smallest_first = sorted(items, key=size_of) if isinstance(value, Mapping) else items
    chosen, kept = smallest_first[: size // _SMALLEST_SHARE], {}
    for index, (name, item) in enumerate(chosen):
        kept[name] = _outline(item, max(0, size) // (len(chosen) - index))
        size -= size_of([name, kept[name]])
    rest = f"and {len(items) - len(kept):,} more"
    if isinstance(value, list):
        return [*kept.values(), *([rest] if len(kept) < len(items) else [])]
    fields = {beginning(str(name), 100): item for name, item in kept.items()}
    return fields | ({"…": rest} if len(kept) < len(items) else {})
