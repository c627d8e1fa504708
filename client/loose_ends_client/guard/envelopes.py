"""Tell a provider's record apart from an error body or a wrapper around results.

Field names are compared in lower case without separators, so `has_more` and `hasMore` are one name.
"""

import re
import sqlite3
from collections.abc import Mapping
from typing import Any

from ..values import plain

Fields = Mapping[str, Any]

_IDS = ("id", "uuid", "sid", "pk")
_STATUSES = ("status", "statuscode", "httpstatus", "httpstatuscode", "code")
_ERROR_DETAILS = ("errorcode", "errcode", "errormessage", "errormessages", "errmsg", "errortype", "exception")
_ERROR_WORDS = re.compile(
    r"error|fail|invalid|cannot|denied|declined|forbidden|unauthori[sz]ed|not.?found|no.?such|too.?many", re.I
)
# "cancelled" is not listed, because it means success for a step that cancels something.
_FAILED = frozenset({"failed", "failure", "declined", "denied", "refused", "error"})
_PAGING = frozenset(
    {
        *("hasmore", "hasnextpage", "nextpage", "nextpageurl", "nextpagetoken", "nextcursor", "nexttoken"),
        *("totalcount", "totalsize", "totalitems", "totalresults", "totalpages", "pagination", "pageinfo"),
        *("nextpageuri", "maxresults", "nextsynctoken"),
    }
)
_PROTOCOLS = frozenset({"jsonrpc", "responsemetadata", "iserror", "structuredcontent", "queryresponse"})
# Xero gives its envelope an id of its own.
_XEROS_ENVELOPE = frozenset({"providername", "datetimeutc"})
_WRAPPERS = ("data", "result", "results", "records", "rows", "hits", "edges", "nodes", "content", "body")
# Fields that describe an API's response rather than a record.
_ABOUT_THE_ANSWER = frozenset(
    {
        *("ok", "success", "code", "statuscode", "message", "msg", "detail", "details", "reason", "object"),
        *("kind", "type", "url", "href", "etag", "count", "page", "perpage", "pagesize"),
        *("limit", "offset", "next", "previous", "cursor", "query", "took", "timestamp", "version"),
        *("requestid", "traceid", "correlationid", "debugid", "documentationurl", *_WRAPPERS),
    }
)


def fields_of(value: Any) -> Fields | None:
    """Return the fields of a mapping, model or plain object, with normalized names. Otherwise None."""
    if hasattr(type(value), "_asdict"):
        value = value._asdict()
    elif isinstance(value, sqlite3.Row):
        value = dict(value)
    data = plain(value)
    if isinstance(data, str) and not isinstance(value, str) and hasattr(value, "__dict__"):
        data = {name: plain(item) for name, item in vars(value).items() if not name.startswith("_")} or None
    if not isinstance(data, dict):
        return None
    return {re.sub(r"[\W_]", "", name).lower(): item for name, item in data.items()}


def has_id(fields: Fields) -> bool:
    """Return whether the fields include a real id. Some APIs put an error name like `not_found` there."""
    ids = [fields[name] for name in _IDS if not isinstance(fields.get(name), list | dict | None)]
    return any(
        each != "" and not (re.fullmatch(r"[a-z_]+", str(each)) and names_an_error(each)) for each in ids
    )


def names_an_error(value: Any) -> bool:
    return isinstance(value, str) and _ERROR_WORDS.search(value) is not None


def is_error(fields: Fields) -> bool:
    """Return whether the fields report a failure. A record's own `status` counts only if it is explicit."""
    if fields.get("iserror") is True or any(fields.get(n) is False for n in ("ok", "success", "issuccess")):
        return True
    if any(fields.get(name) for name in ("error", "errors", "fault")):
        return True
    if has_id(fields):
        return any(str(fields.get(name)).lower() in _FAILED for name in ("status", "state"))
    return (
        error_status(fields) is not None
        or any(fields.get(name) and fields[name] not in ("0", "ok") for name in _ERROR_DETAILS)
        or any(names_an_error(fields.get(name)) for name in ("id", "status", "code", "object", "result"))
        or fields.get("type") == "error"
        # PayPal's errors.
        or fields.keys() >= {"name", "message", "debugid"}
        or _is_bare_error_message(fields)
        or fields.get("returncode") not in (None, 0)
    )


def _is_bare_error_message(fields: Fields) -> bool:
    """Return whether this is an error with only a message, as gateways and Django REST framework send."""
    return fields.keys() <= {"message", "detail"} and any(map(names_an_error, fields.values()))


def error_status(fields: Fields) -> int | None:
    """Return the HTTP status repeated in an error's body. WordPress puts it in `data` or `data.status`."""
    inner = [fields_of(fields.get(name)) or {} for name in ("data", "error")] if "message" in fields else []
    found = [each.get(name) for each in (fields, *inner) for name in _STATUSES]
    found += [fields.get("data")] if "message" in fields else []
    return next((int(str(each)) for each in found if re.fullmatch(r"[45]\d\d", str(each), re.ASCII)), None)


def is_record(fields: Fields) -> bool:
    """Return whether the fields are certainly one existing record. Call `is_error` first."""
    if fields.get("deleted") is True or any(fields.get(name) is False for name in ("found", "exists")):
        return False
    if not (_PAGING | _PROTOCOLS).isdisjoint(fields) or fields.keys() >= _XEROS_ENVELOPE:
        return False
    if has_id(fields):
        return True
    if len(fields) == 1 and isinstance(only := next(iter(fields.values())), dict):
        inner = fields_of(only) or {}
        return has_id(inner) and not is_error(inner) and is_record(inner)
    if any(name in fields and isinstance(fields[name], list | dict | None) for name in _WRAPPERS):
        return False
    if [] in fields.values() and any(fields.get(name) == 0 for name in ("total", "count")):
        return False
    own = [
        value
        for name, value in fields.items()
        if name not in _ABOUT_THE_ANSWER and value and not isinstance(value, list | dict)
        if str(value).lower() not in ("ok", "success", "200")
    ]
    # One field beside a list or a null may only echo the query: {"customer": "c1", "charges": []}.
    return len(own) > any(isinstance(value, list | None) for value in fields.values())
