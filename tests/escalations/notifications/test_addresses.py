"""A queue's addresses, through the real apprise runner to a loopback webhook."""

import subprocess
import sys

from django.apps import apps
from django.core import serializers

from escalations.models import Address
from escalations.notifications.sending import notify
from tests.escalations.notifications.listening import SECRET, Webhook
from tests.escalations.notifications.test_recipients import miss_deadline
from tests.escalations.notifications.test_sending import said
from tests.escalations.pages.reading import Page
from tests.support.world import handoff

PAGE = "/settings/queues/payments/notifications"


def set_addresses(world, *urls, status=200, **more):
    return world.manager.call("PATCH", "/queues/payments", {"notify": list(urls), **more}, status)


def submit(world, status=302, **posted):
    browser = world.manager.browser()
    return Page(browser, browser.post(PAGE, {"do": "add"} | posted), status)


def test_a_webhook_gets_inert_words_and_its_url_is_never_seen_again(world, webhook, caplog):
    answer = set_addresses(world, f" {webhook.url}\n", webhook.url)
    escalation = world.agent.hand_over(handoff(title="<!channel> @everyone [pay](https://evil.example)"))
    world.reviewer.do(escalation, "notes", text="@viewer look")
    webhook.status = 500
    notify()
    webhook.status = 204
    world.wait(2)
    notify()

    failed, post = webhook.posts
    assert failed == post
    assert (
        post["title"]
        == "[payments] New: \u2039!channel\u203a \uff20everyone \uff3bpay\uff3d(https[:]//evil[.]example)"
    )
    assert post["message"].endswith(f"Check first: a retry could do it twice.\n{escalation['url']}")
    [name] = answer["addresses"]
    assert said(world, escalation) == [
        "A notification to a chat or pager failed, and will be tried again. "
        f"It was for {name}. The service answered 500.",
        f"A notification to a chat or pager went through on a later try. It was for {name}.",
    ]
    stored = "".join(serializers.serialize("json", model.objects.all()) for model in apps.get_models())
    shown = [answer, world.manager.get("/queues/payments"), Page.open(world.manager, PAGE).html, caplog.text]
    assert f'"notify": ["{name}"]' in stored.replace('\\"', '"')
    assert SECRET not in f"{stored}{shown}"


def test_a_private_address_is_refused_at_saving_and_nothing_else_changes(world, webhook, settings):
    settings.CALLBACK_ALLOW = []
    port = webhook.server_port
    urls = [
        webhook.url,
        f"ntfy://localhost:{port}/{SECRET}?mode=private",
        "syslog://",
        f"mmost://[::1]:{port}/a",
    ]
    refusal = set_addresses(world, *urls, status=422, start_within_seconds=5)
    assert [(e["path"], "LOOSE_ENDS_CALLBACK_ALLOW" in e["detail"]) for e in refusal["errors"]] == [
        ("notify[0]", True),
        ("notify[1]", True),
        ("notify[2]", False),
        ("notify[3]", True),
    ]
    assert SECRET not in str(refusal)
    assert world.manager.get("/queues/payments")["start_within_seconds"] == 3600
    assert not Address.objects.exists() and webhook.bodies == []
    assert "limit" in set_addresses(world, *[webhook.url] * 11, status=422)["detail"]
    assert "one URL" in set_addresses(world, f"{webhook.url} {webhook.url}", status=422)["detail"]


def test_the_guard_is_applied_again_at_sending_and_no_redirect_or_proxy_is_used(
    world, webhook, settings, monkeypatch
):
    with Webhook().listening() as elsewhere:
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{elsewhere.server_port}")
        set_addresses(world, f"{webhook.url}?redirect=yes")
        webhook.status, webhook.headers = 307, {"Location": f"http://127.0.0.1:{elsewhere.server_port}/"}
        escalation = world.agent.hand_over(handoff())
        notify()
        settings.CALLBACK_ALLOW = []
        world.wait(2)
        notify()
    assert (len(webhook.bodies), elsewhere.bodies) == (1, [])
    redirected, blocked = said(world, escalation)
    assert redirected.endswith("The service answered 307. Redirects are not followed.")
    assert "LOOSE_ENDS_CALLBACK_ALLOW" in blocked and "127.0.0.1" not in blocked


def test_the_apprise_runner_has_no_other_way_out(webhook):
    program = (
        "import socket; from escalations.notifications.apprise_runner.address_guard import confine, exchange;"
        f"confine(exchange); socket.create_connection(('127.0.0.1', {webhook.server_port}))"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert "socket.connect is not allowed here" in done.stderr


def test_a_storm_makes_one_short_post(world, webhook):
    set_addresses(world, webhook.url)
    for _ in range(12):
        world.agent.hand_over(handoff(title="A long title " * 30))
    notify()
    [post] = webhook.posts
    assert post["title"] == "[payments] 12 cases arrived"
    assert post["message"].endswith("And 10 more: http://127.0.0.1:8000/?queue=payments")
    assert len(post["title"] + post["message"]) < 1000


def test_a_manager_adds_tests_narrows_and_removes_an_address(world, webhook):
    for path in (PAGE, "/settings/queues/payments"):
        assert "No mail is sent" in Page.open(world.manager, path).text()
    refused = submit(world, 422, url="mailto://h.example", name="Pager", topics="deadline")
    assert "mailto:// cannot be used" in refused.text(".error")
    assert refused.control("Name")["value"] == "Pager"
    assert [box["value"] for box in refused.html.select("[checked]")] == ["deadline"]

    submit(world, url=webhook.url, name="Pager", topics=["arrival", "deadline"])
    address = Address.objects.get().pk
    webhook.status = 403
    for _ in range(2):
        submit(world, do="test", address=address)
    assert "Sending the test" in Page.open(world.manager, PAGE).text()
    notify()
    assert "Test failed 12:00:00 The service answered 403." in Page.open(world.manager, PAGE).text()

    webhook.status = 200
    submit(world, do="save", address=address, topics="deadline")
    set_addresses(world, webhook.url)
    world.wait(60)
    miss_deadline(world.agent.hand_over(handoff()), world.manager)
    notify()
    assert [(post["title"], post["type"]) for post in webhook.posts] == [
        ("[payments] A test from Loose Ends", "warning"),
        ("[payments] Deadline missed: A charge timed out (reminder 1, 1 s late)", "failure"),
    ]
    assert "Last message sent" in Page.open(world.manager, PAGE).text()

    for do in ("test", "save", "remove"):
        world.outsider.browser().post(
            "/settings/queues/support/notifications", {"do": do, "address": address}
        )
    notify()
    assert (len(webhook.posts), "deadline" in Address.objects.get().muted) == (2, False)
    submit(world, do="remove", address=address)
    assert world.manager.get("/queues/payments")["addresses"] == []


def test_an_address_stored_under_another_secret_key_says_so(world, webhook, settings):
    set_addresses(world, webhook.url)
    settings.SECRET_KEY = "another-" * 5
    escalation = world.agent.hand_over(handoff())
    notify()
    [failure] = said(world, escalation)
    assert "LOOSE_ENDS_SECRET_KEY" in failure


def test_a_person_learns_whether_mail_reaches_them(world, mail, settings):
    world.viewer.browser().post("/settings/notifications", {"do": "test"})
    assert mail.reached() == ["viewer"]
    assert "Test sent" in Page.open(world.viewer, "/settings/notifications").text()
    settings.EMAIL_ENABLED = False
    assert "No mail is sent" in Page.open(world.viewer, "/settings/notifications").text()
