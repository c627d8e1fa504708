"""Back-dating the ids of the demo's history, so that lists sort it before the live escalations."""

from contextlib import AbstractContextManager
from unittest.mock import patch
from uuid import UUID

from django.utils import timezone
from uuid_utils.compat import uuid7


def back_dated_ids() -> AbstractContextManager[object]:
    """Make `new_id` take its time from `timezone.now`, which the history moves."""
    milliseconds = 0

    def next_id() -> UUID:
        nonlocal milliseconds
        # Given a time, `uuid7` does not order the ids within a millisecond, so each id gets its own.
        milliseconds = max(int(timezone.now().timestamp() * 1000), milliseconds + 1)
        return uuid7(nanoseconds=milliseconds * 1_000_000)

    return patch("escalations.models.ids.uuid7", next_id)
