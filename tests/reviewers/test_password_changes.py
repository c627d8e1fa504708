"""What a changed password or factor does to tokens, and the mail about it."""

from io import StringIO

import pytest
from django.core import mail
from django.core.management import CommandError, call_command
from django.test import Client

from loose_ends.ops.management.commands import changepassword
from reviewers.accounts import password_link
from tests.reviewers.visiting import (
    NEW_PASSWORD,
    act,
    audit,
    is_signed_in,
    mails_to,
    of,
    press,
    send,
    settings_page,
    sign_in,
    turn_on_two_factor,
    visit,
)

NEW = {"password1": NEW_PASSWORD, "password2": NEW_PASSWORD}


@pytest.fixture(autouse=True)
def with_mail(settings):
    settings.EMAIL_ENABLED = True


def run_command(monkeypatch, *arguments, typed=NEW_PASSWORD):
    monkeypatch.setattr(changepassword, "getpass", lambda *_: typed)
    call_command("changepassword", *arguments, stdout=StringIO(), stderr=StringIO())


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("way", ["own", "link", "administrator", "command"])
def test_each_way_to_set_a_password_revokes_tokens_unless_told_not_to(world, admin, monkeypatch, way, keep):
    person, unticked = world.viewer, {"revoke_tokens": []} if keep else {}
    earlier = person.browser()
    if way == "own":
        page = visit(person.browser(), "/accounts/password/")
        press(page, "Change password", oldpassword=person.password, **NEW, **unticked)
    elif way == "link":
        person.record.refresh_from_db()
        press(visit(Client(), password_link(person.record)), "Save and sign in", **NEW, **unticked)
    elif way == "administrator":
        press(settings_page(admin, of(person)), "Reset password", 200, **unticked)
    else:
        run_command(monkeypatch, f" {person.email.upper()}", *["--keep-tokens"] * keep)

    answer = person.get("/escalations", 200 if keep else 401)
    assert keep or "was revoked" in answer["detail"]
    world.reviewer.get("/escalations")
    assert not is_signed_in(earlier)
    sign_in(person.email, NEW_PASSWORD, 200 if way == "administrator" else 302)
    assert f"API tokens: 1 {'kept' if keep else 'revoked'}" in audit(admin)[0]
    [(subject, body)] = mails_to(person)
    assert "password" in subject and NEW_PASSWORD not in body
    assert ("1 API token that still works" if keep else "no API token") in body
    # It is left to the worker, so a mail server that is down cannot fail or delay the change.
    assert mail.outbox == []


def test_the_command_refuses_what_the_pages_refuse(world, admin, monkeypatch):
    act(admin, of(world.reviewer), "deactivate")
    for email, typed, why in [
        (world.viewer.email, "short", "Nothing was changed"),
        (world.reviewer.email, NEW_PASSWORD, "deactivated"),
        ("nobody@example.com", NEW_PASSWORD, "Nobody here"),
    ]:
        with pytest.raises(CommandError, match=why):
            run_command(monkeypatch, email, typed=typed)
    world.viewer.get("/escalations")


def test_each_change_of_a_factor_is_mailed_once(world, admin):
    person = turn_on_two_factor(world.viewer)
    send(person.session, "/accounts/two-factor/codes/new/")
    send(person.session, "/accounts/two-factor/off/")
    world.wait(60, sweeping=False)
    turn_on_two_factor(person, person.session)
    act(admin, of(person), "remove_two_factor")
    act(admin, of(person), "remove_two_factor", 409)
    subjects, bodies = zip(*mails_to(person), strict=True)
    assert [each.removesuffix(" in Loose Ends") for each in subjects] == [
        "Two-factor was turned on",
        "Your recovery codes were replaced",
        "Two-factor was turned off",
        "Two-factor was turned on",
        "Two-factor was removed",
    ]
    assert "2026-03-02 12:00 UTC" in bodies[0] and "from the address 127.0.0.1" in bodies[0]
    assert f"by the administrator {admin.email}" in bodies[-1]
    # The person's page reports on mailed links, and must not take one of these for a link.
    assert not settings_page(admin, of(person)).html.select("#link-mail")
