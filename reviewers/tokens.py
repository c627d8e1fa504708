"""Issues bearer tokens, and limits the rate of their requests."""

import hashlib
import math
import secrets
from datetime import UTC, datetime, timedelta

from django.conf import settings
from django.utils import timezone

from loose_ends.core.db.fast import prepared
from loose_ends.core.refusals import TooManyRequests
from reviewers.models import Reviewer, ReviewerToken, Token

_WINDOW = timedelta(minutes=1)
_COUNT = """
    INSERT INTO reviewers_requestcount AS seen (digest, since, count) VALUES (%s, %s, 1)
    ON CONFLICT (digest) DO UPDATE SET
        since = CASE WHEN seen.since > %s THEN seen.since ELSE excluded.since END,
        count = CASE WHEN seen.since > %s THEN seen.count + 1 ELSE 1 END
    RETURNING since, count
"""


def digest_of(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def issue(token: Token) -> str:
    """Save this token and return its text, which cannot be read again."""
    text = token.prefix + secrets.token_hex(24)
    token.digest, token.ending = digest_of(text), text[-4:]
    token.save()
    return text


def revoke_all(person: Reviewer) -> int:
    """Revoke the person's tokens, and return how many were working."""
    return person.working_tokens().update(expires_at=timezone.now())


def issued_in_words(token: Token) -> str:
    """Describe a new token's limits for the audit log."""
    if not isinstance(token, ReviewerToken):
        return "issued"
    expiry = f", expires {moment(token.valid_until)}" if token.valid_until else ""
    return f"issued{', read-only' if token.read_only else ''}{expiry}"


def moment(at: datetime) -> str:
    """Format a time for the audit log, an error or a mail."""
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def count_request(token: Token) -> None:
    """Count a request, and refuse it if over the limit. All web processes share the count in the database."""
    now = timezone.now()
    ((since, count),) = prepared.run(_COUNT, token.digest, now, now - _WINDOW, now - _WINDOW)
    if count > settings.RATE_LIMIT:
        raise TooManyRequests(
            "rate_limited",
            f"This token has made over {settings.RATE_LIMIT:,} requests in a minute.",
            retry_after=max(1, math.ceil((since + _WINDOW - now).total_seconds())),
        )
