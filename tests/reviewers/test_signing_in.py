"""Invitations, password reset, two-factor and the limits on guessing."""

import re

import pytest
from django.db import connection
from django.test import Client

from escalations.models import Message
from loose_ends.core.encryption import unseal
from reviewers.models import Reviewer
from tests.reviewers.visiting import (
    NEW_PASSWORD,
    act,
    audit,
    choose_password,
    is_signed_in,
    is_spent,
    of,
    refusal,
    send,
    sign_in,
)


def mailed():
    return [
        (each.email, re.search(r"http\S+", unseal(each.sealed_body))[0]) for each in Message.objects.all()
    ]


def test_an_invitation_works_once_with_no_mail(world, admin):
    link = act(admin, "people", "invite", 200, email=" New@Example.com ").text("#link")
    assert mailed() == []
    assert "already has an account" in refusal(admin, "people", "invite", email="new@example.com")
    assert "12 characters" in choose_password(link, "short", 200).text(".error")
    assert is_signed_in(choose_password(link).browser)
    assert is_spent(link)
    assert is_signed_in(sign_in("new@example.com", NEW_PASSWORD).browser)


@pytest.mark.parametrize("ending", ["time", "reset_password", "deactivate"])
def test_an_invitation_is_mailed_and_ends(world, admin, settings, ending):
    settings.EMAIL_ENABLED = True
    link = act(admin, "people", "invite", 200, email="new@example.com").text("#link")
    assert mailed() == [("new@example.com", link)]
    assert not is_spent(link)
    if ending == "time":
        world.wait(3 * 24 * 3600 + 1, sweeping=False)
    else:
        person = Reviewer.objects.get(email="new@example.com")
        act(admin, f"people/{person.pk}", ending, 200 if ending == "reset_password" else 302)
    assert is_spent(link)


def test_a_reset_goes_by_mail_to_our_own_address_and_ends_other_sessions(world, settings):
    assert b"Ask an administrator" in Client().get("/accounts/password/reset/").content
    settings.EMAIL_ENABLED = True
    earlier = world.viewer.browser()
    for email in (world.viewer.email.upper(), "nobody@example.com"):
        answer = Client().post("/accounts/password/reset/", {"email": email}, follow=True)
        assert b"Check your mail" in answer.content
    [(to, link)] = mailed()
    assert to == world.viewer.email and link.startswith(settings.BASE_URL)
    assert is_signed_in(choose_password(link).browser)
    assert not is_signed_in(earlier)
    sign_in(to, world.viewer.password, 200)


def test_changing_a_password_is_audited(world, admin):
    browser, new = world.viewer.browser(), {"password1": NEW_PASSWORD, "password2": NEW_PASSWORD}
    send(browser, "/accounts/password/", oldpassword=world.viewer.password, **new)
    assert is_signed_in(browser)
    assert re.search("by viewer@example.com .*Password: changed", audit(admin)[0])


def gets_in(person, code):
    browser = sign_in(person.email, person.password).browser
    assert not is_signed_in(browser)
    browser.post("/accounts/two-factor/", {"code": code})
    return is_signed_in(browser)


def test_each_code_signs_in_once(world, admin, protected):
    assert audit(admin)[0].endswith("Two-factor: on")
    assert protected.codes[0].encode() not in protected.session.get("/accounts/two-factor/codes/").content
    world.wait(120)
    codes = ["000000", protected.code(), protected.code(), protected.codes[0], protected.codes[0]]
    assert [gets_in(protected, code) for code in codes] == [False, True, False, True, False]


def test_codes_can_be_replaced_and_two_factor_turned_off(admin, protected):
    send(protected.session, "/accounts/two-factor/codes/new/")
    assert not gets_in(protected, protected.codes[0])
    send(protected.session, "/accounts/two-factor/off/")
    assert is_signed_in(sign_in(protected.email, protected.password).browser)
    assert [entry.split("example.com ")[-1] for entry in audit(admin)[:2]] == [
        "Two-factor: off",
        "Recovery codes: replaced",
    ]


def test_a_new_password_does_not_get_round_two_factor(admin, protected):
    link = act(admin, of(protected), "reset_password", 200).text("#link")
    assert not is_signed_in(choose_password(link).browser)
    act(admin, of(protected), "remove_two_factor")
    assert is_signed_in(sign_in(protected.email, NEW_PASSWORD).browser)


def test_guesses_at_one_account_are_counted_in_the_database_whatever_the_address_or_host(world):
    person = world.viewer
    for n in range(5):
        sign_in(person.email, "wrong", 200, {"Host": f"localhost:{8000 + n}"}, REMOTE_ADDR=f"192.0.2.{n}")
    assert "Too many" in sign_in(person.email, person.password, 200).text("[role=alert]")
    with connection.cursor() as cursor:
        cursor.execute("DELETE FROM reviewers_cache")
    sign_in(person.email, person.password)


@pytest.mark.parametrize(
    ("proxies", "guesser", "is_told_apart"),
    [
        (0, "198.51.100.{}", False),
        (1, "198.51.100.{}, 192.0.2.1", True),
        (2, "198.51.100.{}", False),
        (1, "junk{}", True),
    ],
)
def test_the_clients_address_is_believed_only_from_a_proxy(world, settings, proxies, guesser, is_told_apart):
    settings.ALLAUTH_TRUSTED_PROXY_COUNT = proxies

    def is_stopped(n, forwarded):
        return (
            "Too many"
            in sign_in(f"guess-{n}@example.com", "wrong", 200, {"X-Forwarded-For": forwarded}).text()
        )

    assert [is_stopped(n, guesser.format(n)) for n in range(11)] == [False] * 10 + [True]
    assert is_stopped(11, "192.0.2.2") != is_told_apart
