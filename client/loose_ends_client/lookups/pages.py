"""Request pages within a budget, and keep them so that lookups can share them."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any

from .. import exact_json
from ..clock import retry_after
from .fields import index_keys, value_at, values_at
from .findings import Cause, Unread

Record = dict[str, Any]

_START_OF_JSON = re.compile(rb'\[\s*[{\]]|\{\s*"')
_CODE = re.compile(r"[a-z_-]{1,60}")
_LONGEST_REFERENCE = 255


@dataclass(frozen=True)
class Answer:
    """The response to one GET."""

    status: int
    headers: Mapping[str, str]
    body: bytes


@dataclass(frozen=True)
class Page:
    """A response with its headers in lower case, and its body parsed. The body is None unless it is JSON."""

    status: int
    headers: Mapping[str, str]
    body: Any

    @property
    def code(self) -> str:
        """The provider's name for an error. Its message is never kept, because it can quote the secret."""
        code = value_at(self.body, "code") or value_at(self.body, "error.code")
        return code if isinstance(code, str) and _CODE.fullmatch(code) else ""

    def json(self, *, has_values: bool = False) -> Any:
        """Return the body of a 200. If the address has a step's values, a refusal may be due to them."""
        if self.status == 200:
            if self.body is None:
                raise bad_answer("is not JSON")
            return self.body
        if 300 <= self.status < 400:
            raise bad_answer(f"is a redirect ({self.status}). Give the address that it leads to")
        is_of_values = (
            has_values and self.status in (400, 404, 410, 414, 422) and self.code != "rest_no_route"
        )
        raise Unread(Cause.VALUE if is_of_values else Cause.BAD_ANSWER, f"{self.summary}.")

    @property
    def summary(self) -> str:
        return f"The provider answered {self.status}{f' ({self.code})' if self.code else ''}"


Fetch = Callable[[str], Page]
# Yields a list's records page by page. It ends only at the end of the list, and otherwise raises Unread.
Walk = Callable[[Fetch], Iterator[list[Record]]]


def bad_answer(what: str) -> Unread:
    return Unread(Cause.BAD_ANSWER, f"The provider's answer {what}.")


def records_in(items: Any, id_field: str = "id") -> list[Record]:
    if not isinstance(items, list):
        raise bad_answer("has no list of records where one was expected")
    for item in items:
        reference = value_at(item, id_field) if isinstance(item, dict) else None
        text = str(reference) if type(reference) in (str, int) else ""
        if not (0 < len(text) <= _LONGEST_REFERENCE and text.isprintable()):
            raise bad_answer(f"has a record with no usable {id_field}")
    return items


@dataclass
class Listing:
    """The part of one list that has been read so far."""

    pages: Iterator[list[Record]] = field(init=False)
    at: datetime
    records: list[Record] = field(default_factory=list)
    pages_read: int = 0
    has_ended: bool = False
    failure: Unread | None = None
    _indexes: dict[str, dict[str | None, list[Record]]] = field(default_factory=dict)

    def read_on(self) -> None:
        if self.failure:
            raise self.failure.with_traceback(None)
        try:
            self.records += next(self.pages)
        except StopIteration:
            self.has_ended = True
        except Unread as failure:
            self.failure = failure
            raise
        else:
            self.pages_read += 1
            self._indexes.clear()

    def like(self, name: str, wanted: Any) -> list[Record]:
        """Return the records whose field could be this value, without comparing each one for each step."""
        if name not in self._indexes:
            index = self._indexes[name] = {}
            for record in self.records:
                for value in values_at(record, name):
                    keys: Sequence[str | None] = (
                        [None] if isinstance(value, dict | list) else index_keys(value)
                    )
                    for key in keys:
                        index.setdefault(key, []).append(record)
        return [record for key in (*index_keys(wanted), None) for record in self._indexes[name].get(key, [])]


class Pages:
    """All that one round has read from one connection."""

    def __init__(self, get: Callable[[str], Answer], now: Callable[[], datetime], most: int) -> None:
        self._get, self._now, self._most = get, now, most
        self._listings: dict[object, Listing] = {}
        self.began_at = now()
        self.requests = 0
        self.failure: Unread | None = None
        # How far the provider's clock is behind ours, by its Date headers.
        self.behind = timedelta(0)
        self.lacks_wp_json = False

    def listing(self, key: object, walk: Walk) -> Listing:
        if key not in self._listings:
            listing = self._listings[key] = Listing(self._now())
            listing.pages = walk(lambda url: self._fetch(url, listing))
        return self._listings[key]

    def _fetch(self, url: str, listing: Listing) -> Page:
        if self.failure:
            raise self.failure.with_traceback(None)
        if self.requests >= self._most:
            raise Unread(Cause.UNFINISHED, f"There was more to read than the limit of {self._most} pages.")
        self.requests += 1
        asked_at = self._now()
        try:
            answer = self._get(url)
        except Unread:
            raise
        except Exception as error:
            # The error's text can have the address, and so a step's values.
            is_late = "timeout" in type(error).__name__.lower()
            what = "did not answer in time" if is_late else f"could not be reached ({type(error).__name__})"
            raise Unread(Cause.UNREACHABLE, f"The provider {what}.") from error
        headers = {name.lower(): value for name, value in answer.headers.items()}
        page = Page(answer.status, headers, _parsed(answer.body))
        self._refuse_failure(page)
        # A page from a cache shows the past.
        age = timedelta(
            seconds=int(text) if re.fullmatch(r"[0-9]{1,9}", text := headers.get("age", "")) else 0
        )
        listing.at = min(listing.at, asked_at - age)
        with suppress(ValueError, TypeError, OverflowError):
            self.behind = max(self.behind, asked_at - age - parsedate_to_datetime(headers.get("date", "")))
        return page

    def _refuse_failure(self, page: Page) -> None:
        wait = retry_after(page.headers.get("retry-after"), self._now())
        # Some APIs, such as GitHub's, say with a 403 and a Retry-After what others say with a 429.
        if page.status == 429 or (wait and 400 <= page.status < 500):
            raise Unread(Cause.RATE_LIMITED, f"{page.summary}: too many requests.", retry_after=wait)
        # WordPress answers 400 to someone who asks for drafts and may not see them.
        is_forbidden = value_at(page.body, "data.details.status.code") == "rest_forbidden_status"
        if page.status in (401, 403) or is_forbidden:
            denied = Unread(Cause.DENIED, f"{page.summary}: the secret is wrong, or may not read these.")
            # A secret that may not read one type of record can still serve the other lookups.
            self.failure = None if page.status == 403 else denied
            raise denied
        if page.status >= 500 or page.status == 408:
            raise Unread(Cause.PROVIDER_ERROR, f"{page.summary}.", retry_after=wait)


class Scan:
    """The lists that one look relies on."""

    def __init__(self, url: str, pages: Pages, *, is_shared: bool) -> None:
        self.url, self.pages, self.is_shared = url, pages, is_shared
        self.listings: list[Listing] = []

    def read(self, key: object, walk: Walk, *, until: Callable[[Listing], bool] = lambda _: False) -> Listing:
        """Read the list that `key` names to its end, or until enough of it is read."""
        listing = self.pages.listing(key, walk)
        self.listings.append(listing)
        while not (listing.has_ended or until(listing)):
            listing.read_on()
        return listing


def _parsed(body: bytes) -> Any:
    with suppress(exact_json.InvalidJSON):
        return exact_json.loads(body)
    # PHP can print a notice before the JSON. A body that starts as JSON was cut, and its end is no answer.
    if re.match(rb"(\xef\xbb\xbf)?\s*(<br />|(PHP )?(Notice|Warning|Deprecated)\b)", body):
        with suppress(exact_json.InvalidJSON):
            start = _START_OF_JSON.search(body)
            return exact_json.loads(body[start.start() :]) if start else None
    return None
