"""Ids for records that appear in URLs."""

import secrets
import time
import uuid

_last_tick = 0


def new_id() -> uuid.UUID:
    """A version 7 UUID: it sorts by time, and unlike a counter it says nothing of other people's queues."""
    global _last_tick
    # In 4096ths of a millisecond. One process's ids keep their order even if its clock stalls or steps back.
    tick = _last_tick = max(time.time_ns() * 4096 // 1_000_000, _last_tick + 1)
    milliseconds, fraction = divmod(tick, 4096)
    return uuid.UUID(int=milliseconds << 80 | 7 << 76 | fraction << 64 | 2 << 62 | secrets.randbits(62))
