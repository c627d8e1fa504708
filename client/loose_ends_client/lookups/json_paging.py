"""The ways in which a JSON API can be paged."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import parse_qsl, urlencode, urljoin, urlsplit

from requests.utils import parse_header_links

from .fields import Likeness, compare, number_of, text_of, value_at, values_at
from .findings import InvalidLookup
from .pages import Fetch, Page, Record, bad_answer, records_in
from .paging import Numbered, numbered, unfinished
from .parsing import a_choice, a_field, a_text, an_object, templates

# Each style's settings, and whether they are required.
_STYLES: dict[str, dict[str, bool]] = {
    "single": {},
    "none": {},
    "page": {"parameter": True},
    "offset": {"parameter": True},
    "cursor": {"parameter": True, "next": True},
    "last_id": {"parameter": True, "more": False},
    "link": {"next": False},
}
_MORE = re.compile(r"(has_?)?(more|next).*|is_?truncated|truncated|continuation.*|incomplete_?results")
_TOTAL = re.compile(r"(x-)?(wp-)?(total[-_]?(count|items|results|records|size|entries|elements)?)")
# The usual names of a parameter that holds a page's number or an offset.
_POSITION = re.compile(
    r"(?i)p|paged?|page[-_\[]?(number|num|no|index)\]?|.*(offset|skip)\]?|start(_?at|_?index)?"
)
_USUAL_PAGE_SIZES = (10, 20, 25, 30, 50, 100, 200, 250, 500, 1000)


@dataclass(frozen=True)
class Paging:
    style: str
    records: str
    id_field: str
    not_found: tuple[tuple[str, Any], ...]
    parameter: str = ""
    next: str = ""
    more: str = ""

    @classmethod
    def parse(cls, definition: Mapping[str, Any], id_field: str) -> Self:
        given = definition.get("paging")
        place = "paging.style" if isinstance(given, Mapping) else "paging"
        given = given if isinstance(given, Mapping) else {"style": given}
        style = a_choice(given.get("style"), place, _STYLES)
        an_object(given, "paging", ["style", *_STYLES[style]])
        settings = {
            name: (a_text if name == "parameter" else a_field)(given.get(name), f"paging.{name}")
            for name, is_required in _STYLES[style].items()
            if is_required or name in given
        }
        not_found = templates(definition.get("not_found"), "not_found")
        if not_found and style != "single":
            raise InvalidLookup("not_found", "This is only for the paging style single.")
        records = a_field(definition["records"], "records") if definition.get("records") else ""
        return cls(style, records, id_field, tuple(not_found.items()), **settings)

    def walk(self, fetch: Fetch, url: str, *, has_values: bool) -> Iterator[list[Record]]:
        if self.style == "single":
            return self._single(fetch, url, has_values)
        if self.style in ("page", "offset"):
            return self._numbered(fetch, url, has_values)
        return self._followed(fetch, url, has_values)

    def _single(self, fetch: Fetch, url: str, has_values: bool) -> Iterator[list[Record]]:
        page = fetch(url)
        # A wrong address is a 404 too, so only the body that the lookup describes means no record.
        says = [compare(name, value, values_at(page.body, name)) for name, value in self.not_found]
        if not (page.status == 404 and says and min(says) == Likeness.SAME):
            yield records_in([self._inside(page.json(has_values=has_values))], self.id_field)

    def _numbered(self, fetch: Fetch, url: str, has_values: bool) -> Iterator[list[Record]]:
        def read(pages: int, position: int) -> Numbered:
            # The first request names no page, and the second page 1, so pages may count from 0 or from 1.
            place = pages if self.style == "page" else position
            page = fetch(self._at(url, place) if pages else url)
            if pages > 1 and page.status in (400, 404, 416) and totals and len(seen) >= totals[0]:
                return Numbered([], [], is_last=True)
            records = self._records(page, has_values)
            ids = self._ids(records)
            seen.update(ids)
            if not pages and not totals:
                totals.extend(self._totals(page)[-1:])
            if not records and self._says_more(page):
                raise unfinished("an empty page says that there is more")
            return Numbered(records, ids, is_last=not records)

        seen: set[str] = set()
        totals: list[int] = []
        yield from numbered(read, may_repeat_first=self.style == "page")
        if totals and len(seen) < totals[0]:
            raise unfinished(f"it showed {len(seen)} of its {totals[0]} records")

    def _followed(self, fetch: Fetch, first: str, has_values: bool) -> Iterator[list[Record]]:
        last, url, count = first, first, 0
        visited: dict[str, list[str]] = {}
        while True:
            page = fetch(url)
            yield (records := self._records(page, has_values))
            count += len(records)
            if visited and _is_by_position(url) and set(self._ids(records)).isdisjoint(visited[last]):
                # A deletion may have moved a record onto a page already read, so see that nothing moved.
                for earlier in dict.fromkeys([last, first]):
                    yield (again := self._records(fetch(earlier), has_values))
                    if self._ids(again) != visited[earlier]:
                        raise unfinished("it changed while it was read")
            visited[url] = self._ids(records)
            if (following := self._following(first, url, page, records)) is None:
                break
            if following in visited:
                raise unfinished("the provider sent the same page again")
            last, url = url, following
        if self._says_more(page) or count < max(self._totals(page), default=0):
            raise unfinished("the provider says that there is more. Check the lookup's paging")
        end = self.next or self.more
        if url == first and count in _USUAL_PAGE_SIZES and not (self._totals(page) or _has(page.body, end)):
            raise unfinished(f"exactly {count} records look like a first page. Check the lookup's paging")

    def _following(self, first: str, url: str, page: Page, records: list[Record]) -> str | None:
        if self.style == "none":
            return None
        if self.style == "last_id":
            more = value_at(page.body, self.more) if self.more else bool(records)
            if not isinstance(more, bool) or (more and not records):
                raise bad_answer(f"does not say in {self.more} whether there is more")
            return self._at(first, value_at(records[-1], self.id_field)) if more else None
        following = value_at(page.body, self.next) if self.next else _next_link(page)
        if following is None or following == "" or following is False:
            return None
        if self.style == "cursor":
            return self._at(first, following)
        try:
            following = urljoin(url, text_of(following))
            is_ours = urlsplit(following)[:2] == urlsplit(first)[:2]
        except ValueError:
            is_ours = False
        if not is_ours:
            raise bad_answer("puts its next page on another host, which may not have the secret")
        return str(following)

    def _at(self, url: str, place: Any) -> str:
        query = urlencode({self.parameter: text_of(place)}, errors="replace")
        return f"{url}{'&' if '?' in url else '?'}{query}"

    def _records(self, page: Page, has_values: bool) -> list[Record]:
        body = page.json(has_values=has_values)
        if isinstance(body, dict):
            has_failed = any(body.get(name) is False for name in ("ok", "success"))
            if has_failed or body.get("error") or body.get("errors"):
                raise bad_answer("reports an error")
        return records_in(self._inside(body), self.id_field)

    def _ids(self, records: list[Record]) -> list[str]:
        return [str(value_at(each, self.id_field)) for each in records]

    def _inside(self, body: Any) -> Any:
        for name in self.records.split(".") if self.records else ():
            body = body.get(name) if isinstance(body, dict) else None
        return body

    def _says_more(self, page: Page) -> bool:
        if self.style in ("page", "offset") or (self.style == "last_id" and not self.more):
            # Some APIs name a next page even past the end, so here only a flag counts.
            return any(_MORE.fullmatch(name) and value is True for name, value in _envelope(page.body))
        named = [
            *_envelope(page.body),
            *((name.removeprefix("x-"), each) for name, each in page.headers.items()),
        ]
        return bool(_next_link(page)) or any(_MORE.fullmatch(name) and value for name, value in named)

    def _totals(self, page: Page) -> list[int]:
        named = [*_envelope(page.body), *page.headers.items()]
        numbers = [number_of(value) for name, value in named if _TOTAL.fullmatch(name)]
        return sorted(int(each) for each in numbers if each is not None)


def _is_by_position(url: str) -> bool:
    """Return whether an address names its page by a number or an offset, rather than by a record."""
    return any(
        _POSITION.fullmatch(name) and value.isdecimal() for name, value in parse_qsl(urlsplit(url).query)
    )


def _envelope(body: Any) -> Iterator[tuple[str, Any]]:
    """Yield the fields around a page's records."""
    for name, value in body.items() if isinstance(body, dict) else ():
        yield name.lower().rpartition(".")[2], value
        yield from _envelope(value)


def _has(body: Any, path: str) -> bool:
    *parents, name = path.split(".")
    parent = value_at(body, ".".join(parents))
    return isinstance(parent, dict) and name in parent


def _next_link(page: Page) -> str | None:
    links = parse_header_links(page.headers.get("link", ""))
    return next((link["url"] for link in links if "next" in link.get("rel", "").lower().split()), None)
