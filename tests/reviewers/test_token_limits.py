"""Tokens that expire or are read-only. test_permissions.py tries them on every route."""

import json
from datetime import UTC, datetime
from io import StringIO

import pytest
import time_machine
from django.core.management import call_command
from django.utils import timezone
from hypothesis import given, settings
from hypothesis import strategies as st

from loose_ends.core.refusals import Invalid
from reviewers.token_expiry import read_expiry
from tests.reviewers.visiting import act, audit, safe_to_retry, settings_page
from tests.support.world import NOON, Caller

at_noon = time_machine.travel(NOON, tick=False)


def issued(person, do="issue_token", **fields):
    return Caller(act(person, "account", do, 200, **fields).text("#token"), person.record)


def test_a_token_works_to_the_end_of_its_day_and_then_says_why_not(world, admin):
    token = issued(world.reviewer, expires="3 March 2026")
    assert "Expires 3 Mar, 23:59:59" in settings_page(world.reviewer, "account").text("#tokens")
    assert audit(admin)[0].endswith("issued, expires 3 Mar 2026, 23:59")
    world.wait(36 * 3600 - 2, sweeping=False)
    token.do(safe_to_retry(world), "claim")
    world.wait(1, sweeping=False)
    assert "expired at 2026-03-03 23:59 UTC" in token.get("/escalations", 401)["detail"]
    assert len(settings_page(world.reviewer, "account").texts("#tokens tbody tr")) == 1
    world.reviewer.get("/escalations")


def test_rotating_keeps_the_limits_and_extends_nothing(world):
    old = issued(world.reviewer, expires="2 days", read_only="on")
    new = issued(
        world.reviewer, "rotate_token", token=world.reviewer.record.tokens.latest("pk").pk, overlap=168
    )
    assert new.do(safe_to_retry(world), "claim", 403)["code"] == "read_only_token"
    old.get("/escalations"), new.get("/escalations")
    world.wait(2 * 24 * 3600, sweeping=False)
    old.get("/escalations", 401), new.get("/escalations", 401)


def test_a_bad_expiry_issues_nothing_and_keeps_the_form(world):
    page = act(world.viewer, "account", "issue_token", 422, expires="3/4/2027", read_only="on")
    assert "3 April 2027 or 4 March 2027" in page.text("[role=alert]")
    assert page.control("Expires")["value"] == "3/4/2027" and page.control("Read-only").has_attr("checked")
    assert world.viewer.record.tokens.count() == 1


def test_the_command_line_sets_both_limits(world):
    out = StringIO()
    call_command("add_reviewer", world.reviewer.email, "--read-only", "--expires", "1h", stdout=out)
    token = Caller(json.loads(out.getvalue())["token"], None)
    token.do(safe_to_retry(world), "claim", 403)
    world.wait(3600, sweeping=False)
    token.get("/escalations", 401)


@at_noon
def test_an_expiry_is_read_as_people_type_it():
    days = (
        "2027-03-31",
        " 31 MARCH  2027 ",
        "Mar 31st, 2027",
        "31/03/2027",
        "3/31/27",
        "31.3.2027",
        "20270331",
    )
    with timezone.override("Asia/Tokyo"):
        assert {read_expiry(each) for each in days} == {datetime(2027, 3, 31, 14, 59, 59, tzinfo=UTC)}
    assert {read_expiry(each) for each in ("365d", "1 Year", "in 12 months")} == {NOON.replace(year=2027)}
    assert read_expiry("2027/04/03").month == read_expiry("4/4/2027").month == 4
    assert read_expiry(" ") is read_expiry("Never") is None


@pytest.mark.parametrize(
    ("why", "texts"),
    [
        ("already passed", ["2026-03-01", "0 days"]),
        ("years away", ["2207-03-31", "99 years"]),
        (
            "with its year",
            ["31 March", "90", "March 2027", "2027-02-30", "soon", "9999 years", "5m", "2027-03-31 9:00"],
        ),
    ],
)
@at_noon
def test_any_other_expiry_is_refused_with_its_cause(why, texts):
    for text in texts:
        with pytest.raises(Invalid, match=why):
            read_expiry(text)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.dates(NOON.date(), NOON.date().replace(year=2036)),
    st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"]),
)
@at_noon
def test_a_day_is_never_taken_for_another(day, spelling):
    try:
        assert read_expiry(day.strftime(spelling)).date() == day
    except Invalid as refusal:
        assert f"{day.day} {day:%B %Y}" in refusal.detail and day.day <= 12
