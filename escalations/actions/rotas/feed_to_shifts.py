"""A script that reads an iCalendar feed from standard input, and prints who is on call when, as JSON.

Its arguments are the start and the end of the period, a time zone or an empty string, and the seconds of CPU
time that it may use. On failure it prints a message for the queue's manager.
"""

import json
import re
import resource
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import icalendar
import recurring_ical_events

MOST_EVENTS = 1000
MOST_AT_ONCE = 10
_LONGEST_NAME = 254
_MOST_MEMORY = 512 * 2**20
_REPEATING = ("RRULE", "RDATE", "RECURRENCE-ID")
_EMAIL = re.compile(r"[^\s@]+@[^\s@]+")
# Grafana OnCall starts a title with its layer, as in "[L2] ana".
_LAYER = re.compile(r"\[L(\d{1,3})\] *")
# PagerDuty's and Opsgenie's titles.
_NAME_IN_TITLE = re.compile(r"On Call - (.+?)(?: - .*)?|(.+?)(?: \(user\))? is on call for schedule.*")
_PARTS_OF_TITLE = re.compile(r" - |[:()<>\[\]]")


class Refused(Exception):
    pass


class _Event(NamedTuple):
    start: datetime
    end: datetime
    names: list[str]
    layer: int | None


def shifts_in(feed: bytes, start: datetime, end: datetime, time_zone: str) -> list[list[Any]]:
    """Return [start, end, names] for each time in which the same people are on call, in order."""
    try:
        events = list(_events(feed, start, end, time_zone))
    except (Refused, MemoryError):
        raise
    except Exception:  # The libraries raise errors of many kinds, whose text may quote the feed.
        raise Refused("The calendar is cut short, or has an event whose times cannot be read.") from None
    shifts: list[list[Any]] = []
    for since, until in pairwise(sorted({at for event in events for at in (event.start, event.end)})):
        names = _on_call([event for event in events if event.start <= since < event.end])
        if shifts and shifts[-1][1:] == [since.isoformat(), names]:
            shifts[-1][1] = until.isoformat()
        elif names:
            shifts.append([since.isoformat(), until.isoformat(), names])
    return shifts


def _on_call(events: list[_Event]) -> list[str]:
    """Return everyone in these overlapping events, except those in a lower layer."""
    top = max((event.layer or 0 for event in events), default=0)
    names = sorted({name for event in events if event.layer in (None, top) for name in event.names})
    if len(names) > MOST_AT_ONCE:
        raise Refused(f"It has over {MOST_AT_ONCE} people on call at once. Give the feed of one schedule.")
    return names


def _events(feed: bytes, start: datetime, end: datetime, time_zone: str) -> Iterator[_Event]:
    calendar = icalendar.Calendar.from_ical(feed)
    for event in calendar.events:
        _check(event)
    _separate_shared_ids(calendar)
    calendar.subcomponents = [each for each in calendar.subcomponents if not _is_long_past(each, start)]
    zone = _zone(str(calendar.get("X-WR-TIMEZONE", ""))) or _zone(time_zone)
    # A day more on each side, because the library does not know which zone a date is in.
    found = recurring_ical_events.of(calendar).between(start - timedelta(days=1), end + timedelta(days=1))
    standing = [event for event in found if str(event.get("STATUS", "")).upper() != "CANCELLED"]
    if len(standing) > MOST_EVENTS:
        raise Refused(f"It has over {MOST_EVENTS:,} shifts in the next {(end - start).days} days.")
    for event in standing:
        since, until = (_moment(event[name].dt, zone) for name in ("DTSTART", "DTEND"))
        if max(since, start) < min(until, end):
            title = _tidy(event.get("SUMMARY", ""))
            layer = _LAYER.match(title)
            names = _attendees(event) or [_name_in(title[layer.end() :] if layer else title)]
            yield _Event(max(since, start), min(until, end), names, int(layer[1]) if layer else None)


def _check(event: icalendar.Event) -> None:
    for rule in _each(event, "RRULE"):
        if {"SECONDLY", "MINUTELY"} & {str(each).upper() for each in rule.get("FREQ", ())}:
            raise Refused("It has an event that repeats every second or minute, which cannot be a shift.")
    for value in (*_each(event, "DTSTART"), *_each(event, "DTEND")):
        # The library reads a time in a zone that it does not know as a local time.
        if "TZID" in value.params and isinstance(value.dt, datetime) and value.dt.tzinfo is None:
            raise Refused(f"It uses the time zone “{_tidy(value.params['TZID'])}”, and does not define it.")


def _separate_shared_ids(calendar: icalendar.Calendar) -> None:
    """Keep every single event that shares its UID with another, unless that one is a later version.

    The library would keep one of them, and so lose the other parts of a shift that was split.
    """
    repeating = {event.uid for event in calendar.events if any(name in event for name in _REPEATING)}
    single = [event for event in calendar.events if event.uid and event.uid not in repeating]
    latest = {event.uid: event.sequence for event in sorted(single, key=lambda event: event.sequence)}
    for event in single:
        if event.sequence < latest[event.uid]:
            event["STATUS"] = "CANCELLED"
        del event["UID"]


def _is_long_past(event: icalendar.Component, start: datetime) -> bool:
    """Return whether it is a single event that is over. Most of a feed is, and expanding it takes time."""
    if "DTEND" not in event or any(name in event for name in _REPEATING):
        return False
    end: date = event.get("DTEND").dt
    return end.toordinal() < start.toordinal() - 2


def _zone(name: str) -> ZoneInfo | None:
    with suppress(ZoneInfoNotFoundError, ValueError, OSError):
        return ZoneInfo(name)
    return None


def _moment(value: date, zone: ZoneInfo | None) -> datetime:
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    if not (moment.tzinfo or zone):
        raise Refused("It has all-day events or local times, and names no time zone. Give its time zone.")
    return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC)


def _attendees(event: icalendar.Event) -> list[str]:
    """Return the emails of the people who attend. PagerDuty writes them without `mailto:`."""
    people = (
        _tidy(attendee.params.get("EMAIL", attendee)).lower().removeprefix("mailto:")
        for attendee in _each(event, "ATTENDEE")
        if str(attendee.params.get("CUTYPE", "")).upper() not in ("ROOM", "RESOURCE")
        and str(attendee.params.get("ROLE", "")).upper() != "NON-PARTICIPANT"
        and str(attendee.params.get("PARTSTAT", "")).upper() not in ("DECLINED", "DELEGATED")
    )
    # Google Calendar lists a shared calendar itself as an attendee.
    return [each for each in people if _EMAIL.fullmatch(each) and not each.endswith(".calendar.google.com")]


def _name_in(title: str) -> str:
    """Return the email or the name in a title, or else the whole title.

    An email counts only if it stands alone. "Ana, covering for bo@example.com" is not Bo's shift.
    """
    if known := _NAME_IN_TITLE.fullmatch(title):
        title = known[1] or known[2]
    emails = [part.strip() for part in _PARTS_OF_TITLE.split(title) if _EMAIL.fullmatch(part.strip())]
    return emails[0].lower() if emails and title.count("@") == 1 else title or "(no title)"


def _each(event: icalendar.Event, name: str) -> list[Any]:
    value = event.get(name, [])
    return value if isinstance(value, list) else [value]


def _tidy(text: object) -> str:
    return "".join(filter(str.isprintable, " ".join(str(text).split())[:_LONGEST_NAME])).strip()


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (int(sys.argv[4]),) * 2)
    with suppress(ValueError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_AS, (_MOST_MEMORY, _MOST_MEMORY))
    first, last = map(datetime.fromisoformat, sys.argv[1:3])
    try:
        json.dump(shifts_in(sys.stdin.buffer.read(), first, last, sys.argv[3]), sys.stdout)
    except Refused as refusal:
        sys.stdout.buffer.write(str(refusal).encode())
        sys.exit(1)
