"""Signing in through a real OpenID Connect provider on loopback."""

import time

import pytest
import requests
from django.contrib.auth.models import Group
from django.test import Client
from oidc_provider_mock import run_server_in_thread
from oidc_provider_mock._storage import AuthorizationCode

from escalations.models import Message
from loose_ends.core import oidc
from loose_ends.core.errors import SetupError
from loose_ends.core.refusals import Forbidden
from reviewers.models import Identity, Reviewer
from reviewers.oidc import Claims
from tests.escalations.pages.reading import Page
from tests.reviewers.visiting import (
    act,
    audit,
    follow,
    give,
    is_signed_in,
    is_spent,
    of,
    press,
    safe_to_retry,
    send,
    sign_in,
    turn_on_two_factor,
    visit,
)
from tests.support.installation import free_port


@pytest.fixture(scope="module")
def issuer():
    with run_server_in_thread() as server:
        yield f"http://localhost:{server.server_port}"


@pytest.fixture
def configure(settings, monkeypatch, issuer):
    def configure(**variables):
        for name, value in ({"ISSUER": issuer, "CLIENT_ID": "le", "CLIENT_SECRET": "s"} | variables).items():
            monkeypatch.setenv(f"LOOSE_ENDS_OIDC_{name}", value)
        settings.OIDC = oidc.provider()
        settings.SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [settings.OIDC.for_allauth()]}}

    return configure


@pytest.fixture
def arrive(world, configure, issuer):
    configure()

    def arrive(subject, email, status=302, verified=True, form=None, **claims):
        claims |= {"email": email} | ({} if verified is None else {"email_verified": verified})
        requests.put(f"{issuer}/users/{subject}", json=claims, timeout=30).raise_for_status()
        browser = Client()
        there = browser.post("/accounts/oidc/")["Location"]
        assert "code_challenge=" in there
        back = requests.post(there, form or {"sub": subject}, allow_redirects=False, timeout=30)
        assert back.is_redirect
        page = Page(browser, browser.get(back.headers["Location"]), status)
        assert is_signed_in(browser) == (status == 302)
        return page

    return arrive


def test_a_stranger_gets_no_account(arrive):
    assert "has not been invited" in arrive("s1", "new@example.com", 403, groups=["staff"]).text()
    assert not Reviewer.objects.filter(email="new@example.com").exists()


def test_an_address_links_only_when_verified_and_only_once(world, admin, arrive, configure):
    for verified in (False, "false", None):
        assert "not verified" in arrive("s1", world.reviewer.email, 403, verified).text()
    configure(TRUST_EMAIL="true")
    arrive("s1", world.reviewer.email, 403, False)
    arrive("s1", world.reviewer.email.upper(), verified=None)
    assert "another account" in arrive("s2", world.reviewer.email, 403).text()

    browser = arrive("s1", admin.email).browser
    assert world.reviewer.email in Page(browser, browser.get("/")).text(".whoami")
    act(admin, of(world.reviewer), "unlink")
    arrive("s2", world.reviewer.email)


def test_another_issuers_subject_is_somebody_else(admin, arrive):
    Identity.objects.create(reviewer=admin.record, issuer="https://old.example.com", subject="s1")
    arrive("s1", "new@example.com", 403)


def test_groups_fill_and_empty_teams_and_work_is_released(world, admin, team, arrive):
    act(admin, "teams", "save", name="Payments", provider_group="pay-ops")
    give(world, Group.objects.get(name="Payments"))
    browser = arrive("s1", "new@example.com", groups=["staff", "pay-ops"]).browser
    person, escalation = Reviewer.objects.get(email="new@example.com"), safe_to_retry(world)
    act(admin, f"teams/{team.pk}", "add_member", person=person.pk)
    browser.post(f"/escalations/{escalation['id']}/decide/retry", {"revision": escalation["revision"]})
    assert world.manager.read(escalation)["assignee"] == person.email

    arrive("s1", "new@example.com")
    after = world.manager.read(escalation)
    assert (after["assignee"], after["remediation"]["state"]) == (None, "cancelled")
    assert list(person.groups.all()) == [team]
    assert "Team Payments, by the provider's groups" in audit(admin)[0]


def test_a_password_does_not_outlast_linking_except_an_administrators(world, admin, arrive, settings):
    settings.EMAIL_ENABLED = True
    browser = arrive("s1", world.viewer.email).browser
    arrive("s2", admin.email)
    sign_in(admin.email, admin.password)
    sign_in(world.viewer.email, world.viewer.password, 200)
    Client().post("/accounts/password/reset/", {"email": world.viewer.email})
    assert not Message.objects.exists()
    world.wait(12 * 3600 + 1)
    assert not is_signed_in(browser)


def test_a_link_to_choose_a_password_does_not_outlast_being_an_administrator(world, admin, arrive):
    arrive("s1", world.viewer.email)
    act(admin, of(world.viewer), "promote")
    link = act(admin, of(world.viewer), "reset_password", 200).text("#link")
    assert not is_spent(link)
    act(admin, of(world.viewer), "demote")
    assert is_spent(link)


def test_unlinking_signs_that_person_out_and_leaves_an_administrators_password(world, admin, arrive):
    theirs, administrators = arrive("s1", world.viewer.email).browser, arrive("s2", admin.email).browser
    act(admin, of(world.viewer), "unlink")
    assert (is_signed_in(theirs), is_signed_in(administrators)) == (False, True)
    act(admin, of(admin), "unlink")
    assert not is_signed_in(administrators)
    sign_in(admin.email, admin.password)


def through_provider(page, subject):
    """Press the provider's button on the confirmation page, and sign in there."""
    button = page.html.select_one("button[formaction]")
    there = send(page.browser, button["formaction"], next=button["value"]).location
    assert "max_age=60" in there
    back = requests.post(there, {"sub": subject}, allow_redirects=False, timeout=30)
    return visit(page.browser, back.headers["Location"])


def test_someone_with_no_password_confirms_at_the_provider(world, arrive):
    browser = arrive("s1", world.viewer.email).browser
    world.wait(15 * 60 + 1)
    asked = follow(press(visit(browser, "/settings/account"), "Issue a token", token_name="Reports"))
    assert not asked.html.select("input[type=password]")
    assert press(through_provider(asked, "s1"), "Issue the token", 200).text("#token")
    assert world.viewer.record.tokens.latest("pk").name == "Reports"


def test_another_person_at_the_provider_does_not_get_the_kept_form(world, arrive):
    arrive("s2", world.reviewer.email)
    browser = arrive("s1", world.viewer.email).browser
    world.wait(15 * 60 + 1)
    asked = follow(press(visit(browser, "/settings/account"), "Issue a token"))
    page = through_provider(asked, "s2")
    assert world.reviewer.email in page.text(".whoami") and not page.html.select("#kept")


@pytest.mark.parametrize(("minutes", "status"), [(14, 200), (16, 302)])
def test_a_sign_in_is_only_as_recent_as_the_provider_says(world, arrive, monkeypatch, minutes, status):
    monkeypatch.setattr(AuthorizationCode, "get_auth_time", lambda _: int(time.time()) - minutes * 60)
    send(arrive("s1", world.viewer.email).browser, "/settings/account", status, do="issue_token")


def test_required_two_factor_is_left_to_the_provider_unless_there_is_a_password(world, admin, arrive):
    theirs, other = arrive("s1", world.viewer.email).browser, world.person("other", admin=True)
    press(visit(turn_on_two_factor(admin).session, "/settings/people"), "Require two-factor")
    assert is_signed_in(theirs)
    arrive("s1", world.viewer.email)
    assert world.viewer.email not in visit(admin.session, "/settings/people").texts("#lacking a")
    Identity.objects.create(reviewer=other.record, issuer=Identity.objects.get().issuer, subject="s2")
    assert other.email in visit(admin.session, "/settings/people").texts("#lacking a")


def test_a_deactivated_person_stays_out(world, admin, arrive):
    arrive("s1", world.viewer.email)
    for subject, person in (("s1", world.viewer), ("s2", world.reviewer)):
        act(admin, of(person), "deactivate")
        assert "deactivated" in arrive(subject, person.email, 403).text()
    assert Identity.objects.count() == 1


def test_a_refusal_a_stray_answer_or_an_outage_gets_a_page_of_ours(arrive, configure):
    assert "refused" in arrive("s1", "new@example.com", 400, form={"action": "deny"}).text()
    assert Client().get("/accounts/oidc/callback/?code=1&state=2").status_code == 400
    configure(ISSUER=f"http://127.0.0.1:{free_port()}")
    assert "not answering" in Page(None, Client().post("/accounts/oidc/"), 502).text()


def test_claims_from_two_sources_are_not_mixed():
    id_token = {"iss": "i", "sub": "1", "email": "a@example.com", "email_verified": True, "roles": "ops"}
    claims = Claims.read(id_token, {"sub": "1", "email": "b@example.com"}, "roles", False)
    assert (claims.email_is_verified, claims.groups) == (False, {"ops"})
    with pytest.raises(Forbidden):
        Claims.read(id_token, {"sub": "2"}, "roles", False)


@pytest.mark.parametrize(
    ("name", "value"), [("CLIENT_ID", " "), ("ISSUER", "http://example.com"), ("TRUST_EMAIL", "maybe")]
)
def test_a_bad_variable_is_named(configure, name, value):
    with pytest.raises(SetupError, match=f"LOOSE_ENDS_OIDC_{name}"):
        configure(**{name: value})
