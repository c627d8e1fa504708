"""What the two pagers have in common."""

import json
from datetime import datetime, timedelta
from typing import ClassVar, NamedTuple, Protocol
from urllib.parse import parse_qsl

from escalations.models.choices import IncidentState, Severity
from escalations.notifications.failures import Failure
from escalations.notifications.hosts import without_host
from loose_ends.core import outbound

# PagerDuty's four words. Alertmanager passes its `severity` label on to PagerDuty, so it gets the same.
SEVERITIES: dict[str, str] = {
    Severity.CRITICAL: "critical",
    Severity.HIGH: "error",
    Severity.NORMAL: "warning",
    Severity.LOW: "info",
}


class Unusable(Exception):
    """A URL cannot be used. The message says why, and quotes none of it."""


class Update(NamedTuple):
    """An incident as the pager should have it. Every text is already escaped."""

    key: str
    state: IncidentState
    queue: str
    severity: str
    summary: str
    description: str
    link: str
    started_at: datetime
    resolved_at: datetime | None


class Pager(Protocol):
    name: ClassVar[str]
    # How often it must hear of an incident again, if it can forget one.
    repeat_every: ClassVar[timedelta | None]

    def refusal(self) -> str | None:
        """Return why the address guard would block it. Nothing is sent."""

    def send(self, update: Update) -> Failure | None:
        """Bring the incident to this state. Doing so twice must have the same effect as doing it once."""


def query_options(query: str) -> dict[str, str]:
    # As in apprise's URLs, a plus sign is not a space.
    return dict(parse_qsl(query.replace("+", "%2B")))


def request(method: str, url: str, body: object = None, *, seconds: float | None = None) -> outbound.Answer:
    encoded = b"" if body is None else json.dumps(body).encode()
    return outbound.post(url, encoded, {"Content-Type": "application/json"}, method=method, seconds=seconds)


def failure_of(answer: outbound.Answer, url: str, hints: dict[int, str]) -> Failure | None:
    if answer.status is None:
        return Failure(without_host(answer.error, url), had_no_effect=answer.never_left)
    if answer.status < 300:
        return None
    hint = hints.get(answer.status, "Redirects are not followed." if answer.status < 400 else "")
    return Failure(
        f"The service answered {answer.status}. {hint}".strip(),
        retry_after=answer.retry_after or 0,
        had_no_effect=answer.status < 500,
    )
