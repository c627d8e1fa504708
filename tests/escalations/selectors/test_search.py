"""What search finds, in new cases and in those that an earlier version stored."""

import importlib
import random
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from django.apps import apps
from django.db import connection

from escalations.actions import reindex
from escalations.models import Escalation, SearchReindex
from tests.escalations.pages.reading import Page
from tests.support.world import attempt, check, handoff, step

DECLINED = {"error": {"code": "do_not_honor", "message": "The issuer bounced it", "charge": "ch_9Zq"}}
SHOWN = [
    "The issuer bounced it",
    '"code": "do_not_honor"',
    "ch_9Zq",
    "HTTP 402",
    "lee.kim@example.com",
    "res_77",
    "ledger offline",
]


def found(world, query):
    return [each["title"] for each in world.viewer.get(f"/escalations?q={quote(query)}")["items"]]


def declined(world, title="Declined"):
    refusal = attempt("rejected", error="HTTP 402", status_code=402, response=DECLINED)
    return world.agent.hand_over(
        handoff(
            step("reserve", attempt("succeeded", response={"id": "res_77"})),
            step("charge", refusal, check("inconclusive", detail="Ledger offline")),
            title=title,
            failed_step="charge",
            paused_actions=[
                {"id": "email", "name": "Send the receipt", "destination": "Lee.Kim@example.com"}
            ],
        )
    )


def test_the_error_references_and_destination_that_a_case_shows_are_found(world):
    declined(world)
    world.agent.hand_over(handoff(title="Another"))
    assert {query: found(world, query) for query in SHOWN} == {query: ["Declined"] for query in SHOWN}


def test_what_the_agent_said_about_a_failed_decision_is_found_after_later_evidence_too(world):
    case = world.agent.hand_over(handoff(step("charge", attempt("not_sent")), title="Retried"))
    retry = world.reviewer.decide(case, "retry")
    world.agent.start(retry)
    world.agent.report(retry, "failed", detail="Merchant account frozen")
    assert found(world, "merchant account frozen") == ["Retried"]
    world.agent.add_evidence(case, step("charge", check("absent")))
    assert found(world, "merchant account frozen") == ["Retried"]


@pytest.mark.parametrize(
    ("query", "titles"),
    [
        ("lee.kim@example.com", ["To <lee.kim@example.com>."]),
        ("lee.kim", ["To <lee.kim@example.com>."]),
        ("kim@example.com", []),
        ("kim lee", ["To kim.lee@example.com", "To <lee.kim@example.com>."]),
        ("INV-12-34", ["INV 12 34"]),
        ("invoice-34", ["Invoice 34-12"]),
    ],
)
def test_the_parts_of_an_address_or_a_number_must_be_in_order(world, query, titles):
    for title in ("To <lee.kim@example.com>.", "To kim.lee@example.com", "INV 12 34", "Invoice 34-12"):
        world.agent.hand_over(handoff(title=title))
    assert found(world, query) == titles


def test_any_run_of_words_copied_from_an_error_finds_it(world):
    chance = random.Random(15)
    pieces = ["lee", "Kim", "12", "034", "é", "example.com", *".@-_/:,+'<", " ", " ", " "]
    for number in range(25):
        words = f"x{number} {''.join(chance.choices(pieces, k=40))}".split()
        world.agent.hand_over(handoff(step("charge", attempt(error=" ".join(words))), title=f"t{number}"))
        start = chance.randrange(len(words))
        assert found(world, " ".join([words[0], *words[start : start + 3]])) == [f"t{number}"]


def upgrade():
    migration = importlib.import_module("escalations.migrations.0011_search_reindex_and_batch_claims")
    migration.ask_for_reindexing(apps, SimpleNamespace(connection=connection))


def test_an_upgrade_reindexes_old_cases_in_the_sweep_and_erased_text_stays_gone(world, monkeypatch):
    monkeypatch.setattr(reindex, "_AT_A_TIME", 2)
    oldest, erased, _ = (declined(world, title) for title in ("Oldest", "Erased", "Newest"))
    for each in (oldest, erased):
        world.agent.do(each, "withdraw")
    world.manager.do(erased, "erase", reason="The customer asked")
    Escalation.objects.filter(erased_at=None).update(terms=["lee", "kim", "example", "com"])
    before = list(Escalation.objects.order_by("pk").values())

    upgrade()

    assert found(world, "lee.kim@example.com") == ["Newest", "Oldest"]
    assert "still being" in Page.open(world.viewer, "/?q=bounced").text()
    reindex.reindex_some()
    assert found(world, "bounced") == ["Newest"]
    reindex.reindex_some()
    after = list(Escalation.objects.order_by("pk").values())
    assert [row | {"terms": 0} for row in after] == [row | {"terms": 0} for row in before]
    assert after[1] == before[1]
    world.wait(1)
    assert not SearchReindex.objects.exists()
    assert {query: found(world, query) for query in SHOWN} == {each: ["Newest", "Oldest"] for each in SHOWN}
    assert found(world, "kim.lee@example.com") == []
    assert "still being" not in Page.open(world.viewer, "/?q=bounced").text()
