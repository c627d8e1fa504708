"""Finding every page by following links, so that a page added later is covered without being listed."""

from urllib.parse import parse_qs, urljoin, urlsplit

from bs4 import BeautifulSoup
from django.urls import Resolver404, resolve


def kind_of_page(path):
    """Addresses that differ only in which record they show are one kind of page."""
    parts = urlsplit(path)
    try:
        match = resolve(parts.path)
    except Resolver404:
        # The demo's own pages are not among this process's URLs.
        return parts.path
    return " ".join(
        [match.route, match.kwargs.get("kind", ""), *parse_qs(parts.query).get("view", ())]
    ).strip()


def crawl(fetch, *starts, attributes=("href", "formaction")):
    """Yields the kind and path of one page of each kind. `fetch` gives a path's HTML, or None."""
    waiting, seen = list(starts), set()
    while waiting:
        path = waiting.pop(0)
        kind = kind_of_page(path)
        if kind in seen and path not in starts:
            continue
        seen.add(kind)
        if (html := fetch(path)) is None:
            continue
        yield kind, path
        for element in BeautifulSoup(html, "html.parser").select("body *, [hx-get]"):
            if element.name == "button" and element.find_parent("form", method="post"):
                continue
            for link in filter(None, map(element.get, attributes)):
                found = urljoin(path, link).partition("#")[0]
                if (
                    found.startswith("/")
                    and not found.startswith(("/api/", "/static/"))
                    and found not in starts
                ):
                    waiting.append(found)
