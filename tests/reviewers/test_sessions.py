"""The list of one's sessions, and what ends them."""

from importlib import import_module

import pytest
from allauth.usersessions.models import UserSession
from django.apps import apps
from django.contrib.auth.base_user import AbstractBaseUser
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from tests.reviewers.visiting import (
    NEW_PASSWORD,
    act,
    audit,
    follow,
    is_signed_in,
    of,
    press,
    send,
    sign_in,
    turn_on_two_factor,
    visit,
)

FIREFOX = "Mozilla/5.0 (Windows NT 10.0; Win64; x64; rv:140.0) Gecko/20100101 Firefox/140.0"
CHANGES = {
    "/accounts/two-factor/off/": {},
    "/accounts/two-factor/codes/new/": {},
    "/accounts/password/": {"password1": NEW_PASSWORD, "password2": NEW_PASSWORD},
}


def opened(person, agent=FIREFOX, address="192.0.2.7"):
    return sign_in(person.email, person.password, 302, {"User-Agent": agent}, REMOTE_ADDR=address).browser


def listed(browser):
    return visit(browser, "/settings/account").texts("#sessions tbody tr")


def copy_of(browser):
    copy = Client()
    copy.cookies["sessionid"] = browser.cookies["sessionid"].value
    return copy


def test_turning_on_two_factor_ends_other_sessions_listed_or_not(world):
    person = world.viewer
    known, unlisted, own = opened(person), person.browser(), opened(person)
    stolen, someone_elses = copy_of(own), opened(world.reviewer)
    turn_on_two_factor(person, own)
    assert [is_signed_in(each) for each in (known, unlisted, stolen)] == [False] * 3
    assert is_signed_in(someone_elses)
    assert listed(own) == ["Firefox on Windows This one 12:00:00 192.0.2.7"]


@pytest.mark.parametrize("path", CHANGES)
def test_changing_a_factor_or_the_password_ends_other_sessions(protected, path):
    protected.record.refresh_from_db()
    other, waiting_for_code = protected.browser(), opened(protected)
    assert is_signed_in(other)
    send(protected.session, path, oldpassword=protected.password, **CHANGES[path])
    assert (is_signed_in(protected.session), is_signed_in(other)) == (True, False)
    assert (
        send(waiting_for_code, "/accounts/two-factor/", code=protected.codes[0]).location
        == "/accounts/login/"
    )


def test_an_administrator_removing_two_factor_ends_every_session(admin, protected):
    act(admin, of(protected), "remove_two_factor")
    assert not is_signed_in(protected.session)


def test_the_list_shows_only_sessions_that_work_and_writes_nothing(world):
    person = world.viewer
    opened(person, address="192.0.2.1")
    world.wait(13 * 24 * 3600, sweeping=False)
    own, left = opened(person), opened(person)
    opened(person, "<script>", ""), opened(world.reviewer), left.post("/accounts/logout/")
    world.wait(2 * 24 * 3600, sweeping=False)
    with CaptureQueriesContext(connection) as queries:
        assert listed(own) == [
            "Firefox on Windows This one 15 Mar, 12:00:00 192.0.2.7",
            "Unknown browser 15 Mar, 12:00:00 Not recorded Sign it out",
        ]
    assert not [each for each in queries if str(each["sql"]).startswith(("INSERT", "UPDATE", "DELETE"))]


def test_a_session_stays_listed_through_a_change_of_the_secret_key(world, settings):
    act(world.viewer, "account", "sign_out_everywhere")
    own, other = opened(world.viewer), opened(world.viewer)
    settings.SECRET_KEY, settings.SECRET_KEY_FALLBACKS = "a new key" * 6, [settings.SECRET_KEY]
    assert len(listed(own)) == 2
    other.get("/accounts/login/")
    settings.SECRET_KEY_FALLBACKS = []
    assert is_signed_in(other) and len(listed(own)) == 2


def test_one_session_can_be_ended_but_only_by_its_owner(world):
    own, other, strangers = opened(world.viewer), opened(world.viewer), opened(world.reviewer)
    page = visit(own, "/settings/account")
    press(page, "Sign it out", 409, session=UserSession.objects.get(user=world.reviewer.record).pk)
    press(page, "Sign it out")
    assert [is_signed_in(each) for each in (own, other, strangers)] == [True, False, True]


def test_signing_out_everywhere_leaves_the_password_and_tokens(world, admin):
    own, unlisted = opened(world.viewer), world.viewer.browser()
    page = follow(press(visit(own, "/settings/account"), "Sign out everywhere"))
    assert page.text("[role=status]") == "You are signed out everywhere."
    assert not is_signed_in(own) and not is_signed_in(unlisted)
    assert len(listed(opened(world.viewer))) == 1
    world.viewer.get("/escalations")
    assert audit(admin)[0].endswith("Signed out: everywhere")


def test_a_session_from_before_the_upgrade_is_kept_listed_and_not_recent(world):
    record, old = world.viewer.record, Client()
    session = old.session
    session.update(
        {
            "_auth_user_id": str(record.pk),
            "_auth_user_backend": "allauth.account.auth_backends.AuthenticationBackend",
            "_auth_user_hash": AbstractBaseUser.get_session_auth_hash(record),
        }
    )
    session.save()
    assert Client().session.session_key  # Nobody is signed in to this one.
    import_module("reviewers.migrations.0004_sessions_and_token_limits").list_open_sessions(apps, None)
    assert listed(old) == ["Unknown browser This one Not recorded Not recorded"]
    assert send(old, "/settings/account", do="issue_token").location.startswith("/accounts/reauthenticate/")
