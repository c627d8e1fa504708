"""Setting up in Chromium, on an installation that only `serve` has touched."""

import json
import re
import subprocess

import pytest
import requests
from oidc_provider_mock import run_server_in_thread
from playwright.sync_api import expect

from tests.e2e.browser.person import Operator
from tests.support.callback_listener import Listener
from tests.support.installation import Installation

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def issuer():
    with run_server_in_thread() as server:
        yield f"http://localhost:{server.server_port}"


@pytest.fixture(scope="module")
def site(tmp_path_factory, issuer):
    provider = {"ISSUER": issuer, "CLIENT_ID": "loose-ends", "CLIENT_SECRET": "secret", "NAME": "Acme"}
    environment = {f"LOOSE_ENDS_OIDC_{name}": value for name, value in provider.items()}
    environment["LOOSE_ENDS_CALLBACK_ALLOW"] = "127.0.0.1"
    folder = tmp_path_factory.mktemp("empty")
    with Installation(folder, arguments=["--workers", "2"], environment=environment).start() as running:
        yield running


@pytest.fixture
def administrator(browser, site):
    printed = re.search(r"Email: +(\S+)\s+Password: +(\S+)", site.output)
    person = Operator(browser, site.url, *printed.groups())
    yield person
    assert person.errors == []


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, *names):
    for name in names:
        page.get_by_role("link", name=name, exact=True).click()


def test_from_an_empty_installation_to_a_resolved_handoff(administrator):
    page = administrator.page
    follow(page, "Get your first case")
    press(page, "Add agent")
    curl_line = page.locator("#first-handoff").inner_text()
    press(page, "Send the sample for me")
    follow(page, "Open the case")
    expect(administrator.verdict).to_have_class(re.compile("doubt"))

    administrator.action("Record a check").click()
    administrator.dialog.locator("[value=present]").check()
    page.get_by_label("Where you looked").fill("The provider's dashboard")
    administrator.send("Record it")
    expect(administrator.verdict).not_to_have_class(re.compile("doubt"))
    administrator.action("Close by hand").click()
    page.get_by_label("Settled by hand").check()
    administrator.dialog.locator("[name=reason]").fill("The charge is there.")
    administrator.send("Close the case")
    expect(administrator.verdict).to_contain_text("Closed at")

    # The line that it offered works too, as it stands.
    pasted = subprocess.run(["sh", "-c", curl_line], capture_output=True, check=True)
    assert json.loads(pasted.stdout)["state"] == "open"

    follow(page, "Settings", "Agents", "checkout-agent")
    with Listener() as listener:
        page.get_by_label("Callback URL").fill(listener.open().url)
        press(page, "Save")
        press(page, "Send a test callback")
        expect(page.locator("#callbacks")).to_contain_text("HTTP 204")


def test_signing_in_through_the_provider_into_a_team(administrator, browser, site, issuer):
    page = administrator.page
    follow(page, "Settings", "Teams")
    page.get_by_label("Name").fill("On call")
    page.get_by_label("Group at the provider").fill("on-call")
    press(page, "Add team")
    page.goto("/settings/queues/triage/grants")
    page.get_by_label("Person or team").select_option(label="On call")
    page.get_by_label(re.compile("^Undo")).uncheck()
    press(page, "Give access")
    expect(page.get_by_role("status").filter(has_text="On call now has access")).to_be_visible()

    claims = {"email": "noor@example.com", "email_verified": True, "groups": ["on-call"]}
    requests.put(f"{issuer}/users/noor", json=claims, timeout=30).raise_for_status()
    visitor = browser.new_page(base_url=site.url)
    # The provider's page asks for a stylesheet from the internet.
    visitor.route(re.compile("^https://"), lambda route: route.abort())
    visitor.goto("/settings/account")
    press(visitor, "Continue with Acme")
    visitor.get_by_placeholder("sub").fill("noor")
    press(visitor, "Authorize")
    expect(visitor.get_by_role("heading", name="Your account")).to_be_visible()
    expect(visitor.locator("#grants")).to_contain_text("Through On call")
    expect(visitor.locator("#grants")).not_to_contain_text("Undo")


def test_web_processes_share_one_count_of_guesses(site):
    def is_stopped():
        token = "t" * 32
        form = {"login": "guessed@example.com", "password": "wrong", "csrfmiddlewaretoken": token}
        answer = requests.post(f"{site.url}/accounts/login/", form, cookies={"csrftoken": token}, timeout=60)
        return "Too many" in answer.text

    assert [is_stopped() for _ in range(8)] == [False] * 5 + [True] * 3
