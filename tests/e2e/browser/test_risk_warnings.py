"""What a person is told, in Chromium, when the provider's answer and the agent's check leave a risk."""

import pytest
from playwright.sync_api import expect

from loose_ends_client import LooseEnds
from tests.client.conftest import Reviewer
from tests.client.provider import BAD_COUPON, providing
from tests.e2e.browser.person import Operator

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def team(installation):
    person = installation.add("reviewer", "cautions@example.com")
    installation.add("queue", "cautions", "--owner", person["email"])
    return person, installation.add("agent", "cautions", "--queue", "cautions")


@pytest.fixture
def provider():
    with providing() as provider:
        yield provider


@pytest.fixture
def client(installation, team, tmp_path):
    client = LooseEnds(installation.url, team[1]["token"], journal=tmp_path / "journal.db")
    yield client
    client.close()


@pytest.fixture
def operator(browser, installation, team):
    person = Operator(browser, installation.url, team[0]["email"], team[0]["password"])
    person.stay_after_deciding()
    yield person
    assert person.errors == []


def test_the_retry_previews_warn_that_stripe_may_complete_its_500(
    operator, client, provider, installation, team
):
    @client.transaction("stripe-{order}")
    def pay(tx, order):
        options = {"key_seconds": 86400, "replays_errors": True, "settle_seconds": 0}
        tx.step("charge", provider.post, system="Stripe", check=provider.find, **options)

    provider.will_answer(500)
    assert (pay(1).status, provider.posts) == ("escalated", 1)
    warning = "Stripe may complete that attempt later"
    page = operator.page
    page.reload()
    operator.open("stripe-1")
    expect(operator.verdict).to_contain_text("it has not happened, but still may")
    operator.action("Retry").click()
    expect(operator.dialog).to_contain_text(warning)
    expect(operator.dialog).to_contain_text("could then do it twice")
    assert operator.flaws() == {}

    group = Reviewer(installation.url, team[0]["token"]).request("GET", "/groups")["items"][0]
    page.goto(f"/groups/{group['id']}/decide/retry?part=retry")
    expect(page.get_by_text(warning)).to_be_visible()


def test_a_refused_order_that_stays_pending_is_not_shown_as_a_success(
    operator, client, provider, installation, team
):
    @client.transaction("woo")
    def order(tx):
        tx.step("order", provider.post, system="WooCommerce", check=provider.find)

    provider.will_answer(400, BAD_COUPON, writes=True)
    assert order().status == "escalated"
    operator.page.reload()
    operator.open("left a record")
    expect(operator.verdict).to_contain_text("Do not retry: it failed, but left a record")
    expect(operator.action("Retry")).to_be_disabled()
    actions = operator.page.get_by_role("group", name="Actions").get_by_role("button")
    expect(actions.first).to_have_text("Record a check")
    operator.action("Continue").click()
    expect(operator.dialog).to_contain_text("That record may be unfinished")

    Reviewer(installation.url, team[0]["token"]).check("order", "present", key="woo")
    operator.page.keyboard.press("Escape")
    operator.page.reload()
    expect(operator.verdict).to_contain_text("Do not retry: it happened")
