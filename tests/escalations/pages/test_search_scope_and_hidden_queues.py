"""An empty list never reads as an all-clear unless it is one."""

import re

import pytest

from escalations.pages.inbox import listing
from escalations.pages.inbox.filter_words import FILTER_NAMES
from escalations.selectors.filters import Filters
from tests.escalations.pages.reading import Page
from tests.escalations.storms.exporting import group_url
from tests.escalations.storms.storm import charge, charges


@pytest.mark.parametrize(
    ("query", "scope"),
    [("view=mine", "in “Mine”"), ("view=closed", "in “Closed”"), ("severity=low", "with these filters")],
)
def test_a_search_names_its_scope_and_counts_what_is_outside(world, query, scope):
    charge(world, 1), charge(world, 1, agent=world.other_agent)
    page = Page.open(world.reviewer, f"/?{query}&q=order-1001")
    assert page.text(".empty") == f"Nothing matches {scope} Show the 1 found elsewhere"
    assert len(Page.open(world.reviewer, page.html.select_one(".empty a")["href"]).texts(".row")) == 1


def test_a_search_that_finds_some_also_counts_the_others(world):
    mine, *_ = charges(world, 3)
    world.reviewer.do(mine, "claim")
    page = Page.open(world.reviewer, "/?view=mine&q=checkout")
    assert page.texts("#matching, #scope") == ["1 found", "Only Mine ✕"]
    assert "2 more found elsewhere" in page.text("#elsewhere")
    assert Page.open(world.reviewer, "/?q=checkout").texts("#elsewhere, #scope") == []


def test_a_hidden_queue_and_a_missing_one_get_the_same_answer_on_every_page(world):
    case, *_ = charges(world, 3)
    charges(world, 3, agent=world.other_agent)
    hidden, browser = world.other_queue.slug, world.manager.browser()
    paths = ["/", "/groups", "/reports", "/review", "/review/reconciliation"]
    paths += [group_url() + rest for rest in ("", "/export", "/decide/verify")]

    def answer(path, slug, send=browser.get):
        response = send(f"{path}?queue={slug}")
        page = re.sub(r'value="\w{64}"', "", response.content.decode()).replace(slug, "SLUG")
        assert not re.search("No loose ends|No groups|Nothing with this cause", page)
        return response.status_code, page

    for path in paths:
        assert browser.get(f"{path}?queue=payments").status_code == 200, path
        assert answer(path, hidden) == (404, answer(path, "no-such")[1]), path
    assert answer("/export", hidden, browser.post) == (404, answer("/export", "no-such", browser.post)[1])
    beside_a_case = f"/escalations/{case['id']}"
    assert answer(beside_a_case, hidden) == (200, answer(beside_a_case, "no-such")[1])
    assert "You cannot see this queue" in answer("/", hidden)[1]


def test_a_page_past_the_end_is_no_all_clear(world, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 1)
    _, last = charges(world, 2)
    following = Page.open(world.viewer, "/").html.select_one(".more a")["href"]
    world.agent.do(last, "withdraw")
    assert Page.open(world.viewer, following).text(".empty strong") == "Nothing more on this page"


def test_filters_are_shown_in_words(world):
    assert set(FILTER_NAMES) == {field.alias or name for name, field in Filters.model_fields.items()}
    page = Page.open(world.viewer, "/?outcome=attested&pattern=split_truth&remediation=compensate:failed")
    assert page.texts(".chips .tag") == [
        "How it ended: Settled by hand ✕",
        "What went wrong: Systems disagree ✕",
        "Decision: Undo, failed ✕",
    ]
    assert "With the agent" in page.texts("#filter-state option")
