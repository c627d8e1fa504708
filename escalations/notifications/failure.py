"""The result of a failed attempt to send a message."""

from typing import NamedTuple


class Failure(NamedTuple):
    """Why a message was not sent. `why` is shown to people, so it must not contain secrets."""

    why: str
    is_final: bool = False
    retry_after: float = 0
