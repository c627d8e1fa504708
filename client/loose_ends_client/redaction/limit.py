"""An optional limit on redaction's work, so that a body made of nothing but secrets cannot tie up a server.

Finding where a secret might be is quick. Examining each such place is not, so that is what is counted.
Past the limit, a text with any place to examine is redacted whole.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


class OverLimit(Exception):
    pass


@dataclass
class Limit:
    left: int

    @property
    def was_passed(self) -> bool:
        return self.left < 0


_current: ContextVar[Limit | None] = ContextVar("redaction_limit", default=None)


@contextmanager
def examining_at_most(places: int = 50_000) -> Iterator[Limit]:
    """Share one limit among all the redactions in the block."""
    token = _current.set(limit := Limit(places))
    try:
        yield limit
    finally:
        _current.reset(token)


def count_place(weight: int = 1) -> None:
    if limit := _current.get():
        limit.left -= weight
        if limit.left < 0:
            raise OverLimit
