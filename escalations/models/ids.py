"""Ids for records that appear in URLs."""

import secrets
import time
import uuid


def new_id() -> uuid.UUID:
    """A version 7 UUID: it sorts by time, and unlike a counter it says nothing of other people's queues."""
    milliseconds, rest = divmod(time.time_ns(), 1_000_000)
    fraction = rest * 4096 // 1_000_000
    return uuid.UUID(int=milliseconds << 80 | 7 << 76 | fraction << 64 | 2 << 62 | secrets.randbits(62))
