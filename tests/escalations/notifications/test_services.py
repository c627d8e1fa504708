"""Each service that may be used, with its requests answered here: nothing connects."""

import io
import json
from urllib.parse import unquote_plus

import pytest
import requests

from escalations.notifications.apprise_runner.services import SERVICES, Unusable, load, post

TOKEN = "abcdefghijklmnopqrstuvwxyz123456"
ID = "11111111-2222-3333-4444-555555555555"
LINK = "https://loose-ends.example.com/escalations/01-ab"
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
    "pagerduty": "pagerduty://integration@key",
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
def bodies(monkeypatch):
    sent = []

    def answer(session, request, **options):
        sent.append(unquote_plus(request.body if isinstance(request.body, str) else request.body.decode()))
        response = requests.Response()
        body = b"ok" if "slack" in request.url else json.dumps({"ok": True, "requestId": ID}).encode()
        response.status_code, response.raw = 200, io.BytesIO(body)
        return response

    monkeypatch.setattr(requests.Session, "send", answer)
    return sent


@pytest.mark.parametrize("module", SERVICES)
def test_each_sends_through_requests_and_leaves_the_link_whole(module, bodies):
    service = load(URLS[module], site="https://loose-ends.example.com", identity="message-1")
    assert type(service).__module__ == f"apprise.plugins.{module}"
    assert post(service, "[payments] New: A charge", f"Check first.\n{LINK}")
    [body] = bodies
    assert LINK in body
    if module in (
        "firehydrant",
        "ilert",
        "incidentio",
        "pagerduty",
        "splunk",
        "squadcast",
    ):
        assert "message-1" in body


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
