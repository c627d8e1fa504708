"""The example workflow in a real n8n, judged by the provider's ledger. Run it with `make n8n`."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from harness.loopback import send, serving
from tests.n8n.running import WORKFLOW, N8n, Provider
from tests.support.installation import Installation, wait_until

SETTLE_SECONDS = 1
# A case opens a minute after the settle time, so these orders are all sent at the start.
TROUBLE = {
    "lost-answer": ["lost answer"],
    "lost-request": ["lost request"],
    "stopped": ["lost answer"],
    "lost-twice": ["lost request", "lost request", "lost answer"],
    "changed": ["lost request"],
    "two-writes": ["lost answer"],
}
COPIES = {
    "Ask for a permit": "Ask to ship",
    "What next?": "After shipping",
    "Charge": "Ship",
    "Report charge": "Report ship",
}


def with_a_second_write(text):
    """Follow "Add a write" in docs/runtimes/n8n.md."""
    text = text.replace("steps: [{ id: 'charge' }]", "steps: [{ id: 'charge' }, { id: 'ship' }]")
    copied = text.replace("step: { id: 'charge'", "step: { id: 'ship'").replace("/charges", "/shipments")
    for old, new in COPIES.items():
        copied = copied.replace(f'"{old}"', f'"{new}"').replace(f"$('{old}')", f"$('{new}')")
    workflow, copy = json.loads(text), json.loads(copied)
    workflow["nodes"] += [n | {"id": n["name"]} for n in copy["nodes"] if n["name"] in COPIES.values()]
    workflow["connections"] |= {name: copy["connections"][name] for name in COPIES.values()}
    workflow["connections"]["What next?"]["main"][0] = [{"node": "Ask to ship", "type": "main", "index": 0}]
    for node in workflow["nodes"]:
        parameters = node["parameters"]
        if "path" in parameters:
            parameters["path"], node["webhookId"] = f"shipping/{parameters['path']}", node["name"]
    return workflow


class Shop:
    def __init__(self, site, n8n, provider, reviewer):
        self.site, self.n8n, self.provider, self._reviewer = site, n8n, provider, reviewer

    def order(self, order):
        return self.n8n.post("shipping/order" if order.startswith("two-") else "order", {"id": order})

    def call(self, method, path, body=None):
        headers = {"Authorization": f"Bearer {self._reviewer}"}
        answer = send(method, f"{self.site.url}/api/v1{path}", json=body, headers=headers)
        assert answer.ok, answer.text
        return answer.json()

    def case(self, order):
        def find():
            time.sleep(0.2)
            cases = self.call("GET", "/escalations")["items"]
            return next((each for each in cases if each["transaction"]["id"] == order), None)

        return wait_until(find, f"a case for {order}")

    def look(self, order):
        """Record what the provider's dashboard shows, once the settle time is over."""
        self.case(order)
        time.sleep(SETTLE_SECONDS + 5.5)
        result = "present" if self.provider.ledger[order] else "absent"
        check = {"at": time.time(), "method": "manual", "result": result, "detail": "The dashboard"}
        body = {"steps": [{"id": "charge", "checks": [check]}]}
        self.call("POST", f"/escalations/{self.case(order)['id']}/evidence", body)

    def decide(self, order, kind):
        """Return how the decision ended, and the case's outcome."""
        case = self.case(order)
        body = {"kind": kind, "revision": case["revision"], "reason": "Looked at it"}
        decision = self.call("POST", f"/escalations/{case['id']}/remediations", body)
        path = f"/remediations/{decision['id']}"
        wait_until(lambda: self.call("GET", path)["state"] not in ("pending", "started"), "the result", 60)
        return self.call("GET", path)["state"], self.case(order)["outcome"]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder, provider = tmp_path_factory.mktemp("n8n"), Provider()
    with ExitStack() as stack:
        site = Installation(folder, environment={"LOOSE_ENDS_CALLBACK_ALLOW": "127.0.0.1"})
        stack.enter_context(site.start())
        outside, n8n = stack.enter_context(serving(provider.answer)), N8n(folder, site.postgresql)
        stack.callback(provider.goes_on.set)
        reviewer = site.add("reviewer", "ana@example.com", "--admin")["token"]
        text = WORKFLOW.read_text().replace("http://127.0.0.1:8000", site.url)
        text = text.replace("https://shop.example", outside).replace("https://provider.example", outside)
        text = text.replace("settle_seconds: 120", f"settle_seconds: {SETTLE_SECONDS}")
        tokens = {
            name: site.add("agent", name, "--callback-url", f"{n8n.url}/webhook/{path}")["token"]
            for name, path in (("loose-ends", "loose-ends"), ("shipping", "shipping/loose-ends"))
        }
        shipping = with_a_second_write(text.replace('"id": "loose-ends"', '"id": "shipping"'))
        n8n.load(tokens, [json.loads(text), shipping])
        running = Shop(site, stack.enter_context(n8n.start()), provider, reviewer)
        for order, fates in TROUBLE.items():
            provider.fates[order] = list(fates)
            assert running.order(order).status_code == 500
        provider.fates["killed"] = ["hangs"]
        with ThreadPoolExecutor() as pool:
            pool.submit(running.order, "killed")
            assert provider.is_hanging.wait(60)
            n8n.kill()
        n8n.start()
        yield running


def test_an_order_is_charged_once_however_often_it_comes(shop):
    assert [shop.order("plain").status_code for _ in range(2)] == [200, 200]
    with ThreadPoolExecutor(8) as pool:
        assert 200 in {answer.status_code for answer in pool.map(shop.order, ["at-once"] * 8)}
    assert shop.provider.ledger["plain"] == shop.provider.ledger["at-once"] == 1


def test_a_declined_order_may_come_again_but_not_a_charged_one_with_another_amount(shop):
    shop.provider.fates["declined"] = ["declined"]
    assert [shop.order("declined").status_code for _ in range(2)] == [500, 200]
    shop.provider.amounts["declined"] = 100
    assert (shop.order("declined").status_code, shop.provider.ledger["declined"]) == (500, 1)


def test_neither_a_stranger_nor_a_made_up_callback_gets_a_charge(shop):
    assert send("POST", f"{shop.n8n.url}/webhook/order", json={"id": "forged"}).status_code == 403
    for data in ({"id": "019caddf-1a38-7c41-9d02-5be1f6a0c377", "transaction_id": "forged"}, {}, None):
        assert shop.n8n.post("loose-ends", {"id": "forged", "data": data}).status_code == 200
    assert shop.order("after-forged").status_code == 200
    assert shop.provider.ledger["forged"] == 0


@pytest.mark.parametrize("order", ["lost-answer", "killed"])
def test_a_charge_in_doubt_is_not_repeated_and_a_person_continues(shop, order):
    assert shop.order(order).status_code == 500
    assert shop.decide(order, "verify") == ("failed", None)
    shop.look(order)
    assert shop.decide(order, "confirm") == ("succeeded", "resumed")
    assert (shop.order(order).status_code, shop.provider.ledger[order]) == (200, 1)


def test_a_retry_runs_once_even_if_its_callback_comes_again(shop):
    shop.look("lost-request")
    assert shop.decide("lost-request", "retry") == ("succeeded", "resumed")
    shop.n8n.post("loose-ends", {"data": {"id": shop.case("lost-request")["remediation"]["id"]}})
    assert (shop.order("lost-request").status_code, shop.provider.ledger["lost-request"]) == (200, 1)


def test_a_stopped_order_stays_stopped(shop):
    assert shop.decide("stopped", "abort") == ("succeeded", "unknown")
    assert (shop.order("stopped").status_code, shop.provider.ledger["stopped"]) == (500, 1)


def test_each_further_decision_waits_only_for_the_settle_time(shop):
    for _ in range(2):
        shop.look("lost-twice")
        assert shop.decide("lost-twice", "retry") == ("failed", None)
    shop.look("lost-twice")
    assert shop.decide("lost-twice", "confirm") == ("succeeded", "resumed")
    assert shop.provider.ledger["lost-twice"] == 1


def test_a_retry_sends_nothing_if_the_order_has_changed_or_cannot_be_read(shop):
    shop.look("changed")
    for amount in (100, None):
        shop.provider.amounts["changed"] = amount
        assert (shop.decide("changed", "retry"), shop.provider.ledger["changed"]) == (("failed", None), 0)
    del shop.provider.amounts["changed"]
    assert (shop.decide("changed", "retry"), shop.provider.ledger["changed"]) == (
        ("succeeded", "resumed"),
        1,
    )


def test_a_second_write_runs_once_and_only_after_the_first(shop):
    provider = shop.provider
    assert [shop.order("two-plain").status_code for _ in range(2)] == [200, 200]
    shop.look("two-writes")
    assert (shop.order("two-writes").status_code, provider.shipped["two-writes"]) == (500, 0)
    assert shop.decide("two-writes", "confirm") == ("succeeded", "resumed")
    for order in ("two-plain", "two-writes"):
        assert (provider.ledger[order], provider.shipped[order]) == (1, 1)
