"""Run lookups against one connection."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from ..rules import CheckResult
from .definition import Lookup
from .fields import is_amount
from .findings import Cause, Finding, Question, Unread
from .judging import Judge, Window
from .kinds import parse_kind, parse_url
from .pages import Answer, Pages, Record, Scan
from .placeholders import fill, names_in, single
from .records import Wanted

# A record made more than this before a step's first attempt is not that step's.
_HEAD_START = timedelta(minutes=5)
# A Date header is cut to the second and takes time to arrive, so less than this shows no wrong clock.
_CLOCK_NOISE = timedelta(seconds=5)


class Reader:
    """One round of looks at one connection. They share the pages that they read.

    If the round is for one step, give `is_shared=False`, so that it reads the shortest list it can.
    """

    def __init__(
        self,
        kind: str,
        url: str | None,
        get: Callable[[str], Answer],
        *,
        now: Callable[[], datetime] = lambda: datetime.now(UTC),
        max_pages: int = 50,
        is_shared: bool = True,
    ) -> None:
        self._kind, self._url, self._now = parse_kind(kind), parse_url(kind, url), now
        self._pages, self._is_shared = Pages(get, now, max_pages), is_shared
        self._failure: Unread | None = None

    @property
    def requests(self) -> int:
        return self._pages.requests

    @property
    def failure(self) -> Unread | None:
        """The failure that stopped the round's requests, or else the latest that is the connection's."""
        return self._pages.failure or self._failure

    def look(self, lookup: Lookup, question: Question) -> Finding:
        """Return what the lookup finds. Nothing that the provider or the agent sends makes this raise."""
        if lookup.kind != self._kind:
            raise ValueError(f"A {lookup.kind} lookup cannot be run on a {self._kind} connection.")
        try:
            match, expect, before = (
                {field: fill(template, question.values) for field, template in part.items()}
                for part in (lookup.match, lookup.expect, lookup.before)
            )
            for field, value in match.items():
                single(f"a value for {field}", value)
        except Unread as unusable:
            return Finding(CheckResult.INCONCLUSIVE, str(unusable), self._now(), unusable.cause)
        judge = Judge(lookup, self._url, match, expect, before)
        scan, failure = Scan(self._url, self._pages, is_shared=self._is_shared), None
        try:
            # The first page may show that the provider's clock is slow. Then read further back.
            window = None
            while window != (window := self._window(lookup, question)):
                lookup.record.read(scan, Wanted(match, question.values, window.doubt_from))
        except Unread as error:
            failure = error
            self._note(error)
        at = min((listing.at for listing in scan.listings), default=self._now())
        finding = judge.finding(self._candidates(judge, scan), self._window(lookup, question), at, failure)
        if finding.result == CheckResult.ABSENT and not finding.has_matched:
            everything = [record for listing in scan.listings for record in listing.records]
            if unknown := judge.unknown_field(everything):
                return Finding(CheckResult.INCONCLUSIVE, str(unknown), at, unknown.cause)
        return finding

    def _note(self, error: Unread) -> None:
        if error.cause.is_the_connections:
            self._failure = error
        if error.cause in (Cause.RATE_LIMITED, Cause.PROVIDER_ERROR, Cause.UNREACHABLE):
            self._pages.failure = error

    def _window(self, lookup: Lookup, question: Question) -> Window:
        if lookup.changes or (first := question.first_attempt_at) is None:
            return Window(None, None)
        behind = self._pages.behind if self._pages.behind > _CLOCK_NOISE else timedelta(0)
        with suppress(OverflowError):
            # Our own clock bounds a first attempt that an agent's fast clock put in the future.
            earliest = min(first, question.earliest_at or first, self._pages.began_at)
            if (doubt_from := earliest - _HEAD_START - behind).year > 1970:
                return Window(first - _HEAD_START, doubt_from)
        return Window(None, None)

    def _candidates(self, judge: Judge, scan: Scan) -> list[Record]:
        if judge.type.has_lookalikes:
            return [record for listing in scan.listings for record in listing.records]
        key = next(
            name for name, each in judge.lookup.match.items() if names_in(each) and not is_amount(name)
        )
        return [record for listing in scan.listings for record in listing.like(key, judge.match[key])]
