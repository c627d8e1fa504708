"""Ids for records that appear in URLs. Released migrations import `new_id` from this module."""

from uuid import UUID

from uuid_utils.compat import uuid7


def new_id() -> UUID:
    """Return a version 7 UUID. Unlike a counter, it reveals nothing about how busy other queues are.

    Lists sort and page by id as the order of arrival. One process's ids always increase, even if the clock
    steps back. The time is the operating system's, so moving Python's clock does not affect it.
    """
    return uuid7()
