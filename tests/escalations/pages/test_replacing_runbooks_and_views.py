"""Nothing that a person wrote is replaced, deleted or altered without a question."""

import pytest

from reviewers.models import Change
from tests.escalations.pages.reading import Page, page_of
from tests.support.world import handoff

URL = "/settings/queues/payments/runbooks"


def post(world, status=302, **form):
    browser = world.manager.browser()
    return Page(browser, browser.post(URL, {"form": "new", "workflow": "checkout"} | form), status)


def answer(page):
    box = page.html.select_one("[role=alert] [type=checkbox]")
    return {box["name"]: box["value"]}


def stored(world):
    return list(world.queue.runbooks.values_list("text", flat=True))


def test_a_runbook_under_a_used_name_asks_first(world):
    post(world, text="Call the bank")
    question = post(world, 409, workflow="Checkout", text="Call the customer")
    assert "Call the bank" in question.text("form [role=alert]")
    assert "Call the customer" in question.text("#text-new")
    post(world, 422, text=" ")
    assert stored(world) == ["Call the bank"]
    post(world, text="Call the customer", **answer(question))
    assert stored(world) == ["Call the customer"]


def test_an_edit_does_not_overwrite_a_newer_one(world):
    post(world, text="First")
    form = Page.open(world.manager, URL).html.select_one("form:has([name=replaces])")
    opened = {name: form.select_one(f"[name={name}]")["value"] for name in ("form", "replaces")}
    post(world, text="Second", **opened)
    assert "Someone changed this runbook" in post(world, 409, text="Third", **opened).text()
    assert stored(world) == ["Second"]


def test_text_that_looks_like_a_secret_is_asked_about_then_kept_as_typed(world):
    text = "Sign in as ops, password: see vault"
    question = post(world, 409, text=text)
    post(world, 409, text="password: hunter2", **answer(question))
    assert stored(world) == []
    post(world, text=text, **answer(question))
    case = world.agent.hand_over(handoff(transaction={"workflow": "checkout"}))
    assert text in page_of(world.viewer, case).text("#guidance")
    assert "password: see" not in str(Change.objects.latest("pk").after)


@pytest.mark.parametrize("url", ["http://wiki/runbook", "https://wiki_2:8443/a?b=c#d", "http://[fd00::1]/x"])
def test_an_intranet_address_is_a_link(world, url):
    post(world, url=url)
    assert world.queue.runbooks.get().url == url


@pytest.mark.parametrize(
    "url", ["wiki/runbook", "http://", "http:///x", "http://a b", "http://a\\b", "http://a:x/", "ftp://wiki/"]
)
def test_what_is_no_web_address_is_refused(world, url):
    assert "Link: Give a whole address" in post(world, 422, url=url).text()


def test_a_view_under_a_used_name_asks_first(world):
    browser = world.viewer.browser()

    def views():
        links = Page.open(world.viewer, "/").html.select("nav a:has([id^=count-saved])")
        return {link.get_text().strip(): link["href"] for link in links}

    for _ in range(2):
        assert browser.post("/views?severity=critical", {"name": "Fires"}).url == "/?severity=critical"
    question = Page(browser, browser.post("/views?severity=high", {"name": "Fires"}, follow=True))
    assert question.text("h1") == "Replace “Fires”?"
    assert views() == {"Fires": "/?severity=critical"}
    button = question.html.select_one("[name=replace]")
    browser.post(button.parent["action"], {"name": "Fires", "replace": button["value"]})
    assert views() == {"Fires": "/?severity=high"}


def test_a_link_is_removed_from_behind_its_question(world):
    post(world, form="link", source="order", label="Open", url="http://shop/orders/{}")
    form = Page.open(world.manager, URL).html.select_one("td .confirm form")
    post(world, **{each["name"]: each["value"] for each in form.select("[name][value]")})
    assert not world.queue.link_templates.exists()
