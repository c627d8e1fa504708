"""The files in examples/, run as their reader would run them."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.client.servers import forward, running, serving
from tests.support.installation import ROOT, free_port, wait_until
from tests.support.providers.localstripe import running_localstripe

STRIPE_EXAMPLE = ROOT / "examples" / "stripe_checkout.py"


def test_the_short_example(agent_environment, reviewer, tmp_path):
    def handed_over():
        return any(each["key"] == "order-1042" for each in reviewer.request("GET", "/escalations")["items"])

    example = ROOT / "examples" / "checkout.py"
    with running(example, folder=tmp_path, environment=agent_environment) as agent:
        wait_until(handed_over, "the handoff")
        reviewer.check("receipt", "present", key="order-1042")
        reviewer.decide("confirm", key="order-1042")
        assert agent.wait() == 0
    closed = reviewer.read("order-1042")
    assert agent.output.splitlines() == [f"Waiting for a decision at {closed['url']}", closed["account"]]
    assert (tmp_path / "ledger.txt").read_text() == "charged 1042 124000\nsent the receipt for 1042\n"


@pytest.fixture(scope="module")
def shop(installation, reviewer, tmp_path_factory):
    """localstripe behind a proxy that drops the answer to every write, and two receivers that each get every
    callback three times at once."""
    shop = SimpleNamespace(lookups_are_down=False, callbacks=[])
    ports = [free_port(), free_port()]
    folder = tmp_path_factory.mktemp("stripe")

    def drop_answers(request):
        if request.command == "GET":
            return (503, {}, b"{}") if shop.lookups_are_down else forward(request, stripe.url)
        forward(request, stripe.url)
        return None

    def repeat(request):
        with ThreadPoolExecutor(6) as pool:
            answers = list(pool.map(lambda port: forward(request, f"http://127.0.0.1:{port}"), ports * 3))
        shop.callbacks.append([status for status, _, _ in answers])
        return min(shop.callbacks[-1]), {}, b""

    def charge(*arguments):
        command = [sys.executable, STRIPE_EXAMPLE, "charge", *arguments]
        return subprocess.check_output(command, env=environment, text=True, timeout=120).partition(":")[0]

    with ExitStack() as stack:
        stripe = stack.enter_context(running_localstripe(folder))
        relay = stack.enter_context(serving(repeat))
        agent = installation.add(
            "agent", "stripe-example", "--queue", "client-tests", "--callback-url", relay
        )
        environment = {
            "PYTHONPATH": ":".join(sys.path),
            "STRIPE_API_KEY": stripe.secret,
            "STRIPE_API_BASE": stack.enter_context(serving(drop_answers)),
            "LOOSE_ENDS_URL": installation.url,
            "LOOSE_ENDS_TOKEN": agent["token"],
            "LOOSE_ENDS_SIGNING_SECRET": agent["signing_secret"],
            "LOOSE_ENDS_JOURNAL": str(folder / "journal.db"),
        }
        for port in ports:
            stack.enter_context(
                running(STRIPE_EXAMPLE, "receive", port, port=port, folder=folder, environment=environment)
            )
        shop.new_customer, shop.charge = stripe.new_customer, charge
        shop.ledger = lambda customer: [
            (each["amount"], each["amount_refunded"])
            for each in stripe.request("GET", "charges", customer=customer)["data"]
        ]
        yield shop


def test_stripe_a_dropped_answer_ends_with_one_charge(shop, order):
    customer = shop.new_customer()
    assert shop.charge(order, customer, "5000") == "completed"
    assert shop.ledger(customer) == [(5000, 0)]


def test_stripe_a_callback_repeated_at_two_processes_ends_with_one_charge(shop, reviewer, order):
    customer, key = shop.new_customer(), f"order-{order}"
    assert (shop.charge(order, customer, "124000"), shop.ledger(customer)) == ("escalated", [])
    shop.callbacks.clear()
    reviewer.decide("approve", key=key, edits={"charge": {"amount": 99000}})
    assert reviewer.wait_for_result(key)["outcome"] == "verified"
    assert shop.ledger(customer) == [(99000, 0)]
    [statuses, *_] = wait_until(lambda: shop.callbacks)
    assert (len(statuses), statuses.count(202)) == (6, 1)


def test_stripe_a_charge_that_nobody_could_see_is_found_and_refunded_once(shop, reviewer, order):
    customer, key = shop.new_customer(), f"order-{order}"
    shop.lookups_are_down = True
    status = shop.charge(order, customer, "5000")
    shop.lookups_are_down = False
    assert (status, reviewer.read(key)["verdict"]["retry"]) == ("escalated", "check_first")
    for kind in ("verify", "compensate"):
        reviewer.decide(kind, key=key)
        ended = reviewer.wait_for_result(key)
    assert (ended["outcome"], shop.ledger(customer)) == ("compensated", [(5000, 5000)])
