"""A connection at Loose Ends looks up a gateway's call, by the policy's `system` and `references`."""

from django.utils import timezone

from tests.client.gateway.desk import Desk, about, text
from tests.client.machines import Machine
from tests.support.connections import Connected
from tests.support.providers.stripe import Stripe

POLICY = '[tools.refund]\nsystem = "stripe"\nreferences.order = "{input.order}"'
LOOKUP = {
    "step": "refund",
    "record": "refund",
    "match": {"metadata.order": "{references.order}"},
    "expect": {"amount": "{input.cents}"},
}


def test_a_connection_finds_a_call_whose_answer_was_lost(world, settings, shop):
    settings.CALLBACK_ALLOW = ["127.0.0.1"]
    machine, stripe = Machine(world), Stripe(timezone.now)
    client = machine.start()
    with stripe.serve() as url, Desk(client, shop, POLICY) as desk:
        connected = Connected(world, stripe, url)
        connected.save(lookups=[LOOKUP])
        # The gateway's threads cannot see this test's database transaction, so only this thread sends.
        machine.is_cut_off = True
        shop.fail("die", "after")
        assert about(desk.refund())["status"] == "open"
        stripe.add("refund", order=7, amount=4000)
        refund = stripe.add("refund", order=1042, amount=4000)
        machine.is_cut_off = False
        client.poll()
        connected.look()

        [case] = world.reviewer.get("/escalations")["items"]
        step = connected.step_of(case, "refund")
        assert (step["state"], step["checks"][-1]["by"]) == ("confirmed", "stripe connection")
        world.reviewer.decide(case, "confirm")
        client.poll()
        machine.is_cut_off = True
        again = desk.refund()
    assert about(again)["status"] == "done" and refund["id"] in text(again)
    assert len(shop.ledger) == 1
