"""Lookups as an agent's checks."""

import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

import requests

from ..evidence import comparable
from ..guard.declaration import Call, Found
from .definition import Lookup, parse_lookup
from .findings import Cause, Question, Unread
from .kinds import parse_kind, parse_url, request_headers
from .pages import Answer
from .reader import Reader

_LARGEST_ANSWER = 32 * 2**20
_CACHED = "Nothing was found, but the answer came from a cache and may be out of date."


class Provider:
    """A system that an agent's checks read. `kind` is `stripe`, `woocommerce`, `wordpress` or `http`.

    max_pages: the most requests that one check makes.
    session: a `requests.Session` to send them with, for a proxy or a private certificate authority.
    """

    def __init__(
        self,
        kind: str,
        url: str | None = None,
        *,
        secret: str = "",
        max_pages: int = 50,
        session: requests.Session | None = None,
    ) -> None:
        self.kind, self.url = parse_kind(kind), parse_url(kind, url)
        self._headers = request_headers(kind, secret)
        self._max_pages, self._session = max_pages, session
        self._quiet_until = 0.0

    def check(
        self, record: str, match: Mapping[str, Any], expect: Mapping[str, Any] | None = None, **settings: Any
    ) -> Callable[[Call], Found]:
        """Return a function for `check=`. The arguments are those of a lookup's definition."""
        definition = {"step": "any", "record": record, "match": match, "expect": expect, **settings}
        lookup = parse_lookup(self.kind, definition)
        return lambda call: self._look(lookup, call)

    def _look(self, lookup: Lookup, call: Call) -> Found:
        began, at = time.monotonic(), call.at or datetime.now(UTC)
        if began < self._quiet_until:
            return Found("inconclusive", "The provider asked for a pause in requests, which is not yet over.")
        reader = Reader(
            self.kind,
            self.url,
            lambda url: self._get(url, deadline=began + call.timeout),
            now=lambda: at + timedelta(seconds=time.monotonic() - began),
            max_pages=self._max_pages,
            is_shared=False,
        )
        values = {
            "input": comparable(call.input),
            "references": call.references,
            "reference": call.reference,
            "results": comparable(call.results),
            "transaction": {"id": call.transaction_id},
        }
        finding = reader.look(lookup, Question(values, call.first_attempt_at))
        if reader.failure and reader.failure.retry_after:
            self._quiet_until = time.monotonic() + min(reader.failure.retry_after, 3600)
        if finding.result == "absent":
            # The guard dates a check by its start, which would be too late for a page from a cache.
            is_fresh = finding.at >= at
            return Found("absent", finding.detail) if is_fresh else Found("inconclusive", _CACHED)
        if finding.result == "inconclusive":
            # An inconclusive check would leave an earlier absence standing, and the guard would try again.
            is_a_sign = finding.voids_absence
            return Found("present" if is_a_sign else "inconclusive", finding.detail, tentative=is_a_sign)
        record = finding.reference and {**finding.fields, "id": finding.reference, "status": finding.status}
        return Found(
            finding.result.value,
            f"{finding.detail} {finding.link or ''}".strip(),
            record=record,
            reference=finding.reference,
            duplicate=finding.duplicate,
        )

    def _get(self, url: str, *, deadline: float) -> Answer:
        if (left := deadline - time.monotonic()) <= 0:
            raise TimeoutError
        # An `auth` of our own stops requests from replacing the secret with one from ~/.netrc.
        with (self._session or requests).get(
            url,
            headers=self._headers,
            auth=lambda sent: sent,
            timeout=left,
            allow_redirects=False,
            stream=True,
        ) as response:
            body = bytearray()
            for chunk in response.iter_content(2**14):
                body += chunk
                if time.monotonic() > deadline:
                    raise TimeoutError
                if len(body) > _LARGEST_ANSWER:
                    raise Unread(Cause.BAD_ANSWER, "The provider's answer is too large to read.")
            return Answer(response.status_code, response.headers, bytes(body))
