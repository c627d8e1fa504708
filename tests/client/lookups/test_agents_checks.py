"""Lookups as the guard's checks, and the examples that use them. Each is judged by the provider's records."""

import runpy
from contextlib import ExitStack
from uuid import uuid4

import pytest

from harness.processes import ROOT
from loose_ends_client import Budget, Call
from loose_ends_client.lookups import Answer, Provider
from loose_ends_client.testing import fake_loose_ends
from tests.client.servers import forward, serving
from tests.support.providers.stripe import Stripe
from tests.support.providers.woocommerce import WooCommerce

from .asking import CHARGE


class Crash(BaseException):
    pass


@pytest.fixture
def stripe(client, fake):
    stripe = Stripe(client.now)
    with stripe.serve() as url:
        provider = Provider("stripe", url, secret=stripe.secret)
        stripe.check = provider.check("charge", CHARGE["match"], CHARGE["expect"])
        yield stripe


def checkout_with(client, stripe, charge, **options):
    @client.transaction("order-{order}")
    def checkout(tx, order):
        tx.references, tx.budget = {"order": order}, Budget(**options)
        tx.step("charge", charge, input={"amount": 5000}, check=stripe.check)

    return checkout


def test_last_weeks_charge_does_not_settle_todays_step(client, fake, stripe):
    stripe.add(order=1042)
    fake.advance(7 * 86400)
    tries = []

    def charge(call):
        tries.append(call)
        if len(tries) > 1:
            stripe.add(order=1042)
        raise TimeoutError

    outcome = checkout_with(client, stripe, charge)(1042)
    assert (outcome.status, len(stripe.records)) == ("completed", 2)
    assert outcome.results["charge"]["id"] == stripe.records[1]["id"]


def test_a_charge_from_before_a_long_crash_is_still_the_steps(client, fake, stripe):
    def charge(call):
        stripe.add(order=1042)
        raise Crash

    checkout = checkout_with(client, stripe, charge)
    with pytest.raises(Crash):
        checkout(1042)
    fake.advance(3600)
    assert (checkout(1042).status, len(stripe.records)) == ("completed", 1)


def test_a_pending_charge_that_lands_after_proof_of_absence_stops_the_retry(client, fake, stripe):
    def charge(call):
        tries.append(call)
        raise TimeoutError

    tries = []
    assert checkout_with(client, stripe, charge, tries=1)(1042).status == "escalated"
    fake.advance(600)
    fake.decide("verify")
    assert fake.escalation().data["verdict"]["retry"] == "safe"
    late = stripe.add(order=1042, status="pending")
    fake.decide("retry")
    assert (len(tries), fake.escalation().data["verdict"]["retry"]) == (1, "check_first")
    late["status"] = "succeeded"
    fake.decide("verify")
    assert (fake.decide("confirm").outcome, len(tries)) == ("reported", 1)


def test_a_check_honours_retry_after_follows_no_redirect_and_trusts_no_cache(stripe):
    call = Call("t", "charge", {"amount": uuid4()}, "key", 5, None, None, {}, references={"order": "1"})
    assert stripe.check(call).result == "absent"
    cached = Answer(200, {"Age": "60"}, b'{"has_more": false, "data": []}')
    stripe.faults = [Answer(302, {"Location": "/v1/charges"}, b""), cached, ConnectionError(), 429]
    assert [stripe.check(call).result for _ in range(6)] == ["inconclusive"] * 6
    assert len(stripe.requests) == 5


@pytest.fixture
def example(monkeypatch):
    with ExitStack() as stack:

        def load(name, **environment):
            for variable, value in environment.items():
                monkeypatch.setenv(variable, value)
            names = runpy.run_path(str(ROOT / "examples" / name))
            return names, stack.enter_context(fake_loose_ends(names["loose_ends"]))

        yield load


def test_the_order_example_with_every_answer_lost(example):
    shop = WooCommerce()
    shop.drops_answers = True
    with shop.serve() as url:
        names, _ = example("order_with_refund.py", SHOP_URL=url, SHOP_SECRET=shop.secret)
        shop.now = names["loose_ends"].now
        assert names["order"]("1", "10", "25.00", "FR").status == "completed"
        assert names["order"]("2", "10", "30", "AQ").status == "compensated"
    ledger = [(each["total"], [refund["total"] for refund in each["refunds"]]) for each in shop.orders]
    assert ledger == [("25.00", []), ("30.00", ["-30"])]


@pytest.mark.full
def test_the_account_example_with_lost_answers(example, wordpress, localstripe):
    lookups_are_down = []

    def losing_answers(url):
        def answer(request):
            if lookups_are_down and (request.command, url) == ("GET", wordpress.url):
                return 503, {}, b""
            status, headers, body = forward(request, url)
            return (status, headers, body) if request.command == "GET" or status >= 400 else None

        return serving(answer)

    def accounts():
        users = wordpress.request("GET", "/wp/v2/users", context="edit", search="member")
        customers = localstripe.request("GET", "customers")["data"]
        return [each["email"] for each in users], [each["email"] for each in customers]

    with losing_answers(wordpress.url) as site, losing_answers(localstripe.url) as billing:
        environment = {"SITE_URL": site, "SITE_SECRET": wordpress.secret}
        environment |= {"STRIPE_API_BASE": billing, "STRIPE_API_KEY": localstripe.secret}
        names, fake = example("user_account.py", **environment)
        assert names["sign_up"]("member1", "a@example.com").status == "completed"
        assert names["sign_up"]("member<2>", "b@example.com").status == "compensated"
        assert accounts() == (["a@example.com"], ["a@example.com"])

        lookups_are_down.append(True)
        assert names["sign_up"]("member3", "c@example.com").status == "escalated"
        lookups_are_down.clear()
        assert accounts() == (["a@example.com", "c@example.com"],) * 2
        fake.decide("verify")
        assert fake.decide("compensate").outcome == "compensated"
        assert accounts() == (["a@example.com"], ["a@example.com"])
