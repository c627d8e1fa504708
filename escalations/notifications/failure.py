from typing import NamedTuple


class Failure(NamedTuple):
    """Why a message did not go. `why` is shown to people, so it holds no secret."""

    why: str
    is_final: bool = False
    retry_after: float = 0
