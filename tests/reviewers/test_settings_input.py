"""What settings forms accept, refuse, warn about and ask first."""

import random
from decimal import Decimal

import pytest
from django.test import Client

from escalations.notifications.sending import notify
from escalations.pages.settings.amounts import AmountsField
from reviewers.models import Reviewer
from tests.escalations.notifications.conftest import mailbox  # noqa: F401
from tests.escalations.pages.reading import Page
from tests.reviewers.test_settings import close
from tests.reviewers.visiting import act, audit, choose_password, of, press, send, settings_page
from tests.support.world import handoff

SAVE = "Save all changes"


def preview(admin, status, **typed):
    return press(settings_page(admin, "routing/rule"), "Preview", status, name="R", queue="support", **typed)


@pytest.mark.parametrize(
    ("typed", "why"),
    [
        ("EUR 1.000", "“EUR 1.000” is ambiguous. Write either “EUR 1000” or “EUR 1”."),
        ("1,000 eur", "“1,000 eur” is ambiguous"),
        ("KWD 1.255", "“KWD 1255” or “KWD 1.2550”"),
        ("EURO 1000", "EURO is not a known currency, and no case has used it. Did you mean EUR?"),
        ("$500", "Several currencies use $"),
        ("EUR 1,00,0", "separators in “EUR 1,00,0” are unclear"),
        ("EUR -5", "negative"),
        ("EUR 5k", "“EUR 5k” is not understood"),
        ("EUR 5\n€6", "EUR is given twice"),
    ],
)
def test_an_unclear_amount_is_refused_by_name_in_every_field(world, admin, typed, why):
    assert why in preview(admin, 422, from_amount=typed).text(".error")
    assert why in press(settings_page(admin, "queues/payments"), SAVE, 422, from_amount=typed).text(".error")


def test_clear_amounts_are_read_as_they_are_meant():
    field, draw = AmountsField(), random.Random(1)
    typed = "€1 000; JPY 80,000; 12,50 usd; gbp 1.000.000; CHF 0.500"
    assert field.clean(typed) == {
        "EUR": "1000",
        "JPY": "80000",
        "USD": "12.50",
        "GBP": "1000000",
        "CHF": "0.500",
    }
    for _ in range(500):
        amount = Decimal(draw.randrange(10 ** draw.randint(1, 11))).scaleb(-2)
        group, point = draw.choice([",.", ".,", " ,", " .", "'.", ("", ","), ("", ".")])
        text = f"{amount:,.2f}".translate(str.maketrans({",": group, ".": point}))
        assert Decimal(field.clean(f"EUR {text}")["EUR"]) == amount
        stored = amount.scaleb(-1)
        assert Decimal(field.clean(field.prepare_value({"EUR": f"{stored:f}"}))["EUR"]) == stored


def test_a_currency_that_agents_use_is_accepted_and_an_unknown_agent_is_not(world, admin):
    preview(admin, 422, from_amount="USDC 100")
    world.agent.hand_over(handoff(transaction={"amount": {"value": "500", "currency": "USDC"}}))
    assert "1 of the last 1" in preview(admin, 200, from_amount="usdc 100", agent="checkout").text("#preview")
    assert "no agent called “chekout”" in preview(admin, 422, agent="chekout").text(".error")


def test_a_rule_from_the_api_is_marked_and_survives_editing(world, admin):
    match = {"agent": "later", "from_amount": {"EUR": "1.000", "EURO": "5"}}
    admin.call("PUT", "/routing", {"rules": [{"name": "Old", "queue": "support", "match": match}]})
    listed = settings_page(admin, "routing").text("tbody")
    assert "later (no such agent)" in listed and "EUR 1.00 or EURO 5 (not a standard currency)" in listed
    press(press(settings_page(admin, "routing/rule?n=1"), "Preview", 200, name="New"), "Save the rule")
    assert admin.get("/routing")["rules"][0]["match"] == match | {"from_amount": {"EUR": "1.00", "EURO": "5"}}


def test_working_hours_need_a_severity_and_unticking_turns_them_off(world):
    refused = press(settings_page(world.manager, "queues/payments"), SAVE, 422, start="08:00")
    assert "Tick at least one severity" in refused.text("#hours .error")
    press(refused, SAVE, severities="low")
    assert world.manager.get("/queues/payments")["working_hours"]["start"] == "08:00"
    press(settings_page(world.manager, "queues/payments"), SAVE, severities=[])
    assert audit(world.manager)[0].endswith("08:00 to 17:00 in UTC, for low severity to off")


def test_erasing_sooner_asks_first_with_a_count(world):
    close(world.reviewer, world.agent.hand_over(handoff()))
    world.wait(3 * 86400)
    asked = press(settings_page(world.manager, "queues/payments"), SAVE, 409, retention_days="2")
    assert "affects 1 case at once. Erasing cannot be undone" in asked.text("#question")
    assert world.manager.get("/queues/payments")["retention_days"] == 0
    press(asked, "Save and erase")
    press(settings_page(world.manager, "queues/payments"), SAVE, retention_days="30")
    assert audit(world.manager)[0].endswith("Erase closed cases after: changed from 2 days to 30 days")


@pytest.mark.parametrize("where", ["leaver", "queue"])
def test_a_queue_goes_to_someone_who_never_signed_in_only_after_a_warning(world, admin, where):
    new = world.person("new").email
    path, button, field = (
        (of(world.manager), "Deactivate", "successor")
        if where == "leaver"
        else ("queues/payments", SAVE, "owner")
    )
    page = settings_page(admin, path)
    assert f"{new} (has never signed in)" in page.texts(f"[name={field}] option")
    asked = press(page, button, 409, **{field: new})
    assert f"{new} has never signed in" in asked.text("#question")
    assert admin.get("/queues/payments")["owner"] == world.manager.email
    press(asked, "Make them the owner anyway")
    assert f"{new} Has never signed in" in settings_page(admin, "queues").text("tbody")


def test_an_invitation_that_the_mail_server_refused_is_shown(world, admin, mailbox):  # noqa: F811
    mailbox.refusals["typo@example.com"] = "550 No such user"
    page = act(admin, "people", "invite", 200, email="typo@example.com")
    assert "Sending the email" in page.text("#link-mail")
    act(admin, "people", "invite", 200, email="fine@example.com")
    with mailbox.listening():
        notify()
    typo, fine = (f"people/{Reviewer.objects.get(email=f'{n}@example.com').pk}" for n in ("typo", "fine"))
    assert "refused typo@example.com with code 550" in settings_page(admin, typo).text("#link-mail")
    assert "Email sent" in settings_page(admin, fine).text("#link-mail")
    assert settings_page(admin, "people").texts("th:has(.bad)") == [
        "typo@example.com Invited Invitation not delivered"
    ]
    choose_password(page.text("#link"))
    assert settings_page(admin, "people").texts("th:has(.bad)") == []


def test_access_is_given_from_a_persons_or_a_teams_page(world, admin, team):
    press(settings_page(admin, of(world.outsider)), "Give access", queue=world.queue.pk, kinds="verify")
    assert "payments Reviewer · only Check again" in settings_page(world.outsider, "account").text("#grants")
    press(settings_page(admin, f"teams/{team.pk}"), "Give access", queue=world.queue.pk, role="viewer")
    page = settings_page(admin, f"teams/{team.pk}")
    assert "payments" not in page.texts("#grant option")
    assert audit(world.manager)[0].endswith(
        "Access of team On call to payments · by admin@example.com Role: viewer"
    )


def test_the_audit_has_no_field_names_json_or_utc(world, admin):
    typed = {"high_claim": "20 min", "kinds": "compensate", "from_amount": "EUR 500", "every_seconds": "1 h"}
    press(settings_page(admin, "queues/payments"), SAVE, **typed)
    press(preview(admin, 200, reason="unknown_outcome", from_amount="EUR 9"), "Save the rule")
    press(settings_page(admin, "notifications"), "Save", topics="arrival")
    press(settings_page(admin, f"agents/{world.agent.record.pk}"), "Rotate", 200)
    browser = admin.browser()
    browser.cookies["zone"] = "Asia/Tokyo"
    text = Page(browser, browser.get("/settings/audit")).text(".records")
    for words in (
        "Time to claim, high severity: changed from 15 min to 20 min",
        "Second approval always for: changed from none to Undo",
        "Time between checks: changed from 10 min to 1 h",
        "Rule “R”: send to support when the reason is No clear answer and the amount is at least EUR 9",
        "2026, 21:00",
    ):
        assert words in text
    assert not {"_", "{", "["} & set(text) and "UTC" not in text


@pytest.mark.parametrize(
    ("headers", "cause"),
    [
        ({"Origin": "null"}, "Referrer-Policy: no-referrer"),
        (
            {"Origin": "https://ends.example.com"},
            "came from https://ends.example.com, but Loose Ends is set up",
        ),
        ({"Origin": "https://other.example.com", "Sec-Fetch-Site": "cross-site"}, "sent from another site"),
        ({"X-Forwarded-Proto": "https"}, "neither an Origin nor a Referer"),
        ({"X-Forwarded-Proto": "https", "Referer": "https://else.example.com/"}, "a Referer other than"),
        ({}, "without its cookie"),
        ({"Cookie": f"csrftoken={'a' * 32}"}, "It has expired"),
    ],
)
def test_a_refused_form_names_the_cause(world, settings, headers, cause):
    settings.SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    assert cause in send(Client(enforce_csrf_checks=True), "/accounts/login/", 403, headers).text("#failure")
