"""What needs a recent sign-in, and what becomes of a form that was sent without one."""

import pytest
from allauth.mfa.models import Authenticator

from escalations.pages.settings import form_actions
from reviewers.models import Change, Reviewer
from reviewers.sessions import end_all_sessions
from tests.reviewers.visiting import follow, of, press, send, turn_on_two_factor, visit
from tests.support.world import Caller
from transactions.agents import secret_version

TOO_LONG = 15 * 60 + 1
CONFIRM = "/accounts/reauthenticate/"


def asked_to_confirm(world, browser, **typed):
    world.wait(TOO_LONG, sweeping=False)
    return follow(press(visit(browser, "/settings/account"), "Issue a token", **typed))


def test_every_form_that_opens_an_account_waits_for_the_confirmation(world, admin, protected, team, settings):
    settings.CALLBACK_ALLOW = ["127.0.0.1"]
    Reviewer.objects.filter(pk=world.reviewer.record.pk).update(is_active=False)
    browser, agent = turn_on_two_factor(admin).session, f"agents/{world.agent.record.pk}"
    forms = [
        ("account", "issue_token", {}),
        ("account", "rotate_token", {"token": admin.record.tokens.get().pk, "overlap": 1}),
        ("agents", "add", {"name": "new"}),
        (agent, "issue_token", {}),
        (agent, "rotate_token", {"token": world.agent.record.tokens.get().pk, "overlap": 1}),
        (agent, "rotate_secret", {"version": secret_version(world.agent.record), "overlap": 1}),
        ("guide", "add", {"name": "newer"}),
        (agent, "save", {"name": "checkout", "callback_url": "http://127.0.0.1:9/callback"}),
        ("guide", "issue", {"agent": world.agent.record.pk}),
        ("people", "invite", {"email": "new@example.com"}),
        *((of(protected), do, {}) for do in ("reset_password", "remove_two_factor", "unlink", "promote")),
        (of(world.reviewer), "reactivate", {}),
        ("teams", "save", {"name": "Everyone", "provider_group": "staff"}),
        (f"teams/{team.pk}", "save", {"name": team.name, "provider_group": "staff"}),
        ("people", "require_two_factor", {}),
        ("people", "make_two_factor_optional", {}),
    ]
    for path, do, fields in forms:
        world.wait(TOO_LONG, sweeping=False)
        changes = Change.objects.count()
        asked = follow(send(browser, f"/settings/{path}", do=do, **fields))
        offered = follow(press(asked, "Confirm", code=admin.code()))
        assert Change.objects.count() == changes, do
        sent = {each["name"]: each["value"] for each in offered.html.select("#kept input")}
        assert browser.post(f"/settings/{path}", sent).status_code in (200, 302), do
        assert Change.objects.count() > changes, do


def test_the_password_alone_does_not_confirm_someone_with_a_factor(world, protected):
    browser = protected.session
    world.wait(TOO_LONG, sweeping=False)
    before = set(Authenticator.objects.values_list("pk"))
    assert send(browser, CONFIRM, password=protected.password).location.startswith(
        "/accounts/two-factor/again/"
    )
    send(browser, "/accounts/two-factor/again/", 200, code="000000")
    for path in ("two-factor/off/", "two-factor/codes/", "two-factor/codes/new/", "password/"):
        for response in (browser.get(f"/accounts/{path}"), browser.post(f"/accounts/{path}")):
            assert response["Location"].startswith(CONFIRM), path
    assert send(browser, "/settings/account", do="issue_token").location.startswith(CONFIRM)
    assert set(Authenticator.objects.values_list("pk")) == before

    asked = visit(browser, "/accounts/two-factor/off/")
    assert "Nothing was changed" in asked.text()
    press(follow(press(asked, "Confirm", code=protected.codes[0])), "Turn off")
    assert not Authenticator.objects.exists()


def test_a_kept_form_runs_once_with_what_was_typed(world):
    person = world.viewer
    asked = asked_to_confirm(world, person.browser(), token_name="<b>Books", expires="2 days", read_only="on")
    press(asked, "Confirm", 200, password="wrong")
    offered = follow(press(asked, "Confirm", password=person.password))
    second_tab = visit(offered.browser, offered.path)
    assert not visit(person.browser(), offered.path).html.select("#kept")
    assert person.record.tokens.count() == 1

    text = press(offered, "Issue the token", 200).text("#token")
    assert press(offered, "Issue the token", 200).text("#token") == text
    assert "sent already" in press(second_tab, "Issue the token", 409).text("[role=alert]")
    assert "sent already" in visit(offered.browser, offered.path).text("[role=status]")
    _, token = person.record.tokens.order_by("pk")
    assert (token.name, token.read_only, token.valid_until.day) == ("<b>Books", True, 4)
    Caller(text, person.record).get("/escalations")


def test_cancelling_keeps_the_form_but_does_not_let_it_through(world):
    asked = asked_to_confirm(world, world.viewer.browser(), token_name="Books")
    back = visit(asked.browser, asked.html.find("a", string="Cancel")["href"])
    assert back.control("What it is for")["value"] == "Books"
    assert press(back, "Issue the token").location == asked.path


def test_there_is_time_to_fill_in_a_form_that_opened(world):
    browser = world.viewer.browser()
    world.wait(10 * 60 + 1, sweeping=False)
    assert visit(browser, "/accounts/two-factor/on/").text("h1") == "Confirm that it is you"
    send(browser, "/accounts/two-factor/on/", 200, code="000000")


@pytest.mark.parametrize("then", ["https://elsewhere.example/?kept=1", "javascript:alert(1)//?kept=1"])
def test_the_confirmation_leads_only_to_our_own_pages(world, then):
    asked = visit(world.viewer.browser(), f"{CONFIRM}?next={then}")
    assert asked.html.find("a", string="Cancel")["href"] == "/settings/account"
    assert press(asked, "Confirm", password=world.viewer.password).location == "/"


def test_a_session_that_ends_while_its_request_waits_issues_nothing(world, monkeypatch):
    lock = form_actions.changing_access

    def after_a_wait(actor):
        end_all_sessions(Reviewer.objects.get(pk=actor.pk))
        return lock(actor)

    monkeypatch.setattr(form_actions, "changing_access", after_a_wait)
    send(world.viewer.browser(), "/settings/account", do="issue_token")
    assert world.viewer.record.tokens.count() == 1
