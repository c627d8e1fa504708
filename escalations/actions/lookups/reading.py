"""Sends a connection's requests: through the address guard, at its rate, and never before a `Retry-After`.

Call nothing here inside a database transaction, which would hold the connection's row during the requests.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.db import connection as database
from django.db.models import F
from django.db.models.functions import Coalesce
from django.utils import timezone

from escalations.models import Connection
from loose_ends.core import outbound
from loose_ends.core.encryption import unseal
from loose_ends.core.outbound.http_post import DEADLINE_SECONDS
from loose_ends_client.lookups import Answer, Cause, Reader, Unread, request_headers
from transactions.schemas.values import clean_text

OUT_OF_TIME = "There was no time to read everything."
_LARGEST_PAGE = 16 * 2**20
_LONGEST_WAIT_SECONDS = 30
_LONGEST_QUIET = timedelta(days=1)
_FIRST_REST, _LONGEST_REST = timedelta(seconds=5), timedelta(minutes=5)
# One statement, so that workers and web processes never take the same turn.
_TAKE_TURN = """
    UPDATE escalations_connection
    SET next_request_at = greatest(next_request_at, clock_timestamp()) + interval '1 second' / per_second
    WHERE id = %s AND account_id = %s
    AND coalesce(next_request_at, '-infinity') < clock_timestamp() + interval '1 second' * %s
    RETURNING extract(epoch FROM next_request_at - clock_timestamp())::float - 1 / per_second"""


@contextmanager
def reading(
    connection: Connection, *, seconds: float, is_shared: bool = True, on_request: Callable[[], object] = dict
) -> Iterator[Reader]:
    """Yield a reader that makes requests for at most `seconds`, and then record the connection's health."""
    requests = _Requests(connection, time.monotonic() + seconds, on_request)
    reader = Reader(
        connection.kind,
        connection.url,
        requests.get,
        now=timezone.now,
        max_pages=connection.max_pages,
        is_shared=is_shared,
    )
    yield reader
    if reader.failure is None or reader.failure is not requests.held_back:
        _record_health(connection, reader.failure, answered=requests.answered)


class _Requests:
    def __init__(self, connection: Connection, deadline: float, on_request: Callable[[], object]) -> None:
        self._connection, self._deadline, self._on_request = connection, deadline, on_request
        self.answered = False
        self.held_back: Unread | None = None

    def get(self, url: str) -> Answer:
        sealed = self._connection.sealed_secret
        if (secret := unseal(sealed) if sealed else "") is None:
            raise Unread(Cause.DENIED, "The secret was sealed under another secret key. Enter it again.")
        self._wait_for_turn()
        self._on_request()
        headers = request_headers(self._connection.kind, secret)
        seconds = min(self._deadline - time.monotonic(), DEADLINE_SECONDS)
        answer = outbound.post(url, b"", headers, method="GET", seconds=seconds, largest=_LARGEST_PAGE)
        if answer.status is None:
            if seconds < DEADLINE_SECONDS and time.monotonic() >= self._deadline:
                raise _out_of_time()
            raise Unread(Cause.UNREACHABLE, f"The provider could not be read. {answer.error}")
        if len(answer.body) >= _LARGEST_PAGE:
            raise Unread(Cause.BAD_ANSWER, "The provider's answer is too large to read.")
        self.answered = True
        return Answer(answer.status, answer.headers, answer.body)

    def _wait_for_turn(self) -> None:
        self._require_not_quiet()
        if (left := self._deadline - time.monotonic()) <= 0:
            raise _out_of_time()
        # A turn that would come too late is not taken, or requests that are never sent would delay the rest.
        longest_wait = min(left, _LONGEST_WAIT_SECONDS)
        with database.cursor() as cursor:
            cursor.execute(_TAKE_TURN, [self._connection.pk, self._connection.account_id, longest_wait])
            if (turn := cursor.fetchone()) is None:
                raise _out_of_time()
        if (wait := turn[0]) > 0:
            time.sleep(wait)
            self._require_not_quiet()

    def _require_not_quiet(self) -> None:
        if Connection.objects.filter(pk=self._connection.pk, quiet_until__gt=timezone.now()).exists():
            detail = "The provider asked for a pause in requests, which is not yet over."
            self.held_back = Unread(Cause.RATE_LIMITED, detail)
            raise self.held_back


def _out_of_time() -> Unread:
    return Unread(Cause.UNFINISHED, OUT_OF_TIME)


def _record_health(connection: Connection, failure: Unread | None, *, answered: bool) -> None:
    row, now = Connection.objects.filter(pk=connection.pk, account_id=connection.account_id), timezone.now()
    if failure is None:
        if answered:
            row.update(succeeded_at=now, failing_since=None, failures=0, last_error="")
        return
    row.update(
        failing_since=Coalesce("failing_since", now),
        failures=F("failures") + 1,
        last_error=clean_text(str(failure)),
    )
    rest = min(_FIRST_REST * 2 ** min(connection.failures, 10), _LONGEST_REST)
    # A refusal of one lookup's route must not delay the connection's other lookups.
    if failure.cause != Cause.BAD_ANSWER:
        row.update(next_round_at=now + rest)
    if failure.retry_after or failure.cause == Cause.RATE_LIMITED:
        seconds = min(failure.retry_after or rest.total_seconds(), _LONGEST_QUIET.total_seconds())
        until = now + timedelta(seconds=seconds)
        row.exclude(quiet_until__gt=until).update(quiet_until=until)
