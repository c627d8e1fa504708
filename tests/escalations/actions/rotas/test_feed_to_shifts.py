"""Feeds laid out as on-call tools and calendars lay them out. NOON is Monday 2 March 2026."""

from datetime import datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from escalations.actions.rotas.feed_to_shifts import Refused, shifts_in
from tests.support.feeds import calendar, event, shift
from tests.support.world import NOON

ANA, BO = "ana@example.com", "bo@example.com"


def read(*parts, zone="", days=30):
    """Each shift as its first and last hour, counted from NOON, and its names."""

    def hours(text):
        return (datetime.fromisoformat(text) - NOON) / timedelta(hours=1)

    found = shifts_in(calendar(*parts), NOON, NOON + timedelta(days=days), zone)
    return [(hours(start), hours(end), *names) for start, end, names in found]


@pytest.mark.parametrize(
    ("title", "attendees", "names"),
    [
        ("On Call - Ana Lind - Card\n  payments", ["ATTENDEE:Ana@Example.com"], [ANA]),  # PagerDuty
        ("On Call - Ana Lind - Payments", [], ["Ana Lind"]),
        ("Ana Lind (user) is on call for schedule: Payments.", [], ["Ana Lind"]),  # Opsgenie
        (f"{ANA} (user) is on call for schedule: Payments.", [], [ANA]),
        ("alind", [], ["alind"]),  # Grafana OnCall
        ("[L1] ANA@example.com", [], [ANA]),
        (f"Weekdays - {ANA}", [], [ANA]),
        (f"On call: Ana <{ANA}>", [], [ANA]),
        (f"Ana\\, covering for {BO}", [], [f"Ana, covering for {BO}"]),
        (f"{ANA} - {BO}", [], [f"{ANA} - {BO}"]),
        ("", [], ["(no title)"]),
        ("Zoë\\n  L\x00ind", [], ["Zoë Lind"]),
        ("Both", [f"ATTENDEE;CN=Ana:MAILTO:{ANA}", f"ATTENDEE;EMAIL={BO}:urn:uuid:1"], [ANA, BO]),
        (
            "On call",  # Google Calendar
            [
                "ORGANIZER:mailto:lead@example.com",
                "ATTENDEE;CUTYPE=INDIVIDUAL:mailto:c_1@group.calendar.google.com",
                "ATTENDEE;CUTYPE=ROOM:mailto:room@example.com",
                f"ATTENDEE;PARTSTAT=DECLINED:mailto:{BO}",
                f"ATTENDEE;PARTSTAT=NEEDS-ACTION:mailto:{ANA}",
                "BEGIN:VALARM\nACTION:EMAIL\nTRIGGER:-PT1H\nATTENDEE:mailto:lead@example.com\nEND:VALARM",
            ],
            [ANA],
        ),
    ],
)
def test_who_an_event_names(title, attendees, names):
    assert read(shift(title, 0, 8, *attendees)) == [(0, 8, *names)]


def test_a_repeating_shift_follows_summer_time_exceptions_and_swaps():
    def at(name, day, hour="090000"):
        return f"{name};TZID=Europe/Berlin:202603{day:02}T{hour}"

    def monday(who, day, *lines):
        return event("UID:1", f"SUMMARY:{who}", at("DTSTART", day), at("DTEND", day, "170000"), *lines)

    assert read(
        monday(ANA, 2, "RRULE:FREQ=WEEKLY", at("EXDATE", 9)),
        monday(BO, 16, at("RECURRENCE-ID", 16)),
        monday(ANA, 23, at("RECURRENCE-ID", 23), "STATUS:CANCELLED"),
    ) == [(0, 4, ANA), (14 * 24 - 4, 14 * 24 + 4, BO), (28 * 24 - 5, 28 * 24 + 3, ANA)]


@pytest.mark.parametrize(
    "times", [["DTSTART;VALUE=DATE:20260303"], ["DTSTART:20260303T000000", "DURATION:P1D"]]
)
def test_days_and_local_times_need_a_time_zone(times):
    day = event(f"SUMMARY:{ANA}", *times)
    assert read("X-WR-TIMEZONE:Asia/Tokyo", day, zone="UTC") == [(3, 27, ANA)]
    assert read(day, zone="America/New_York") == [(17, 41, ANA)]
    with pytest.raises(Refused, match="Give its time zone"):
        read(day)


def test_a_windows_time_zone_is_known():
    start = "DTSTART;TZID=W. Europe Standard Time:20260303T090000"
    assert read(event(f"SUMMARY:{ANA}", start, "DURATION:PT1H")) == [(20, 21, ANA)]


def test_a_higher_layer_replaces_a_lower_and_other_overlaps_share():
    assert read(shift(f"[L1] {ANA}", 0, 9), shift(f"[L2] {BO}", 2, 4), shift("cy", 8, 9)) == [
        (0, 2, ANA),
        (2, 4, BO),
        (4, 8, ANA),
        (8, 9, ANA, "cy"),
    ]


def test_events_that_share_an_id_all_count_unless_one_is_a_later_version():
    assert read(shift(ANA, 0, 1, "UID:1"), shift(ANA, 2, 3, "UID:1")) == [(0, 1, ANA), (2, 3, ANA)]
    assert read(shift(BO, 0, 1, "UID:1", "SEQUENCE:2"), shift(ANA, 0, 1, "UID:1")) == [(0, 1, BO)]


@pytest.mark.parametrize(
    ("parts", "said"),
    [
        ([shift(ANA, 0, 1, "RRULE:FREQ=SECONDLY")], "every second or minute"),
        ([shift(ANA, 0, 1, "RRULE:freq=minutely")], "every second or minute"),
        ([shift(ANA, 0, 1, "RRULE:FREQ=HOURLY;BYMINUTE=0,30")], "over 1,000 shifts"),
        ([shift(f"person {number}") for number in range(11)], "over 10 people"),
        ([event("DTSTART;TZID=Head office:20260303T090000")], "“Head office”"),
        ([event("DTSTART:tomorrow")], "cannot be read"),
        ([event("SUMMARY:No times")], "cannot be read"),
        ([shift(ANA, 0, 1, "RRULE:FREQ=OFTEN")], "cannot be read"),
        (["BEGIN:VEVENT"], "cut short"),
    ],
)
def test_what_cannot_be_trusted_is_refused_with_the_cause(parts, said):
    with pytest.raises(Refused, match=said):
        read(*parts, zone="UTC")


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(-3, 26), st.integers(0, 9), st.booleans())))
def test_at_every_hour_the_shifts_name_those_whose_events_cover_it(events):
    statuses = {True: "STATUS:CONFIRMED", False: "STATUS:CANCELLED"}
    found = read(*(shift(who, at, at + hours, statuses[stands]) for who, at, hours, stands in events), days=1)
    for hour in range(24):
        expected = {who for who, at, hours, stands in events if stands and at <= hour < at + hours}
        covering = [names for start, end, *names in found if start <= hour < end]
        assert covering == ([sorted(expected)] if expected else [])
