"""Run a check's function and interpret what it returns. Anything ambiguous is `inconclusive`."""

import re
from collections.abc import Iterable, Mapping
from inspect import isroutine
from itertools import islice
from numbers import Number
from typing import Any

from ..calling import call
from ..responses import attribute, status_of
from ..rules import CheckResult
from ..rules.phrases import CHECK_FINDINGS, listed
from ..rules.wire import reference_of
from ..values import plain
from .declaration import Call, Check, Found
from .envelopes import fields_of, is_error, is_record, names_an_error
from .failures import describe

# The check results that show that a write happened, even if it was changed or undone later.
FOUND_RESULTS = ("present", "differs", "undone")

_MOST_RECORDS = 20
_AN_ID = re.compile(r"(?=.*\d)(?!\d{1,3}$|-?\d+\.\d{1,3}$)[\w.:#-]{2,255}")
_NAMES_OF_WRAPPERS = ("Response", "Reply", "Result", "Results", "List", "Page")
_ADVICE = "Return the one record itself or True, return None if there is none, and raise if the look failed."


def run_check(check: Check, given: Call) -> Found:
    try:
        return _as_found(call(check.look, given, timeout=given.timeout), is_search=check.method == "search")
    except Exception as error:
        return Found("inconclusive", describe(error))


def undo_found(found: Found, *, was_seen: bool) -> Found:
    """Interpret a step's own check as evidence about its undo.

    A record that still exists proves nothing, because a charge remains after its refund.
    """
    if found.result == "undone" or (found.result == "absent" and was_seen):
        return Found("present", f"The step's own check {CHECK_FINDINGS[found.result]}.")
    detail = found.detail or f"The step's own check {CHECK_FINDINGS[found.result]}, which shows no undo."
    return Found("inconclusive", detail)


def reference_in(record: Any) -> str | None:
    if isinstance(record, list) and len(record) == 1:
        record = record[0]
    reference = reference_of(record)
    return reference and reference[:255]


def _as_found(answer: Any, *, is_search: bool) -> Found:
    if isinstance(answer, Found):
        return answer
    if isinstance(answer, str) and answer in list(CheckResult):
        return Found(answer)
    if answer is None or (isinstance(answer, int) and answer in (0, 1)):
        return Found("present" if answer else "absent")
    if (records := _records_in(answer, is_search=is_search)) is None:
        problem = _why_no_record(answer)
        return _unreadable(problem) if problem else Found("present", record=plain(answer))
    if len(records) == 1 and isinstance(records[0], Found):
        return records[0]
    if problem := next(filter(None, map(_why_no_record, records)), None):
        return _unreadable(f"a list that holds {problem}")
    # Pages of a list can overlap, so count each id once.
    distinct = list({reference_in(each) or n: each for n, each in enumerate(plain(records))}.values())
    if not distinct:
        return Found("absent")
    if len(distinct) == 1:
        envelope = plain(answer)
        record = envelope if isinstance(envelope, dict) else distinct
        return Found("present", record=record, reference=reference_in(distinct))
    count = f"{len(distinct)}{' or more' if len(records) == _MOST_RECORDS else ''}"
    ids = listed([reference for each in distinct if (reference := reference_in(each))])
    detail = f"The check found {count} records where one was meant{f': {ids}' if ids else ''}."
    detail += " It was done more than once, or the check is too wide."
    return Found("differs", detail, record=distinct, duplicate=True)


def _unreadable(what: str) -> Found:
    return Found("inconclusive", f"The check returned {what}. {_ADVICE}")


def _records_in(answer: Any, *, is_search: bool) -> list[Any] | None:
    """Return the first items of a collection, or None if the answer is not a collection."""
    if isinstance(answer, str | bytes | bytearray) or status_of(answer) or hasattr(answer, "readline"):
        return None
    if isinstance(answer, tuple) and _is_row(answer):
        return None
    if isinstance(answer, Iterable) and not isinstance(answer, Mapping) and hasattr(answer, "__next__"):
        return list(islice(answer, _MOST_RECORDS))
    fields = fields_of(answer)
    if fields is not None and isinstance(plain(answer), dict):
        # A Stripe list says whether it is complete. Stripe's search lags, so the check must declare it.
        items, kind = fields.get("data"), fields.get("object")
        is_whole = isinstance(items, list) and fields.get("hasmore") is False and not is_error(fields)
        is_usable = is_whole and (kind == "list" or (kind == "search_result" and (items or is_search)))
        return fields["data"][:_MOST_RECORDS] if is_usable else None
    if isinstance(answer, Iterable) and not hasattr(answer, "keys") and not hasattr(answer, "_asdict"):
        return list(islice(answer, _MOST_RECORDS))
    return None


def _is_row(values: tuple[Any, ...]) -> bool:
    """Return whether a tuple is a database row, and not several records or a (status, body) pair."""
    is_status_first = len(values) == 2 and isinstance(values[0], int) and 200 <= values[0] <= 599
    if not values or not values[0] or values[0] is True or is_status_first:
        return False
    if len(values) == 1:
        # A single number may be a count.
        return values[0] == 1 or isinstance(values[0], str)
    return not any(isinstance(each, list) or fields_of(each) is not None for each in values)


def _why_no_record(value: Any) -> str | None:
    """Return None if the value is a record, or else describe it for the check's developer."""
    if status_of(value):
        # The status settles nothing: a 200 can hold an empty list, and a 404 can be a wrong URL.
        return "an HTTP response"
    # Test the class, because some records and all mocks appear to have every attribute.
    if any(hasattr(type(value), name) for name in ("__aiter__", "readline", "add_done_callback")):
        return "a stream or a future that has yet to be read"
    if isroutine(value) or isinstance(value, type | BaseException | Found):
        return f"a {type(value).__name__}"
    if isinstance(value, str | bytes | bytearray):
        is_id = isinstance(value, str) and _AN_ID.fullmatch(value) and not names_an_error(value)
        return None if is_id else "text that is not clearly an id"
    if value is None or isinstance(value, Number):
        return f"{value}, which could be a count, a status or an id"
    if (fields := fields_of(value)) is None:
        is_list = isinstance(value, list | tuple) and not (isinstance(value, tuple) and _is_row(value))
        is_wrapper = type(value).__name__.endswith(_NAMES_OF_WRAPPERS) and attribute(value, "id") is None
        is_record_like = value and not is_list and not is_wrapper and not callable(value)
        return None if is_record_like else f"an unreadable {type(value).__name__}"
    names = f"with the fields {listed(list(fields), 6)}" if fields else "with no fields"
    if is_error(fields):
        return f"what looks like an error, {names}"
    return None if is_record(fields) and value else f"something that is not clearly one record, {names}"
