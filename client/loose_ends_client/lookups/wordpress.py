"""WordPress's users and posts, and the lists of its REST API, which WooCommerce uses too.

Every request has `context=edit`, which makes a dropped Authorization header a 401 instead of an empty list.
A filter only shortens a list: an unknown one is ignored, so each record is compared anyway. A value that
WordPress might split or rewrite is not sent at all.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

from .fields import shown, text_of, time_of
from .pages import Fetch, Listing, Page, Record, Scan, bad_answer, records_in
from .paging import Numbered, numbered
from .placeholders import unusable
from .records import DONE, RecordType, Stage, State, Wanted

_EMAIL = re.compile(r"[A-Za-z0-9_.+-]+@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)+")
_SLUG = re.compile(r"[a-z0-9_]+(-[a-z0-9_]+)*")
_LONGEST_SLUG = 180  # WordPress cuts one at 200 characters, counting any suffix.
_TRASHED = re.compile(r"__trashed(-[0-9]+)?$")


def request(scan: Scan, fetch: Fetch, route: str, query: Mapping[str, object]) -> Page:
    """Request a route. `?rest_route=` works on every site, but WooCommerce's keys need `/wp-json/`."""
    query = {"context": "edit", **query}
    if route.startswith("/wc/") and not scan.pages.lacks_wp_json:
        page = fetch(f"{scan.url}/wp-json{route}?{urlencode(query)}")
        if page.body is not None and (page.status != 404 or page.code):
            return page
        scan.pages.lacks_wp_json = True
    return fetch(f"{scan.url}/?{urlencode({'rest_route': route, **query}, safe='/')}")


def read_list(
    scan: Scan,
    route: str,
    query: Mapping[str, object],
    tidy: Callable[[Record], Record] = dict,
    turn: int = 0,
) -> Listing:
    """Read a whole list. Give another `turn` to read it again."""

    def walk(fetch: Fetch) -> Iterator[list[Record]]:
        def read(pages: int, _: int) -> Numbered:
            paging = {"orderby": "id", "order": "desc", "per_page": 100, "page": pages + 1}
            page = request(scan, fetch, route, {**query, **paging})
            if page.code == "rest_post_invalid_page_number":
                return Numbered([], [], is_last=True, total=0)
            records = records_in(
                page.json(has_values=not query.keys().isdisjoint(("search", "email", "slug")))
            )
            total, last = (page.headers.get(name, "") for name in ("x-wp-total", "x-wp-totalpages"))
            if not re.fullmatch(r"[0-9]{1,12} [0-9]{1,12}", f"{total} {last}"):
                raise bad_answer("does not say how many records there are (X-WP-Total and X-WP-TotalPages)")
            ids = [str(each["id"]) for each in records]
            return Numbered(list(map(tidy, records)), ids, is_last=pages + 1 >= int(last), total=int(total))

        return numbered(read)

    return scan.read((route, urlencode(query), turn), walk)


def id_in(match: Mapping[str, Any], field: str = "id") -> str:
    text = text_of(match[field]).strip().removeprefix("#")
    if not re.fullmatch(r"0*[1-9][0-9]{0,17}", text):
        raise unusable(f"a number for {field}", f"{shown(match[field])} is not")
    return text.lstrip("0")


def email_in(match: Mapping[str, Any], field: str = "email") -> str | None:
    text = text_of(match.get(field)).strip()
    return text if _EMAIL.fullmatch(text) else None


class User(RecordType):
    name, label = "user", "user"
    fields = ("id", "email", "username", "name", "roles", "meta")
    status_field, changing = None, ()

    def read(self, scan: Scan, wanted: Wanted) -> None:
        query, username = {}, text_of(wanted.match.get("username", "")).strip()
        if "id" in wanted.match:
            query["include"] = id_in(wanted.match)
        elif email := email_in(wanted.match):
            query["search"] = email
        elif re.fullmatch(r"[A-Za-z0-9_.-]+", username):  # With an @, only emails would be searched.
            query["search"] = username
        read_list(scan, "/wp/v2/users", query)

    def created(self, record: Record) -> datetime | None:
        return time_of(record.get("registered_date"), UTC)

    def link(self, url: str, record: Record) -> str | None:
        return f"{url}/wp-admin/user-edit.php?{urlencode({'user_id': record['id']})}"


class Post(RecordType):
    name, label = "post", "post"
    fields = ("id", "slug", "title", "author", "status", "meta")
    # WordPress keeps no time of creation, and whoever writes a post may backdate it.
    date_error = None
    has_lookalikes = True

    def read(self, scan: Scan, wanted: Wanted) -> None:
        # `any` alone leaves out the trash, and no status at all leaves out drafts.
        query, match = {"status": "any,trash"}, wanted.match
        if "slug" in match:
            slug = text_of(match["slug"])
            if not _SLUG.fullmatch(slug) or len(slug) > _LONGEST_SLUG:
                raise unusable(f"the slug {shown(slug)}", "WordPress would have rewritten")
        if "id" in match:
            query["include"] = id_in(match)
        elif "slug" in match:
            # A second post with this slug gets a number, and a trashed one a suffix.
            slugs = [slug + number for number in ("", "-2", "-3")]
            suffixes = ("", "__trashed", "__trashed-2", "__trashed-3")
            query["slug"] = ",".join(each + suffix for each in slugs for suffix in suffixes)
        elif words := re.findall(r"(?<!\S)[A-Za-z0-9]{4,40}(?!\S)", _title_in(match)):
            query["search"] = max(words, key=len)
        read_list(scan, "/wp/v2/posts", query, _tidy_post)

    def resembles(self, record: Record, field: str, wanted: Any, expected: Mapping[str, Any]) -> bool:
        if field == "slug":
            return bool(re.fullmatch(rf"{re.escape(text_of(wanted))}-[0-9]+", text_of(record.get("slug"))))
        # WordPress strips some HTML, and drops any meta field that the site has not registered.
        if field.startswith("meta."):
            return not isinstance(meta := record.get("meta"), dict) or field.split(".")[1] not in meta
        is_text = field.partition(".")[0] in ("title", "content", "excerpt")
        return is_text and _words(wanted) == _words(record.get(field.partition(".")[0]))

    def created(self, record: Record) -> datetime | None:
        times = [time_of(record.get(name), UTC) for name in ("date_gmt", "modified_gmt")]
        return min(filter(None, times), default=None)

    def state(self, record: Record) -> State:
        return State(Stage.UNDONE, "is in the trash") if record.get("status") == "trash" else DONE

    def link(self, url: str, record: Record) -> str | None:
        return f"{url}/wp-admin/post.php?{urlencode({'post': record['id'], 'action': 'edit'})}"


def _title_in(match: Mapping[str, Any]) -> str:
    title = text_of(match.get("title", match.get("title.raw", "")))
    return "" if "<" in title else title


def _words(value: Any) -> list[str]:
    return re.findall(r"\w+", re.sub(r"<[^<>]*>|&#?\w+;", " ", text_of(value)).casefold())


def _tidy_post(post: Record) -> Record:
    """Let `title` mean the text that was sent, and take the trash's suffix off the slug."""
    tidied = {**post, "slug": _TRASHED.sub("", text_of(post.get("slug", "")))}
    for name in ("title", "content", "excerpt"):
        if isinstance(text := post.get(name), dict) and "raw" in text:
            tidied |= {
                name: text["raw"],
                f"{name}.raw": text["raw"],
                f"{name}.rendered": text.get("rendered"),
            }
    return tidied
