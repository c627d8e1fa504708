"""Settings forms in Chromium: double clicks, reloads, unsaved edits and stale tabs."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from harness import loopback
from tests.e2e.api.callers import unique
from tests.e2e.browser.person import Operator

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def credentials(installation):
    printed = installation.add("reviewer", f"{unique('settings')}@example.com", "--admin")
    return printed["email"], printed["password"]


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


@pytest.mark.parametrize("scripts", [True, False])
def test_a_double_click_or_a_reload_acts_once(browser, installation, credentials, scripts):
    person = Operator(browser, installation.url, *credentials, java_script_enabled=scripts)
    page, name = person.page, unique("clicked")
    page.goto("/settings/agents")
    page.get_by_label("Name").fill(name)
    button(page, "Add agent").dblclick()
    expect(page.locator("#token")).to_contain_text("le_agent_")

    page.get_by_role("link", name=name).click()
    button(page, "Issue a token").click()
    expect(page.locator("#token")).to_be_visible()
    page.reload()
    expect(page.locator("#token")).to_have_count(0 if scripts else 1)
    expect(page.locator("#tokens tbody tr")).to_have_count(2)
    assert person.errors == []
    page.context.close()


def test_requests_that_arrive_together_get_one_secret(browser, installation, credentials):
    page = Operator(browser, installation.url, *credentials).page
    page.goto("/settings/account")
    form = {
        "do": "issue_token",
        "csrfmiddlewaretoken": page.input_value("#tokens [name=csrfmiddlewaretoken]"),
    }
    url, cookies = page.url, {each["name"]: each["value"] for each in page.context.cookies()}

    def send(_):
        with loopback.session() as session:
            return session.post(url, form, cookies=cookies, timeout=60).text.split('data-copy="')[1][:60]

    before = page.locator("#tokens tbody tr").count()
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(send, range(4)))) == 1
    page.reload()
    expect(page.locator("#tokens tbody tr")).to_have_count(before + 1)
    page.context.close()


def test_no_edit_is_lost_or_overwritten_without_a_word(browser, installation, credentials):
    person, queue = Operator(browser, installation.url, *credentials), unique("edited")
    installation.add("queue", queue, "--owner", credentials[0])
    installation.add("agent", queue)
    page, newer = person.page, person.page.context.new_page()
    for tab in (page, newer):
        tab.goto(f"/settings/queues/{queue}")
    newer.get_by_label("Checks for each case").fill("4")
    button(newer, "Save all changes").click()
    expect(newer.get_by_role("status")).to_have_text("Saved automatic checks.")

    page.get_by_label("Backup contacts, number 1").select_option(credentials[0])
    page.get_by_label("Days after closing").fill("30")
    expect(page.locator(".save-bar")).to_contain_text("Not saved yet", use_inner_text=True)
    button(page, "Save all changes").click()
    assert person.flaws() == {}
    button(page, "Save and erase").click()
    expect(page.get_by_role("status")).to_have_text("Saved owner and backup contacts, erasing old cases.")
    expect(page.get_by_label("Checks for each case")).to_have_value("4")

    page.goto("/settings/agents")
    page.get_by_role("main").get_by_role("link", name=queue).click()
    page.get_by_label("Name").fill(f"{queue}-renamed")
    asked = []
    page.once("dialog", lambda dialog: (asked.append(dialog.message), dialog.dismiss()))
    button(page, "Issue a token").click()
    assert asked == ["What you entered under “Details” is not saved. Go on and lose it?"]
    button(page, "Save").click()
    page.get_by_text("Retire…").click()
    button(page, f"Retire {queue}-renamed").click()
    expect(button(page, "Bring it back")).to_be_visible()
    assert person.errors == []
    page.context.close()
