"""Real processes, a real mail server and a real webhook."""

import httpx
import pytest

from tests.escalations.notifications.listening import SECRET, Mailbox, Webhook
from tests.support.installation import Installation, wait_until
from tests.support.world import example

OWNER, LEAD, REVIEWER = "owner@example.com", "lead@example.com", "reviewer@example.com"


@pytest.mark.full
def test_an_ignored_escalation_reaches_the_reviewers_then_the_chain_then_the_owner(tmp_path):
    with Mailbox().listening() as mailbox, Webhook().listening() as webhook:
        environment = {
            "LOOSE_ENDS_EMAIL_URL": f"smtp://127.0.0.1:{mailbox.port}",
            "LOOSE_ENDS_CALLBACK_ALLOW": "127.0.0.1",
        }
        with Installation(tmp_path, environment=environment).start() as site:

            def call(who, method, path, body=None):
                headers = {"Authorization": f"Bearer {who['token']}"}
                url = f"{site.url}/api/v1{path}"
                answer = httpx.request(method, url, json=body, headers=headers, trust_env=False, timeout=60)
                return answer.raise_for_status().json()

            def reached(heading):
                return [to for [to], message in mailbox.received if heading in message["Subject"]]

            owner = site.add("reviewer", OWNER)
            site.add("queue", "payments", "--owner", OWNER)
            site.add("reviewer", REVIEWER, "--grant", "payments:reviewer")
            site.add("reviewer", LEAD, "--grant", "payments:viewer")
            agent = site.add("agent", "checkout", "--queue", "payments")
            deadlines = {"normal": {"claim_seconds": 4, "close_seconds": 3600}}
            changes = {"deadlines": deadlines, "chain": [LEAD], "notify": [webhook.url]}
            call(owner, "PATCH", "/queues/payments", changes)

            handoff = example("charge-timed-out") | {"severity": "normal"}
            escalation = call(agent, "POST", "/escalations", handoff)
            wait_until(lambda: reached("Deadline missed").count(OWNER) >= 2, "the owner to be told again")
            wait_until(lambda: len(webhook.posts) >= 2, "the webhook")
            now = call(owner, "GET", f"/escalations/{escalation['id']}")

    assert sorted(reached("New")) == [OWNER, REVIEWER]
    assert reached("Deadline missed")[:3] == [LEAD, OWNER, OWNER]
    assert all("New" in message["Subject"] for _, message in mailbox.received[:2])
    assert all(escalation["url"] in message.get_content() for _, message in mailbox.received)
    assert {post["title"].split(":")[0] for post in webhook.posts} == {
        "[payments] New",
        "[payments] Deadline missed",
    }
    assert (now["state"], now["assignee"], now["remediation"], now["outcome"]) == ("open", None, None, None)
    assert SECRET not in site.output
