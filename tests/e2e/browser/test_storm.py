"""An outage in the demo's shop, cleared in Chromium; and a batch that is stopped or killed halfway."""

import re
import time
from collections import Counter
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from loose_ends.demo.shop.ledger import Ledger
from loose_ends.demo.shop.orders import Fault
from loose_ends.demo.shop.outage import outage_orders
from tests.e2e.browser.person import Operator
from tests.loose_ends.demo.harness import Demo
from tests.support.installation import PATIENCE, wait_until
from tests.support.sizes import size

pytestmark = pytest.mark.full

SIZE = size(small=40, full=400)
CHARGED, LOST, STUCK = SIZE * 30 // 40, SIZE * 9 // 40, SIZE // 40
SECONDS = PATIENCE * SIZE // 20


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Demo(tmp_path_factory.mktemp("storm")).start() as running:
        yield running


def outage(demo, count):
    """The newest orders, once the agent has handed them all over."""
    ledger = Ledger(demo.data_dir)
    wait_until(lambda: time.sleep(0.3) or not ledger.open_jobs(), "the outage's handoffs", SECONDS)
    return ledger.newest(count)


def escalations_of(demo, accounts):
    found, cursor = {}, ""
    while cursor is not None:
        page = demo.api("GET", f"/escalations?queue=payments&limit=200&cursor={cursor}").json()
        found |= {each["key"]: each for each in page["items"]}
        cursor = page["next"]
    return [found[f"order-{account.number}"] for account in accounts]


def test_an_outage_sorts_itself_and_two_decisions_clear_it(browser, demo):
    operator = Operator(browser, demo.url, demo.reviewer, demo.password)
    page, slowly = operator.page, {"timeout": SECONDS * 1000}
    page.goto("/demo/")
    began = time.monotonic()
    page.get_by_role("button", name=f"Outage of {SIZE} orders").click()
    accounts = outage(demo, SIZE)
    arriving = time.monotonic() - began
    assert Counter(len(each.of("charge")) for each in accounts) == {1: CHARGED + STUCK, 0: LOST}

    page.get_by_role("link", name=re.compile("Payments did not answer")).click()
    expect(page.locator("#all-open")).to_have_text(f"{SIZE} open")
    for part, count in (("confirm", CHARGED), ("retry", LOST)):
        expect(page.locator(f"#list-{part}")).to_have_text(f"{count} cases", **slowly)
    requests = Ledger(demo.data_dir).gateway_requests()
    assert 0 < requests < 40
    expect(page.locator("#lookups")).to_contain_text(f"has looked for {SIZE} of these")

    decisions = []
    page.on("request", lambda request: request.method == "POST" and decisions.append(request.url))
    page.evaluate("window.sameWindow = true")
    arrived = time.monotonic()
    assert operator.flaws() == {}
    for verb, count in (("Continue", CHARGED), ("Retry", LOST)):
        page.locator(".parts").get_by_role("link", name=re.compile(f"{verb} (up to )?{count}$")).click()
        expect(operator.dialog).to_contain_text(f"{count} of these steps cannot be undone")
        assert verb == "Retry" or operator.flaws() == {}
        operator.send(f"{verb} these {count}")
    expect(page.locator("#all-open")).to_have_text(f"{STUCK} open", **slowly)

    clearing = time.monotonic() - arrived
    print(f"{requests} requests; {arriving:.0f} s to arrive, {clearing:.0f} s to clear")
    assert len(decisions) == 2
    assert operator.never_reloaded()
    expect(page.locator("#closed")).to_contain_text(f"{CHARGED + LOST} completed")
    for account, escalation in zip(accounts, escalations_of(demo, accounts), strict=True):
        if account.fault == Fault.OUTAGE_STUCK:
            assert (escalation["state"], escalation["assignee"]) == ("open", None)
            assert demo.effects(account.number) == ["reservation", "charge"]
        else:
            assert escalation["outcome"] == "verified"
            assert demo.effects(account.number) == ["reservation", "charge", "email"]
    page.goto("/demo/")
    expect(page.locator("#outage-tally")).to_contain_text(
        f"{SIZE} charged once 0 not charged 0 charged twice"
    )
    assert page.request.get("/demo/payments.csv").text().count(",pending") == STUCK
    assert operator.errors == []


def test_stopping_a_batch_or_killing_its_worker_repeats_nothing_and_loses_nothing(demo):
    # At a provider with no connection, so that the agent does the checking.
    orders = [
        (replace(each, provider="cards"), Fault.OUTAGE_LOST) for each, _ in outage_orders(SIZE)[: SIZE // 4]
    ]
    Ledger(demo.data_dir).place_all(orders)
    accounts = outage(demo, len(orders))

    def send(kind, per_second):
        items = [{"id": each["id"], "revision": each["revision"]} for each in escalations_of(demo, accounts)]
        answer = demo.api("POST", "/batches", {"kind": kind, "items": items, "per_second": per_second})
        return f"/batches/{answer.json()['id']}"

    def once(path, condition):
        def reached():
            time.sleep(0.2)
            batch = demo.api("GET", path).json()
            return condition(batch["state"], batch["counts"]) and batch["counts"]

        return wait_until(reached, path, SECONDS)

    once(send("verify", 20), lambda state, _: state == "done")
    stopped = send("retry", 0.5)
    once(stopped, lambda _, counts: counts["started"] + counts["succeeded"])
    demo.api("POST", f"{stopped}/stop")
    before = once(stopped, lambda _, counts: not counts["started"])
    assert before["cancelled"] > 0
    assert sum(len(demo.ledger(each.number).of("charge")) for each in accounts) == before["succeeded"]

    rest = send("retry", 2)
    halfway = once(rest, lambda _, counts: counts["waiting"] < before["cancelled"] - 1)
    demo.child("worker").kill()
    assert halfway["waiting"] > 0
    after = once(rest, lambda state, _: state == "done")

    assert (after["succeeded"], after["left_out"]) == (before["cancelled"], before["succeeded"])
    assert {each["outcome"] for each in escalations_of(demo, accounts)} == {"verified"}
    assert {tuple(demo.effects(each.number)) for each in accounts} == {("reservation", "charge", "email")}
