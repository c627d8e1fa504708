"""An administrator requiring two-factor. test_permissions.py tries every route without it."""

import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.reviewers.visiting import (
    choose_password,
    follow,
    is_signed_in,
    of,
    press,
    refusal,
    send,
    settings_page,
    sign_in,
    turn_on_two_factor,
    visit,
)

SET_UP = "/accounts/two-factor/on/"


@pytest.fixture
def people_page(admin):
    browser = turn_on_two_factor(admin).session
    return lambda: visit(browser, "/settings/people")


def test_an_administrator_must_have_it_first(admin):
    assert "turn it on for yourself" in settings_page(admin, "people").text("#two-factor")
    assert "for yourself first" in refusal(admin, "people", "require_two_factor")


def test_those_who_lack_it_are_signed_out_and_led_through_its_set_up(world, admin, protected, people_page):
    person = world.reviewer
    earlier = person.browser()
    press(people_page(), "Require two-factor")
    assert [is_signed_in(each) for each in (earlier, protected.session, admin.session)] == [False, True, True]
    assert "optional" in visit(admin.session, "/settings/audit").texts(".records > li")[0]
    person.get("/escalations")
    lacking = people_page().texts("#lacking a")
    assert person.email in lacking and protected.email not in lacking
    assert len(people_page().texts(".badge.warn")) == len(lacking)

    browser = sign_in(person.email, person.password).browser
    world.wait(3600, sweeping=False)
    page = follow(press(visit(browser, "/"), "Confirm", password=person.password))
    assert page.path == SET_UP and "requires two-factor" in page.text()
    turn_on_two_factor(person, browser)
    assert is_signed_in(browser) and person.email not in people_page().texts("#lacking a")


def test_their_tokens_can_be_revoked_too(world, protected, people_page):
    press(people_page(), "Require two-factor", revoke_tokens="on")
    world.reviewer.get("/escalations", 401)
    protected.get("/escalations")


def test_no_way_in_or_out_of_two_factor_escapes_it(world, admin, protected, people_page):
    other = turn_on_two_factor(world.reviewer)
    press(people_page(), "Require two-factor")
    invited = choose_password(
        press(people_page(), "Invite", 200, email="new@example.com").text("#link")
    ).browser
    press(visit(protected.session, "/accounts/two-factor/off/"), "Replace")
    send(admin.session, f"/settings/{of(other)}", do="remove_two_factor")
    browsers = invited, protected.session, sign_in(other.email, other.password).browser
    assert [visit(each, "/").path for each in browsers] == [SET_UP] * 3
    press(people_page(), "Make it optional")
    assert [visit(each, "/").path for each in browsers] == ["/"] * 3


@pytest.mark.parametrize("required", [False, True])
def test_the_inbox_makes_no_query_about_it(world, admin, people_page, required):
    if required:
        press(people_page(), "Require two-factor")
    browser = admin.session if required else world.viewer.browser()
    with CaptureQueriesContext(connection) as queries:
        assert browser.get("/").status_code == 200
    assert not [each for each in queries if re.search("signinpolicy|mfa_|usersession", str(each["sql"]))]
