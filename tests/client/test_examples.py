"""The files in examples/, run as their reader would run them."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import requests

from tests.client.servers import forward, running, serving
from tests.support.installation import ROOT, free_port, wait_until

STRIPE_EXAMPLE = ROOT / "examples" / "stripe_checkout.py"
STRIPE_KEY = "sk_" + "test_12345"
# localstripe's own command listens on every interface and keeps its data in one fixed file.
LOCALSTRIPE = """
import sys
from aiohttp import web
from localstripe import resources, server
resources.Store.dump_to_disk = lambda self: None
web.run_app(server.app, host="127.0.0.1", port=int(sys.argv[1]), print=None)
"""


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
    stripe_port, *ports = free_port(), free_port(), free_port()
    folder = tmp_path_factory.mktemp("stripe")
    stripe_url = f"http://127.0.0.1:{stripe_port}"

    def drop_answers(request):
        if request.command == "GET":
            return (503, {}, b"{}") if shop.lookups_are_down else forward(request, stripe_url)
        forward(request, stripe_url)
        return None

    def repeat(request):
        with ThreadPoolExecutor(6) as pool:
            answers = list(pool.map(lambda port: forward(request, f"http://127.0.0.1:{port}"), ports * 3))
        shop.callbacks.append([status for status, _, _ in answers])
        return min(shop.callbacks[-1]), {}, b""

    def stripe(method, path, **fields):
        options = {"params" if method == "GET" else "data": fields}
        response = requests.request(
            method, f"{stripe_url}/v1/{path}", auth=(STRIPE_KEY, ""), timeout=60, **options
        )
        response.raise_for_status()
        return response.json()

    def new_customer():
        card = {"number": "4242" * 4, "exp_month": 1, "exp_year": 2040, "cvc": "123"}
        token = stripe("POST", "tokens", **{f"card[{name}]": value for name, value in card.items()})
        return stripe("POST", "customers", source=token["id"])["id"]

    def charge(*arguments):
        command = [sys.executable, STRIPE_EXAMPLE, "charge", *arguments]
        return subprocess.check_output(command, env=environment, text=True, timeout=120).partition(":")[0]

    with ExitStack() as stack:
        stack.enter_context(running("-c", LOCALSTRIPE, stripe_port, port=stripe_port, folder=folder))
        relay = stack.enter_context(serving(repeat))
        agent = installation.add(
            "agent", "stripe-example", "--queue", "client-tests", "--callback-url", relay
        )
        environment = {
            "PYTHONPATH": ":".join(sys.path),
            "STRIPE_API_KEY": STRIPE_KEY,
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
        shop.new_customer, shop.charge = new_customer, charge
        shop.ledger = lambda customer: [
            (each["amount"], each["amount_refunded"])
            for each in stripe("GET", "charges", customer=customer)["data"]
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
