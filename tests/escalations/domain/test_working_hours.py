"""Counting working time, also when the clocks change."""

from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from escalations.domain.timing.working_hours import WorkingHours

BERLIN = ZoneInfo("Europe/Berlin")
OFFICE = WorkingHours(BERLIN, frozenset(range(5)), time(9), time(17), frozenset({date(2026, 4, 3)}))
NIGHTS = WorkingHours(BERLIN, frozenset({5}), time(22), time(6))
QUARTER = timedelta(minutes=15)


@pytest.mark.parametrize(
    ("hours", "start", "allowed", "due"),
    [
        (OFFICE, "2026-03-02T06:00+01:00", 8, "2026-03-02T17:00+01:00"),
        (OFFICE, "2026-03-27T16:00+01:00", 4, "2026-03-30T12:00+02:00"),
        (OFFICE, "2026-10-23T16:00+02:00", 4, "2026-10-26T12:00+01:00"),
        (OFFICE, "2026-04-02T16:00+02:00", 2, "2026-04-06T10:00+02:00"),
        # The night on which the clocks go forward has seven hours, and the one on which they go back nine.
        (NIGHTS, "2026-03-28T22:00+01:00", 8, "2026-04-04T23:00+02:00"),
        (NIGHTS, "2026-10-24T22:00+02:00", 9, "2026-10-25T06:00+01:00"),
    ],
)
def test_known_deadlines(hours, start, allowed, due):
    assert hours.after(datetime.fromisoformat(start), timedelta(hours=allowed)) == datetime.fromisoformat(due)


def is_working(hours, moment):
    local = moment.astimezone(hours.zone)
    today, yesterday = (day in hours.days for day in (local.weekday(), (local.weekday() - 1) % 7))
    if hours.start < hours.end:
        return today and hours.start <= local.time() < hours.end
    return today if local.time() >= hours.start else yesterday and local.time() < hours.end


# No shift begins or ends in the small hours that a change of the clocks skips or repeats.
times = st.sampled_from([0, *range(4, 24)]).map(time)
zones = st.sampled_from(["Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "Asia/Kathmandu"])
changes = st.sampled_from([(3, 5), (3, 26), (4, 2), (10, 1), (10, 22), (10, 29)])


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    st.builds(WorkingHours, zones.map(ZoneInfo), st.frozensets(st.integers(0, 6), min_size=1), times, times),
    changes,
    st.integers(0, 400),
    st.integers(1, 60),
)
def test_it_agrees_with_counting_quarters_of_an_hour(hours, day, offset, quarters):
    start = datetime(2026, *day, tzinfo=UTC) + offset * QUARTER
    for direction, worked_out in ((1, hours.after), (-1, hours.before)):
        moment, left = start, quarters
        while left:
            left -= is_working(hours, min(moment, moment + direction * QUARTER))
            moment += direction * QUARTER
        assert worked_out(start, quarters * QUARTER) == moment
