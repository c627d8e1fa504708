"""What a check's function answered, as a finding."""

from collections.abc import Mapping, Sized
from typing import Any

from ..calling import call
from ..values import is_response, plain
from .declaration import Call, Check, Found
from .failures import describe


def run_check(check: Check, given: Call) -> Found:
    try:
        return _as_found(call(check.look, given, timeout=given.timeout))
    except Exception as error:
        return Found("inconclusive", describe(error))


def undo_found(found: Found, *, was_seen: bool) -> Found:
    """What a step's own check says of its undo.

    A record that is still there proves nothing: a charge outlives its refund.
    """
    if found.result == "undone" or (found.result == "absent" and was_seen):
        return Found("present", f"The step's own check now finds it {found.result}.")
    detail = found.detail or f"The step's own check finds it {found.result}, which does not show the undo."
    return Found("inconclusive", detail)


def reference_in(record: Any) -> str | None:
    if isinstance(record, list) and len(record) == 1:
        record = record[0]
    identifier = record.get("id") if isinstance(record, Mapping) else None
    return str(identifier)[:255] if isinstance(identifier, str | int) else None


def _as_found(answer: Any) -> Found:
    if isinstance(answer, Found):
        return answer
    if is_response(answer):
        # A 200 can hold an empty list and a 404 can be a wrong address, so the status settles nothing.
        return Found("inconclusive", "The check returned an HTTP response. Return the record, or None.")
    if isinstance(answer, str) and answer in ("present", "absent", "differs", "undone", "inconclusive"):
        return Found(answer)
    if hasattr(answer, "__anext__"):
        return Found("inconclusive", "The check returned an async iterator. Return a list.")
    if hasattr(answer, "__next__") and not isinstance(answer, Sized):
        answer = list(answer)
    if not answer:
        return Found("absent")
    return Found("present", record=None if answer is True else plain(answer))
