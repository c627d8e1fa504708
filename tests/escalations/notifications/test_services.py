"""Each service that may be used, with its requests answered here: nothing connects."""

import io
import json
import re
from unittest.mock import Mock
from urllib.parse import unquote_plus

import pytest
import requests

from escalations.notifications.apprise_runner import __main__ as runner
from escalations.notifications.apprise_runner.services import SERVICES, Unusable, load, post

TOKEN = "abcdefghijklmnopqrstuvwxyz123456"
ID = "11111111-2222-3333-4444-555555555555"
LINK = "https://loose-ends.example.com/escalations/01-ab"
SEVERITIES = ["critical", "high", "normal", "low"]
PAGERS = (
    *("betterstack", "firehydrant", "goalert", "ilert", "incidentio", "jira", "opsgenie", "pagertree"),
    *("signl4", "spike", "splunk", "squadcast", "xmatters"),
)
URLS = {
    "apprise_api": "apprise://h.example/token",
    "betterstack": f"betterstack://{TOKEN}/me@example.com",
    "custom_form": "forms://h.example/a",
    "custom_json": "JSONS://h.example/a",
    "custom_xml": "xmls://h.example/a",
    "discord": f"https://discord.com/api/webhooks/123456789012345678/{TOKEN}",
    "firehydrant": f"firehydrant://{TOKEN}",
    "goalert": f"goalert://h.example/{ID}",
    "google_chat": "https://chat.googleapis.com/v1/spaces/AAAA/messages?key=k&token=t",
    "gotify": "gotify://h.example/token",
    "ilert": f"ilert://{TOKEN}",
    "incidentio": f"incidentio://01ABCDEFGHJKMNPQRSTVWXYZ00/{TOKEN}",
    "jira": "jira://key/@user",
    "mattermost": f"mmosts://h.example/{TOKEN}",
    "ntfy": "ntfy://topic",
    "opsgenie": "opsgenie://key/@user",
    "pagertree": "pagertree://int_xxxxxxxxxxx",
    "pushover": f"pover://{'u' * 30}@{'a' * 30}",
    "rocketchat": "rockets://web/token@h.example/#ops",
    "signal_api": "signal://h.example/+15551234567",
    "signl4": "signl4://secret",
    "slack": "https://hooks.slack.com/services/T000/B000/XXXX",
    "spike": f"spike://{'a' * 32}",
    "splunk": "splunk://route@key",
    "squadcast": f"squadcast://{TOKEN}abcdefgh",
    "telegram": "tgram://123456789:abcdefg/12345",
    "twilio": f"twilio://AC{'a' * 32}:{'b' * 32}@+15551234567/+15557654321",
    "webexteams": f"wxteams://{'a' * 80}",
    "workflows": "https://a.logic.azure.com/workflows/abc0/triggers/manual/paths/invoke?api-version=2016-06-01&sig=a",
    "xmatters": f"xmatters://key@acme.xmatters.com/{ID}",
    "zulip": f"zulip://bot@org/{TOKEN}",
}


@pytest.fixture
def requests_made(monkeypatch):
    sent = []

    def answer(session, request, **options):
        request.body = request.body if isinstance(request.body, str) else request.body.decode()
        sent.append(request)
        response = requests.Response()
        body = b"ok" if "slack" in request.url else json.dumps({"ok": True, "requestId": ID}).encode()
        response.status_code, response.raw = 200, io.BytesIO(body)
        return response

    monkeypatch.setattr(requests.Session, "send", answer)
    return sent


@pytest.mark.parametrize("module", SERVICES)
def test_each_sends_through_requests_and_leaves_the_link_whole(module, requests_made):
    service = load(URLS[module], site="https://loose-ends.example.com", identity="message-1")
    assert type(service).__module__ == f"apprise.plugins.{module}"
    assert post(service, "[payments] New: A charge", f"Check first.\n{LINK}")
    [body] = [unquote_plus(each.body) for each in requests_made]
    assert LINK in body
    without_a_key = ("betterstack", "spike", "xmatters")
    assert ("message-1" in body) == (module in PAGERS and module not in without_a_key)


def sent_for(url, severity, sent):
    service = load(url, site="https://loose-ends.example.com", identity="message-1", severity=severity)
    assert post(service, "A title", "A body", is_urgent=severity == "critical")
    return sent.pop()


@pytest.mark.parametrize(
    ("module", "pattern", "expected"),
    [
        ("firehydrant", r'notification-priority": "(\w+)', ["HIGH", "HIGH", None, "LOW"]),
        ("goalert", r'"severity": "(\w+)', SEVERITIES),
        ("gotify", r'"priority": (\d+)', ["10", "8", "5", "3"]),
        ("ilert", r'"priority": "(\w+)', ["HIGH", "HIGH", None, "LOW"]),
        ("incidentio", r'"metadata": {"severity": "(\w+)', SEVERITIES),
        ("jira", r'"priority": "(\w+)', ["P1", "P2", "P3", "P4"]),
        ("ntfy", r"X-Priority': '(\w+)", ["max", "high", None, "low"]),
        ("opsgenie", r'"priority": "(\w+)', ["P1", "P2", "P3", "P4"]),
        ("pagertree", r'"urgency": "(\w+)', ["critical", "high", None, "low"]),
        ("pushover", r"priority=(-?\d)", ["1", "1", "0", "-1"]),
        ("splunk", r'"message_type": "(\w+)', ["CRITICAL", "CRITICAL", "WARNING", "WARNING"]),
        ("squadcast", r'"priority": "(\w+)', ["P1", "P2", "P3", "P4"]),
    ],
)
def test_severity_reaches_each_service_that_takes_it(module, pattern, expected, requests_made):
    sent = [sent_for(URLS[module], severity, requests_made) for severity in SEVERITIES]
    found = [re.search(pattern, f"{each.headers} {each.body}") for each in sent]
    assert [match and match[1] for match in found] == expected


@pytest.mark.parametrize("module", ["betterstack", "signl4", "spike", "xmatters"])
def test_the_other_pagers_get_the_same_request_for_every_severity(module, requests_made):
    assert len({sent_for(URLS[module], severity, requests_made).body for severity in SEVERITIES}) == 1


def test_a_priority_in_the_url_wins(requests_made):
    assert '"priority": "P5"' in sent_for("opsgenie://key/@user?priority=P5", "critical", requests_made).body


@pytest.mark.parametrize(
    ("url", "requested"),
    [
        (f"{URLS['discord']}?wait=true&thread_id=99", f"{URLS['discord']}?thread_id=99"),
        (f"discord://123456789012345678/{TOKEN}?thread_id=99", f"{URLS['discord']}?thread_id=99"),
        (URLS["discord"].replace("discord.com/api", "canary.discord.com/api/v10"), URLS["discord"]),
        (
            "https://hooks.slack-gov.com/services/T0/B0/X?footer=no",
            "https://hooks.slack-gov.com/services/T0/B0/X",
        ),
        *(
            (
                f"{scheme}://h.example/a?-b=1&Code=a%2Bb&+H=2&:c=3&method=put",
                "https://h.example/a?b=1&Code=a%2Bb",
            )
            for scheme in ("jsons", "forms", "xmls")
        ),
    ],
)
def test_a_webhook_keeps_its_own_parameters(url, requested, requests_made):
    assert sent_for(url, "normal", requests_made).url == requested


@pytest.mark.parametrize(
    ("url", "query"),
    [
        (
            f"{URLS['workflows']}&tenantId=t%2B1&image=no",
            "api-version=2016-06-01&sp=%2Ftriggers%2Fmanual%2Frun&sv=1.0&sig=a&tenantId=t%2B1",
        ),
        (
            f"https://acme.xmatters.com/api/integration/1/functions/{ID}/triggers?apiKey=k&priority=HIGH",
            "apiKey=k&priority=HIGH",
        ),
        (f"{URLS['slack']}?footer=no&other=1", ""),
    ],
)
def test_a_teams_or_xmatters_webhook_keeps_its_own_parameters(url, query, monkeypatch):
    sent = []

    def confine(transport):
        def send(session, request, **options):
            transport(request)
            raise requests.ConnectionError

        monkeypatch.setattr(requests.Session, "send", send)

    monkeypatch.setattr(runner, "confine", confine)
    monkeypatch.setattr(runner, "exchange", lambda request: sent.append(request.url) or Mock(status=200))
    job = {"site": LINK, "identity": "1", "severity": "low", "subject": "A", "body": "B", "is_urgent": False}
    runner.send(job | {"send": url})
    assert [each.partition("?")[2] for each in sent] == [query]


def test_a_google_chat_webhook_keeps_its_thread(requests_made):
    assert (
        '"thread_key": "ops"'
        in sent_for(f"{URLS['google_chat']}&threadKey=ops", "normal", requests_made).body
    )


@pytest.mark.parametrize(
    ("url", "why"),
    [
        *(
            (f"{scheme}://SECRET", "cannot be used")
            for scheme in ("syslog", "dbus", "macosx", "windows", "file")
        ),
        *((f"{scheme}://h.example/SECRET", "cannot be used") for scheme in ("mailto", "mqtt", "rsyslog")),
        ("slack://T0/B0/SECRET?blocks=yes&Template=message.json", "reads a file"),
        ("https://hooks.slack.com/services/T0/B0/SECRET?%74emplate=message.json", "reads a file"),
        ("ntfy://SECRET?attach=https://h.example/a", "carries no files"),
        ("jsons://h.example/SECRET?verify=no", "always checked"),
        ("https://h.example/SECRET", "start it with jsons://"),
        ("slack://SECRET", "missing or malformed"),
        ("json://", "missing or malformed"),
        ("h.example/SECRET", "Give an apprise URL"),
    ],
)
def test_what_cannot_be_guarded_is_refused_without_quoting_it(url, why):
    with pytest.raises(Unusable, match=why) as refusal:
        load(url, site="https://loose-ends.example.com", identity="message-1")
    assert "SECRET" not in str(refusal.value)
