"""Lookups as the guard's checks, and the examples that use them. Each is judged by the provider's records."""

from uuid import uuid4

import pytest

from loose_ends_client import Budget, Call
from loose_ends_client.lookups import Answer, Provider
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
