"""Find a step's record at Stripe, WooCommerce, WordPress or any JSON API. The server and agents share this.

An agent needs only a `Provider`:

    stripe = Provider("stripe", secret=key)
    tx.step("charge", charge, input=..., check=stripe.check("charge", match={"description": "{input.text}"}))

The server makes its own requests, and asks about many steps at once:

    url = parse_url(kind, url)  # These three raise InvalidLookup, which has a `path` and a `problem`.
    headers = request_headers(kind, secret)
    lookup = parse_lookup(kind, definition)  # `lookup.step` is the step that it is for.
    reader = Reader(kind, url, get, now=clock, max_pages=50)
    finding = reader.look(lookup, Question(values, first_attempt_at))

get(url) -> Answer
    Makes one GET with `headers`, follows no redirect, and limits the time and the size. It may wait for a
    rate limit, or raise `Unread` with its own cause and sentence. Any other exception is `UNREACHABLE`.
Reader
    One round of looks at one connection, on one thread. It keeps every page, so make a new one for each
    round. Ask about the newest steps first, because an old one can use up `max_pages`. `reader.failure` is
    the connection's latest failure, with its `cause` and any `retry_after`. After a 401, a 429, a 5xx or a
    timeout, the reader sends nothing more.
Question
    A step's values and times. If the first attempt's outcome is unknown, it may have been dated by the
    agent's restart, so give an `earliest_at` that is surely before it was sent.
Finding
    `result` is a check's result, and `at` the time to give that check. `cause` says why it is inconclusive,
    and `cause.is_the_connections` whether to blame the connection. `voids_absence` is true for a pending
    record and any other sign of a write that settles nothing. `matches` has the ids of the records that
    could be this step's, to compare between transactions. `has_matched` shows that the lookup can find one.
KINDS
    `KINDS[kind].records` has each record's `name`, `label` and usual `fields`, for a form. An `http` lookup
    describes its own record.

This package does not wait for the settle time, require that a lookup has matched before, or compare
transactions. Those rules are the caller's.
"""

from .checks import Provider
from .definition import Lookup, parse_lookup
from .findings import Cause, Finding, InvalidLookup, Question, Unread
from .kinds import KINDS, parse_url, request_headers
from .pages import Answer
from .reader import Reader

__all__ = [
    "KINDS",
    "Answer",
    "Cause",
    "Finding",
    "InvalidLookup",
    "Lookup",
    "Provider",
    "Question",
    "Reader",
    "Unread",
    "parse_lookup",
    "parse_url",
    "request_headers",
]
