"""Incidents in a real Alertmanager, judged by what its webhook receiver is told."""

from datetime import datetime, timedelta

import pytest

from escalations.models import Address
from tests.escalations.notifications.listening import Webhook
from tests.escalations.notifications.pagers import PASSWORD, Alertmanager, fail, work
from tests.escalations.notifications.test_addresses import PAGE, set_addresses, submit
from tests.escalations.notifications.test_sending import said
from tests.escalations.pages.reading import Page
from tests.support.installation import free_port


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Webhook().listening() as receiver:
        alertmanager = Alertmanager(tmp_path_factory.mktemp("alertmanager"), receiver)
        try:
            alertmanager.start()
            yield alertmanager
        finally:
            alertmanager.kill()


@pytest.fixture
def alertmanager(running, settings):
    settings.CALLBACK_ALLOW = ["127.0.0.1"]
    return running


def stays_quiet(alertmanager, title, *, beside):
    """Whether nothing is heard of `title` while the alert called `beside` is repeated."""

    def wait_for_repeats():
        alertmanager.wait_for(beside, more_than=len(alertmanager.heard(beside)) + 1)

    wait_for_repeats()
    before = len(alertmanager.heard(title))
    wait_for_repeats()
    return len(alertmanager.heard(title)) == before and not alertmanager.heard(title, "resolved")


def silences(alertmanager, alert):
    found = alertmanager.get(f"silences?filter=incident={alert['labels']['incident']}")
    return [each for each in found if each["status"]["state"] == "active"]


def test_an_outage_fires_once_is_silenced_by_a_claim_and_resolves_with_its_last_case(world, alertmanager):
    assert "Alertmanager" in set_addresses(world, f"{alertmanager.url}/?team=money")["addresses"][0]
    first, second = (fail(world, title="Outage", severity="high") for _ in range(2))
    fail(world, "Declined", title="Bystander")
    work(world)
    alert = alertmanager.wait_for("Outage")
    labels = {"alertname": "LooseEnds", "queue": "payments", "severity": "error", "team": "money"}
    assert alert["labels"] == labels | {"incident": alert["labels"]["incident"]}
    assert alert["annotations"]["summary"] == "[payments] New: Outage (and 1 more)"
    assert len(Page.open(world.reviewer, alert["generatorURL"]).html.select('a[href^="/escalations/"]')) >= 2

    world.reviewer.do(first, "claim")
    work(world)
    world.agent.do(first, "withdraw")
    work(world, 60)
    assert stays_quiet(alertmanager, "Outage", beside="Bystander")
    assert len(silences(alertmanager, alert)) == 1

    world.agent.do(second, "withdraw")
    work(world)
    alertmanager.wait_for("Outage", "resolved")
    assert {each["fingerprint"] for each in alertmanager.heard("Outage")} == {alert["fingerprint"]}
    assert silences(alertmanager, alert) == []


def test_after_it_loses_its_data_what_is_unclaimed_fires_and_what_is_claimed_does_not(world, alertmanager):
    set_addresses(world, alertmanager.url)
    claimed, waiting = fail(world, title="Taken"), fail(world, "Declined", title="Waiting")
    work(world)
    world.reviewer.do(claimed, "claim")
    work(world)
    alertmanager.kill()
    try:
        work(world, 60)
    finally:
        alertmanager.receiver.bodies.clear()
        alertmanager.start()
    work(world, 2)
    assert stays_quiet(alertmanager, "Taken", beside="Waiting")
    assert alertmanager.heard("Taken") == []
    assert [each.split(".")[0] for each in said(world, waiting)] == [
        "A notification to a chat or pager failed, and will be tried again",
        "A notification to a chat or pager went through on a later try",
    ]
    for each in alertmanager.get("alerts"):
        lasts = datetime.fromisoformat(each["endsAt"]) - datetime.fromisoformat(each["updatedAt"])
        assert timedelta(hours=3) < lasts <= timedelta(hours=4)


def test_a_cluster_is_kept_up_to_date_while_one_host_is_down_and_our_clock_is_ahead(world, alertmanager):
    world.clock.shift(timedelta(days=20 * 365))
    set_addresses(world, alertmanager.url.replace("@127", f"@127.0.0.1:{free_port()},127"))
    escalation = fail(world, title="Clustered")
    work(world)
    alertmanager.wait_for("Clustered")
    assert "Host 1 of 2: The connection was refused." in Page.open(world.manager, PAGE).text()
    world.agent.do(escalation, "withdraw")
    work(world, 2)
    alertmanager.wait_for("Clustered", "resolved")


def test_a_claim_can_resolve_the_alert_instead(world, alertmanager):
    set_addresses(world, f"{alertmanager.url}?claim=resolve")
    escalation = fail(world, title="Forwarded")
    work(world)
    alertmanager.wait_for("Forwarded")
    world.reviewer.do(escalation, "claim")
    work(world)
    alert = alertmanager.wait_for("Forwarded", "resolved")
    assert alert["annotations"]["summary"] == "[payments] Still open: Forwarded"


def test_a_test_fires_and_resolves_and_the_usual_mistakes_are_named(world, alertmanager):
    def result_for(url):
        set_addresses(world, url)
        submit(world, do="test", address=Address.objects.get().pk)
        work(world)
        return Page.open(world.manager, PAGE).text()

    assert "401. Check the user name" in result_for(alertmanager.url.replace("loose:", "lost:"))
    assert "404. Check the path" in result_for(alertmanager.url.removesuffix("/am"))
    assert "TLS handshake failed" in result_for(alertmanager.url.replace("alertmanager:", "alertmanagers:"))
    page = result_for(f"{alertmanager.url.replace('alertmanager:', 'http:')}/api/v2/alerts")
    assert "Test sent" in page and PASSWORD not in page
    alertmanager.wait_for("A test from Loose Ends")
    work(world, 60)
    alertmanager.wait_for("A test from Loose Ends", "resolved")


def test_the_address_guard_applies_to_every_host_at_saving_and_at_sending(world, webhook, settings):
    url = f"alertmanager://127.0.0.1:{webhook.server_port}"
    refusal = set_addresses(world, f"{url},127.0.0.2:{webhook.server_port}", status=422)
    assert "add 127.0.0.2 to LOOSE_ENDS_CALLBACK_ALLOW" in refusal["detail"]
    set_addresses(world, url)
    settings.CALLBACK_ALLOW = []
    escalation = fail(world)
    work(world)
    [blocked] = said(world, escalation)
    assert "LOOSE_ENDS_CALLBACK_ALLOW" in blocked and "127.0.0.1" not in blocked
    assert webhook.bodies == []
