import pytest

from escalations.pages.inbox import listing
from escalations.pages.inbox.filter_words import FILTER_NAMES
from reviewers.models import Change
from tests.escalations.pages.reading import Page, page_of
from tests.support.world import attempt, check, handoff, step


@pytest.fixture
def four(world):
    """A is the oldest. D has closed."""

    def stop(title, amount, *records, agent=world.agent, workflow="checkout", **fields):
        value, _, currency = amount.partition(" ")
        details = {"workflow": workflow, "amount": {"value": value, "currency": currency} if amount else None}
        escalation = agent.hand_over(
            handoff(step("charge", *records), title=title, transaction=details, **fields)
        )
        world.wait(3600, sweeping=False)
        return escalation

    stop("A", "20.00 EUR", attempt(error="Gateway unreachable"), severity="low")
    world.reviewer.do(
        stop("B", "900 JPY", attempt("rejected"), severity="critical", workflow="Refunds"), "claim"
    )
    stop("C", "100 EUR", attempt(), check("present", reference="ch_3PqX9"), agent=world.add_agent("billing"))
    world.agent.do(stop("D", "", attempt("not_sent")), "withdraw")
    return world


@pytest.mark.parametrize(
    ("query", "titles"),
    [
        ("q=ch_3PqX9", "C"),
        ("q=gateway+UNREACHABLE", "A"),
        ("queue=Payments&state=open", "CBA"),
        ("state=closed", "D"),
        ("outcome=withdrawn", "D"),
        ("verdict=check_first,already_applied&state=open", "CA"),
        ("severity=Critical", "B"),
        ("workflow=refunds", "B"),
        ("agent=billing", "C"),
        ("assignee=Reviewer@example.com", "B"),
        ("assignee=nobody&state=open", "CA"),
        ("currency=eur&min_amount=20&max_amount=99.99", "A"),
        ("older_than=3h&state=open", "BA"),
        ("newer_than=150+min&state=open", "C"),
        ("agent=helpdesk", ""),
    ],
)
def test_the_inbox_and_the_api_filter_alike(four, query, titles):
    page = Page.open(four.viewer, f"/?{query}")
    assert ("".join(page.texts(".row-title")), page.text("#matching")) == (titles, f"{len(titles)} found")
    assert "".join(item["title"] for item in four.viewer.get(f"/escalations?{query}")["items"]) == titles


@pytest.mark.parametrize(
    "query", ["verdict=maybe", "min_amount=1,240", "older_than=soon", "newer_than=999999w"]
)
def test_a_filter_that_cannot_be_read_is_named_and_shows_nothing(four, query):
    name = query.partition("=")[0]
    page = Page.open(four.viewer, f"/?{query}")
    assert page.text(".list-head [role=alert]").startswith(FILTER_NAMES[name])
    assert page.texts(".row") == []
    assert four.viewer.get(f"/escalations?{query}", 422)["errors"][0]["path"] == name


@pytest.mark.parametrize(
    ("sort", "titles"),
    [("severity", "BCDA"), ("oldest", "ABCD"), ("newest", "DCBA"), ("amount", "CABD")],
)
def test_each_order_holds_across_pages(four, monkeypatch, sort, titles):
    monkeypatch.setattr(listing, "PAGE_SIZE", 1)
    path, found = f"/?view=all&sort={sort}", ""
    while path:
        page = Page.open(four.viewer, path)
        found += "".join(page.texts(".row-title"))
        path = (page.html.select_one(".more a") or {}).get("href")
    assert found == titles


def test_a_saved_view_is_the_savers_alone(four):
    four.viewer.browser().post("/views?severity=critical&after=x", {"name": "<b>Fires</b>"})
    [link] = Page.open(four.viewer, "/").html.select("nav a:has([id^=count-saved])")
    assert (link.get_text().strip(), link["href"]) == ("<b>Fires</b>", "/?severity=critical")
    assert "Fires" not in Page.open(four.reviewer, "/").text()
    four.viewer.browser().post("/views?severity=critical", {"forget": "yes"})
    assert "Fires" not in Page.open(four.viewer, "/").text()


def test_suggestions_come_only_from_the_readers_queues(four):
    def offered(person):
        return [option["value"] for option in Page.open(person, "/suggestions").html.select("option")]

    assert offered(four.viewer) == [
        "Refunds",
        "checkout",
        "billing",
        "checkout",
        "nobody",
        "reviewer@example.com",
    ]
    assert offered(four.outsider) == ["nobody"]


def test_related_escalations_and_how_similar_ones_ended(world):
    def stop(title, transaction, agent=world.agent, **references):
        failed = step("charge", attempt("rejected", error=f"Card {len(title)} declined"))
        return agent.hand_over(
            handoff(failed, title=title, transaction={"id": transaction, "references": references})
        )

    escalation = stop("This", "t1", order="1042")
    stop("Sibling", "t1")
    stop("Same order", "t2", order="1042")
    stop("Same digits", "t3", invoice="1042")
    stop("Another queue's", "t4", world.other_agent, order="1042")
    world.agent.do(stop("Ended", "t5", order="1042"), "withdraw")
    world.other_agent.do(stop("Ended elsewhere", "t6", world.other_agent), "withdraw")

    page = page_of(world.viewer, escalation, "/related")
    assert [page.texts(f"#{part} a") for part in ("siblings", "same-reference", "endings")] == [
        ["Sibling"],
        ["Same order"],
        ["Taken back by the agent: 1"],
    ]
    assert Page.open(world.viewer, page.html.select_one("#endings a")["href"]).texts(".row-title") == [
        "Ended"
    ]


def change(world, status=302, **form):
    response = world.manager.browser().post("/settings/queues/payments/runbooks", form)
    assert response.status_code == status
    return response.content.decode()


def test_a_workflow_gets_its_own_runbook_or_the_queues(world):
    change(world, form="new", workflow="", text="Ask the payments team")
    change(world, form="new", workflow="Checkout", text="Look in the dashboard")
    own, other = (
        world.agent.hand_over(handoff(transaction={"workflow": name})) for name in ("checkout", "sync")
    )
    assert [page_of(world.viewer, each).text("#guidance .prose") for each in (own, other)] == [
        "Look in the dashboard",
        "Ask the payments team",
    ]
    change(world, do="remove_runbook", workflow="checkout")
    assert page_of(world.viewer, own).text("#guidance .prose") == "Ask the payments team"
    assert Change.objects.filter(subject="runbook of payments for checkout").count() == 2


def test_a_reference_becomes_a_link_and_cannot_leave_its_place(world):
    for source in ("Order", "payments", "dots"):
        change(world, form="link", source=source, label="Open", url=f"https://shop.example.com/{source}/{{}}")
    charge = step("charge", attempt(), check("present", reference="ch_1"), system="payments")
    references = {"order": "../7?x=1#y", "dots": ".."}
    page = page_of(
        world.viewer, world.agent.hand_over(handoff(charge, transaction={"references": references}))
    )
    assert [link["href"] for link in page.html.select("#guidance a")] == [
        "https://shop.example.com/Order/..%2F7%3Fx%3D1%23y",
        "https://shop.example.com/payments/ch_1",
    ]


@pytest.mark.parametrize(
    "url",
    [
        "javascript:alert({})",
        "https://{}.example.com/",
        "https://example.com{}",
        "https://example.com/",
        "https://me:hunter2@example.com/{}",
    ],
)
def test_an_unsafe_link_template_is_refused_and_kept_in_the_form(world, url):
    assert url in change(world, 422, form="link", source="order", label="Open", url=url)
    assert not world.queue.link_templates.exists()
