"""Totals, filters and sorting read an open case's copy of its amount, and must agree with the transaction."""

import random
from collections import Counter
from decimal import Decimal
from importlib import import_module

import pytest
from django.db import connection

from bench.rare import rare_filters
from escalations.models import OPEN, Escalation
from escalations.pages.inbox import listing
from escalations.selectors.filters import Filters
from tests.escalations.pages.reading import Page
from tests.escalations.reports.conftest import close
from tests.support.sizes import size
from tests.support.world import attempt, check, handoff, step

COPIES = ("pk", "amount_value", "amount_currency", "counted_amount", "shares_transaction")
MIGRATION = import_module("escalations.migrations.0022_amounts_of_open_cases")


def act_at_random(world, dice, number):
    """Hand over one of a few transactions again, with any amount and cause, or close or move a case."""
    cases = [
        {"id": str(pk)} for pk in Escalation.objects.filter(OPEN).order_by("pk").values_list("pk", flat=True)
    ]
    if cases and dice.random() < 0.3:
        case = dice.choice(cases)
        if dice.random() < 0.6:
            close(world.manager, case, "unknown")
        elif world.manager.read(case)["queue"] == "payments":
            world.manager.do(case, "transfer", queue="support", reason="Theirs")
        return
    transaction = {"id": f"t{dice.randrange(8)}"}
    if currency := dice.choice(["EUR", "EUR", "USD", None]):
        transaction["amount"] = {"value": f"{dice.randint(-3, 3)}00.50", "currency": currency}
    checks = [check("present")] * dice.randint(0, 1)
    failed = step(f"charge-{number}", attempt(error=dice.choice(["Timeout", "Reset"])), *checks)
    world.agent.hand_over(handoff(failed, transaction=transaction, failed_step=failed["id"]))


def total(cases):
    totals = Counter()
    for transaction in {case.transaction for case in cases if case.transaction.amount_value is not None}:
        totals[transaction.amount_currency] += abs(transaction.amount_value)
    return dict(totals)


def decimals(amounts):
    return {currency: Decimal(value) for currency, value in amounts.items()}


def listed(browser, query):
    """Return the ids on all the pages of a list."""
    page, ids = Page(browser, browser.get(f"/?{query}"), 200), []
    while True:
        ids += [row["id"].removeprefix("row-") for row in page.html.select("a.row")]
        if not (link := page.html.find("a", string=lambda text: text and "Next page" in text)):
            return ids
        page = Page(browser, browser.get(link["href"]), 200)


@pytest.mark.parametrize("seed", range(size(small=2, full=20)))
def test_totals_and_lists_agree_with_the_transactions(world, monkeypatch, seed):
    monkeypatch.setattr(listing, "PAGE_SIZE", 6)
    monkeypatch.setattr(listing, "_FEW", 8)
    world.manager = world.person("administrator", admin=True)
    dice, still_open = (
        random.Random(seed),
        Escalation.objects.filter(OPEN).select_related("transaction", "queue"),
    )
    for number in range(24):
        act_at_random(world, dice, number)
        assert decimals(world.manager.get("/reports/summary")["at_stake"]) == total(still_open.all())
    cases = list(still_open.order_by("pk"))
    assert {case.shares_transaction for case in cases} == {True, False}

    for queue in ("", "payments", "support"):
        in_queue = [case for case in cases if queue in ("", case.queue.slug)]
        groups = world.manager.get(f"/groups?queue={queue}")["items"]
        assert {group["id"] for group in groups} == {case.cause for case in in_queue}
        for group in groups:
            members = [case for case in in_queue if case.cause == group["id"]]
            assert (group["count"], decimals(group["amounts"])) == (len(members), total(members))
            assert group["cause"] == members[-1].cause_text

    cases.sort(
        key=lambda case: (case.transaction.amount_currency or "~", -(case.transaction.amount_value or 0))
    )
    browser = world.manager.browser()
    for query, holds in {
        "": lambda paid: True,
        "currency=usd": lambda paid: paid.amount_currency == "USD",
        "min_amount=0": lambda paid: paid.amount_currency and paid.amount_value >= 0,
        "max_amount=200": lambda paid: paid.amount_currency and paid.amount_value <= 200,
    }.items():
        expected = [str(case.pk) for case in cases if holds(case.transaction)]
        assert listed(browser, f"sort=amount&{query}") == expected, query

    kept = set(still_open.values_list(*COPIES))
    Escalation.objects.update(
        amount_value=None, amount_currency="", counted_amount=None, shares_transaction=False
    )
    with connection.cursor() as cursor:
        cursor.execute(MIGRATION.COPY_AMOUNTS)
    assert set(still_open.values_list(*COPIES)) == kept


def test_a_closed_case_is_filtered_by_what_its_transaction_now_says(world):
    def hand_over(value):
        return world.agent.hand_over(
            handoff(transaction={"id": "t", "amount": {"value": value, "currency": "EUR"}})
        )

    first = hand_over("5")
    close(world.manager, first, "unknown")
    second = hand_over("900")
    assert {first["id"], second["id"]} <= set(listed(world.manager.browser(), "view=all&min_amount=900"))


def test_the_benchmark_measures_every_filter():
    assert rare_filters(10_000).keys() == Filters().model_dump(by_alias=True).keys()
