"""One curl handoff from an agent that never comes back, answered by real processes from real providers."""

import json
import re
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from harness.loopback import session
from tests.e2e.api.callers import Person, unique
from tests.support.installation import wait_until
from tests.support.providers.localstripe import running_localstripe
from tests.support.providers.wordpress import running_wordpress

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def admin(installation):
    return Person(installation, installation.add("reviewer", f"{unique('admin')}@example.com", "--admin"))


@pytest.fixture(scope="module")
def pages(installation, admin):
    with session() as browser:
        address = f"{installation.url}/accounts/login/"
        token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', browser.get(address).text)[1]
        typed = {"login": admin.printed["email"], "password": admin.printed["password"]}
        browser.post(address, typed | {"csrfmiddlewaretoken": token}).raise_for_status()
        yield browser


def curl_handoff(agent, system, step_id, step_input):
    at = (datetime.now(UTC) - timedelta(seconds=20)).isoformat()
    step = {"id": step_id, "system": system, "input": step_input, "settle_seconds": 10}
    step["attempts"] = [{"at": at, "outcome": "timeout"}]
    body = {"key": unique("stop"), "title": "It timed out", "transaction": {"steps": [step]}}
    command = [
        "curl",
        "-sS",
        "--noproxy",
        "*",
        f"{agent.site.url}/api/v1/escalations",
        "-d",
        json.dumps(body),
    ]
    return json.loads(subprocess.check_output([*command, "-H", f"Authorization: Bearer {agent.token}"]))


def answer_on_page(pages, admin, case):
    """Wait for a verdict, and return its reason and the case's page."""

    def reason():
        found = admin.read(case)["verdict"]["reason"]
        return found != "not_established" and found

    return wait_until(reason, "a verdict"), pages.get(f"{admin.site.url}/escalations/{case['id']}").text


def test_a_charge_at_localstripe(agent, admin, pages, tmp_path):
    with running_localstripe(tmp_path) as stripe:
        lookup = {"step": "charge", "record": "charge", "match": {"metadata.order": "{input.order}"}}
        body = {"kind": "stripe", "url": stripe.url, "secret": stripe.secret, "queues": ["triage"]}
        lookup["expect"], name = {"amount": "{input.amount}"}, unique("stripe")
        admin.call("PUT", f"/connections/{name}", body | {"lookups": [lookup]})
        fields = {"amount": 5000, "currency": "eur", "metadata[order]": "1042"}
        charge = stripe.request("POST", "charges", customer=stripe.new_customer(), **fields)
        charged, lost = (
            curl_handoff(agent, name, "charge", {"order": n, "amount": 5000}) for n in (1042, 1043)
        )

        reason, page = answer_on_page(pages, admin, charged)
        assert reason == "already_applied"
        assert charge["id"] in page and f"{name} connection" in page
        assert answer_on_page(pages, admin, lost)[0] == "proven_absent"
        assert len(stripe.request("GET", "charges")["data"]) == 1
        admin.call("DELETE", f"/connections/{name}")


def test_a_draft_at_wordpress(agent, admin, pages):
    with running_wordpress() as site:
        lookup = {"step": "post", "record": "post", "match": {"slug": "{input.slug}"}}
        body = {"kind": "wordpress", "url": site.url, "secret": site.secret, "queues": ["triage"]}
        admin.call("PUT", f"/connections/{(name := unique('blog'))}", body | {"lookups": [lookup]})
        draft = site.request("POST", "/wp/v2/posts", {"title": "Spring", "slug": "spring", "status": "draft"})
        made, lost = (curl_handoff(agent, name, "post", {"slug": slug}) for slug in ("spring", "autumn"))

        reason, page = answer_on_page(pages, admin, made)
        assert reason == "already_applied"
        assert f"Post {draft['id']} was found" in page
        assert answer_on_page(pages, admin, lost)[0] == "proven_absent"
        admin.call("DELETE", f"/connections/{name}")
