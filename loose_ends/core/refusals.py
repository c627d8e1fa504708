"""Exceptions that an action raises to refuse. The API sends them as problem+json; pages show `detail`."""

from collections.abc import Sequence
from typing import Any


class Refusal(Exception):
    status = 400

    def __init__(self, code: str, detail: str, **extra: Any) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
        self.extra = extra


class Unauthorized(Refusal):
    status = 401


class NotFound(Refusal):
    """The record does not exist, or the caller may not see it. Both get the same answer."""

    status = 404

    def __init__(self) -> None:
        super().__init__("not_found", "There is nothing here, or you have no access to it.")


class Forbidden(Refusal):
    status = 403

    def __init__(self, detail: str, code: str = "forbidden", **extra: Any) -> None:
        super().__init__(code, detail, **extra)


class Conflict(Refusal):
    status = 409


class Invalid(Refusal):
    status = 422

    def __init__(self, path: str, detail: str, more: Sequence[tuple[str, str]] = ()) -> None:
        errors = [{"path": where, "detail": what} for where, what in [(path, detail), *more]]
        super().__init__("invalid", f"{path}: {detail}" if path else detail, errors=errors)
        self.path = path
        self.problem = detail


class TooLarge(Refusal):
    status = 413

    def __init__(self) -> None:
        super().__init__("too_large", "The request is over the limit of 2 MiB.")


class TooManyRequests(Refusal):
    status = 429


class Unavailable(Refusal):
    status = 503

    def __init__(self, cause: str = "The database is not answering.") -> None:
        super().__init__("unavailable", f"{cause} Try again shortly.", retry_after=5)
