"""Counters for metrics. Each process counts in memory, then adds to shared totals in the database."""

import threading
from collections import defaultdict

from django.db import connection

_ADD = """
    INSERT INTO escalations_tally AS total (name, labels, value)
    SELECT * FROM unnest(%s::text[], %s::text[], %s::float8[]) ORDER BY 1, 2
    ON CONFLICT (name, labels) DO UPDATE SET value = total.value + excluded.value
"""

_unsaved: defaultdict[tuple[str, str], float] = defaultdict(float)
_lock = threading.Lock()


def add(name: str, labels: str, amount: float = 1) -> None:
    with _lock:
        _unsaved[name, labels] += amount


def save() -> None:
    """Add the counts to the totals. On failure keep them, so that an outage's 503s show up after it."""
    with _lock:
        taken = dict(_unsaved)
        _unsaved.clear()
    if not taken:
        return
    names, labels = zip(*taken, strict=True)
    try:
        with connection.cursor() as cursor:
            # In one order, so that two processes cannot deadlock.
            cursor.execute(_ADD, [list(names), list(labels), list(taken.values())])
    except Exception:
        for key, amount in taken.items():
            add(*key, amount)
        raise
