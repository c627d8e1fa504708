"""Fetch a feed and turn it into shifts. It uses the network, so call it outside a database transaction."""

import codecs
import json
import re
import subprocess
import sys
import time
from datetime import datetime, timedelta
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from django.utils import timezone

from escalations.models.rota import READ_AHEAD, READ_EVERY
from loose_ends.core import outbound
from loose_ends.core.outbound.http_post import DEADLINE_SECONDS

LARGEST_FEED = 2 * 2**20
_MOST_REDIRECTS = 3
# The reader's limits: CPU time, and time by the clock for a machine too busy to give it that.
_CPU_SECONDS, _READER_SECONDS = 10, 40
_READER = Path(__file__).with_name("feed_to_shifts.py")
# So that a server whose clock is a little behind finds no gap.
_READ_BEHIND = timedelta(minutes=10)
_COPY_AGAIN = "Copy the schedule's iCal or WebCal link again."


class Unreadable(Exception):
    """The message is for the queue's managers. It repeats nothing of the URL but its host."""


def fetchable(url: str) -> str:
    """Return the URL to request for a link as it was pasted."""
    return re.sub(r"(?i)^webcals?://", "https://", url.strip())


def read_feed(url: str, time_zone: str) -> dict[str, Any]:
    """Return the fields of `Rota` that a successful reading sets."""
    now = timezone.now()
    shifts = _shifts(_fetch(url), now, time_zone)
    times = {"read_at": now, "read_due_at": now + READ_EVERY}
    return {"stored_shifts": shifts, "last_error": "", "owner_told": False, **times}


def _fetch(url: str) -> bytes:
    if not url.lower().startswith(("https://", "http://")):
        raise Unreadable("Give the feed's whole address, which starts with webcal:// or https://.")
    deadline = time.monotonic() + DEADLINE_SECONDS
    for _ in range(_MOST_REDIRECTS + 1):
        seconds, headers = max(deadline - time.monotonic(), 0), {"Accept": "text/calendar, */*;q=0.1"}
        answer = outbound.post(url, b"", headers, method="GET", seconds=seconds, largest=LARGEST_FEED + 1)
        if answer.status not in (301, 302, 303, 307, 308):
            return _calendar_in(answer)
        url = _redirected(url, answer.headers.get("location", ""))
    raise Unreadable(f"It redirects more than {_MOST_REDIRECTS} times. {_COPY_AGAIN}")


def _redirected(url: str, location: str) -> str:
    try:
        target = urljoin(url, fetchable(location))
    except ValueError:
        raise Unreadable("It redirects to an address that is not valid.") from None
    if url.lower().startswith("https:") and not target.lower().startswith("https:"):
        raise Unreadable("It redirects from https to an address that is not encrypted.")
    return target


def _calendar_in(answer: outbound.Answer) -> bytes:
    if answer.status is None:
        raise Unreadable(answer.error)
    if answer.status in (401, 403, 404, 410):
        raise Unreadable(f"It answered {answer.status}, so the link is wrong or was revoked. {_COPY_AGAIN}")
    if answer.status != HTTPStatus.OK:
        raise Unreadable(f"It answered {answer.status}.")
    body = answer.body.removeprefix(codecs.BOM_UTF8).strip()
    if body.startswith(b"<"):
        raise Unreadable(f"It is a web page, such as a sign-in page, and not a calendar. {_COPY_AGAIN}")
    if body[:15].upper() != b"BEGIN:VCALENDAR":
        raise Unreadable(f"It is not an iCalendar feed. {_COPY_AGAIN}")
    if len(answer.body) > LARGEST_FEED:
        raise Unreadable(f"It is over {LARGEST_FEED // 2**20} MiB. Give the feed of one schedule.")
    return body


def _shifts(feed: bytes, now: datetime, time_zone: str) -> Any:
    # A short recurrence rule can take hours to expand, and a thread cannot be stopped. So the feed is read in
    # a process of its own, which limits its time and memory.
    period = [(now - _READ_BEHIND).isoformat(), (now + READ_AHEAD).isoformat()]
    command = [sys.executable, "-P", str(_READER), *period, time_zone, str(_CPU_SECONDS)]
    too_much = "It takes too long to read. Look for an event that repeats very often, or remove old events."
    try:
        done = subprocess.run(command, input=feed, capture_output=True, timeout=_READER_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        raise Unreadable(too_much) from None
    if done.returncode:
        raise Unreadable(done.stdout.decode(errors="replace") or too_much)
    return json.loads(done.stdout)
