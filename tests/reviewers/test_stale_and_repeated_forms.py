"""Settings forms that are sent late, or twice."""

import pytest
from django.db import connection

from escalations.models import Message
from reviewers.models import Change, Reviewer
from tests.reviewers.visiting import act, give, is_spent, of, press, settings_page
from transactions.models import Agent

SAVE = "Save all changes"


def test_a_stale_queue_form_does_not_bring_back_a_removed_owner(world, admin):
    stale = settings_page(admin, "queues/payments")
    admin.call("PATCH", "/queues/payments", {"owner": world.colleague.email, "chain": [world.viewer.email]})
    act(admin, of(world.manager), "remove_grant", queue=world.queue.pk)
    press(stale, SAVE, claim_lapses_seconds="2 h")
    saved = admin.get("/queues/payments")
    assert (saved["owner"], saved["chain"]) == (world.colleague.email, [world.viewer.email])
    assert saved["claim_lapses_seconds"] == 7200
    world.manager.get("/queues/payments", 404)


def test_when_both_changed_a_field_the_second_is_told_and_loses_nothing(world, admin):
    stale = settings_page(admin, "queues/payments")
    press(settings_page(world.manager, "queues/payments"), SAVE, high_claim="20 min", low_claim="9 h")
    refused = press(stale, SAVE, 409, high_claim="25 min", per_escalation="2")
    assert "changed “Time to claim, high” to 20 min" in refused.text("main [role=alert]")
    assert admin.get("/queues/payments")["looks"]["per_escalation"] == 0
    press(refused, SAVE)
    saved = admin.get("/queues/payments")
    assert [saved["deadlines"][each]["claim_seconds"] for each in ("high", "low")] == [1500, 9 * 3600]
    assert saved["looks"]["per_escalation"] == 2


def test_edits_in_two_sections_are_saved_together_or_both_kept(world):
    page = settings_page(world.manager, "queues/payments")
    refused = press(page, SAVE, 422, per_escalation="3", from_amount="500")
    assert world.manager.get("/queues/payments")["looks"]["per_escalation"] == 0
    assert refused.texts("h2:has(.badge)") == ["Automatic checks Not saved", "Second approval Not saved"]
    press(refused, SAVE, from_amount="EUR 500")
    saved = world.manager.get("/queues/payments")
    assert (saved["looks"]["per_escalation"], saved["second_approval"]["from_amount"]) == (3, {"EUR": "500"})


def test_a_stale_form_of_an_agent_or_a_team_keeps_the_newer_name(world, admin, team):
    agent = f"agents/{world.agent.record.pk}"
    for path, other in (
        (agent, {"queue": world.other_queue.pk}),
        (f"teams/{team.pk}", {"provider_group": "x"}),
    ):
        first, second = settings_page(admin, path), settings_page(admin, path)
        press(settings_page(admin, path), "Save", name="newer")
        press(first, "Save", **other)
        assert "“Name” to newer" in press(second, "Save", 409, name="mine").text("main [role=alert]")
        assert settings_page(admin, path).text("h1") == "newer"
    assert Agent.objects.get(name="newer").queue == world.other_queue


def test_a_stale_form_that_is_refused_and_corrected_keeps_the_newer_change(world, admin):
    path = f"agents/{world.agent.record.pk}"
    stale = settings_page(admin, path)
    press(settings_page(admin, path), "Save", name="newer", queue=world.other_queue.pk)
    refused = press(stale, "Save", 422, callback_url="not an address")
    press(refused, "Save", callback_url="")
    saved = Agent.objects.get(pk=world.agent.record.pk)
    assert (saved.name, saved.queue) == ("newer", world.other_queue)


def test_a_stale_form_does_not_give_back_access(world, admin):
    give(world, world.colleague, "manager")
    changing = settings_page(admin, f"queues/payments/grants?holder=person-{world.colleague.record.pk}")
    promoting = settings_page(admin, of(world.colleague))
    act(admin, of(world.colleague), "remove_grant", queue=world.queue.pk)
    for button in ("Save", "Make owner"):
        assert "Somebody changed this" in press(changing, button, 409).text("main [role=alert]")
    world.colleague.get("/queues/payments", 404)
    act(admin, of(world.colleague), "deactivate")
    press(promoting, "Make administrator", 409)


def test_stale_notification_choices_are_refused(world):
    stale = settings_page(world.reviewer, "notifications")
    press(settings_page(world.reviewer, "notifications"), "Save", least_severity="high")
    assert press(stale, "Save", 409).text("option[selected]") == "High and critical"


@pytest.mark.parametrize(
    ("path", "button", "typed"),
    [
        ("agents", "Add agent", {"name": "billing"}),
        ("people", "Invite", {"email": "new@example.com"}),
        ("agents/{agent}", "Rotate", {}),
        ("agents/{agent}", "Rotate the secret", {}),
        ("agents/{agent}", "Issue a token", {}),
        ("account", "Issue a token", {}),
        ("people/{person}", "Reset password", {}),
        ("guide", "Show a curl line with a new token", {}),
    ],
)
def test_a_form_sent_twice_acts_once_and_shows_the_same_secret(world, admin, settings, path, button, typed):
    settings.EMAIL_ENABLED = True
    page = settings_page(admin, path.format(agent=world.agent.record.pk, person=world.viewer.record.pk))
    secrets = press(page, button, 200, **typed).texts(".secrets pre")
    done = Change.objects.count(), Message.objects.count()
    assert press(page, button, 200, **typed).texts(".secrets pre") == secrets
    assert not (secrets[0].startswith("http") and is_spent(secrets[0]))

    world.wait(301, sweeping=False)
    press(page, button, **typed)
    assert "nothing was repeated" in page.browser.get(page.path).content.decode()
    assert (Change.objects.count(), Message.objects.count()) == done


def test_a_link_or_a_queue_that_is_sent_twice_is_added_once(world, admin):
    links, queues = settings_page(admin, "queues/payments/runbooks"), settings_page(admin, "queues")
    before = Change.objects.count()
    for _ in range(2):
        press(links, "Add the link", source="order", label="Shop", url="https://shop.example.com/{}")
        press(queues, "Add queue", slug="refunds")
    assert (world.queue.link_templates.count(), Change.objects.count()) == (1, before + 2)


def test_a_secret_is_not_stored_in_clear_or_shown_to_another_session(world, admin):
    page = settings_page(admin, "agents")
    token = press(page, "Add agent", 200, name="billing").text("#token")
    with connection.cursor() as cursor:
        cursor.execute("SELECT decode(value, 'base64') FROM reviewers_cache")
        stored = [bytes(value) for (value,) in cursor.fetchall()]
    assert stored and not any(token.encode() in value for value in stored)
    page.browser = admin.browser()
    press(page, "Add agent", 302, name="billing")
    shown = str(page.browser.get("/settings/agents").content)
    assert "nothing was repeated" in shown and token not in shown


def test_a_new_page_or_a_corrected_form_acts_again(world, admin):
    first = press(settings_page(admin, "account"), "Issue a token", 200)
    assert press(first, "Issue a token", 200).text("#token") != first.text("#token")
    page = settings_page(admin, "people")
    for email in ("a@example.com", "b@example.com"):
        press(page, "Invite", 200, email=email)
        assert Reviewer.objects.filter(email=email).exists()
