"""Shrink a message to the server's size limit, so that a large handoff still reaches a person."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from . import exact_json
from .clock_correction import Json, objects
from .item_limits import is_within_limits, with_fewer_items
from .shortened import beginning, digest, shorten, size_of

# The server accepts 2 MiB.
LARGEST_BODY = 2_000_000
# The limit for `resume` and the paused actions, which are useless unless they are complete.
LARGEST_WHOLE = 1_900_000

_LONGEST_EXCERPT = 20_000
# The rules or the agent act on these fields, so they are sent unchanged.
_NEVER_SHORTENED = frozenset(
    {
        *("id", "key", "idempotency", "idempotency_key", "failed_step", "undoes", "step", "reference"),
        *("resume", "callback_url", "remediations", "amount"),
    }
)
_PARTS = frozenset({"steps", "attempts", "checks", "expectations", "preconditions", "paused_actions"})
_COMPARED = frozenset({"input", "expected", "observed"})
_SHOWN_FOR_APPROVAL = frozenset({"name", "input", "destination", "consequence"})
# The server stores these as text, whatever it is given.
_TEXTS = frozenset({"summary", "error", "detail", "destination"})


@dataclass
class _Field:
    holder: Json
    name: str
    whole: Any = field(init=False)
    size: int = field(init=False)

    def __post_init__(self) -> None:
        self.whole = self.holder[self.name]
        self.size = size_of(self.whole)

    def shorten(self, size: int) -> int:
        """Shorten the field in place to about `size` bytes, and return the bytes saved."""
        value = self.whole
        if self.name == "editable":
            shorter: Any = []
        elif self.name == "title":
            shorter = f"{beginning(str(value), min(size, 300))} [shortened]"
        else:
            is_text = self.name in _TEXTS and not isinstance(value, str)
            shorter = shorten(exact_json.dumps(value, ensure_ascii=False) if is_text else value, size)
        saved = max(0, self.size - size_of(shorter))
        if saved:
            self.holder[self.name], self.size = shorter, self.size - saved
        return saved


def fit_to_limits(body: Json) -> Json:
    """Return the message if it fits the limits, or else a copy with as little removed as possible."""
    if is_within_limits(body) and size_of(body) <= LARGEST_BODY:
        return body
    for most in (None, 4000, 1000, 100, 0):
        smaller = with_fewer_items(body, most)
        if is_within_limits(smaller) and _shorten_values(
            smaller, for_approval=0 if most == 0 else LARGEST_WHOLE
        ):
            break
    return smaller


def _shorten_values(body: Json, *, for_approval: int) -> bool:
    """Shorten values, largest first, and return whether the message now fits.

    Paused actions stay complete as long as they take less than `for_approval` bytes.
    """
    excess = size_of(body) - LARGEST_BODY
    actions = {id(action) for action in objects(body, "paused_actions")}
    shown, others = list[_Field](), list[_Field]()
    for each in sorted(_fields(body), key=lambda each: -each.size):
        (shown if id(each.holder) in actions and each.name in _SHOWN_FOR_APPROVAL else others).append(each)

    over = sum(each.size for each in shown) + size_of(body.get("resume")) - for_approval
    for each in shown:
        if min(over, excess) > 0:
            saved = each.shorten(2_000 if for_approval else 200)
            over, excess = over - saved, excess - saved

    # A paused action is often listed as a step too, and the server needs only one complete copy.
    copies = {digest(each.whole) for each in shown if each.size > _LONGEST_EXCERPT}
    others.sort(
        key=lambda each: 0 if copies and digest(each.whole) in copies else 1 + (each.name in _COMPARED)
    )
    for limit in (200_000, _LONGEST_EXCERPT, 2_000, 200):
        for each in others:
            if excess > 0 and each.size > limit:
                excess -= each.shorten(min(limit, _LONGEST_EXCERPT))
    return excess <= 0


def _fields(holder: Json) -> Iterator[_Field]:
    for name, value in holder.items():
        if name in _PARTS:
            for part in objects(holder, name):
                yield from _fields(part)
        elif name == "references" and isinstance(value, dict):
            yield from (_Field(value, each) for each in value if isinstance(value[each], str))
        elif name in ("transaction", "authority") and isinstance(value, dict):
            yield from _fields(value)
        elif name not in _NEVER_SHORTENED:
            yield _Field(holder, name)
