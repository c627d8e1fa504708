"""A `world` whose queue has a connection to a stand-in for Stripe, served on the loopback address."""

import itertools

from django.utils import timezone

from tests.support.world import attempt, handoff, step

CHARGE = {
    "step": "charge",
    "record": "charge",
    "match": {"metadata.order": "{references.order}"},
    "expect": {"amount": "{input.amount}"},
}
_orders = itertools.count(5000)


def charge_step(*records, **fields):
    return step(
        "charge", *(records or [attempt()]), **{"system": "stripe", "input": {"amount": 5000}} | fields
    )


class Connected:
    """`stripe` is the stand-in, and `admin` an administrator."""

    def __init__(self, world, stripe, url):
        self.world, self.stripe, self.url = world, stripe, url
        self.admin = world.person("administrator", admin=True)

    def save(self, status=200, name="stripe", **changes):
        body = {"kind": "stripe", "url": self.url, "secret": self.stripe.secret, "queues": ["payments"]}
        body |= {"lookups": [CHARGE], "per_second": 100}
        return self.admin.call("PUT", f"/connections/{name}", body | changes, status)

    def read(self):
        return self.admin.get("/connections/stripe")

    def hand_over(self, order, *steps, agent=None, transaction=None, **fields):
        """By default, a charge that timed out ten minutes ago."""
        transaction = {"workflow": "checkout", "references": {"order": order}} | (transaction or {})
        body = handoff(*(steps or [charge_step()]), transaction=transaction, **fields)
        return (agent or self.world.agent).hand_over(body)

    def try_on(self, escalation=None, status=200, step="charge"):
        body = {"step": step, "escalation": escalation and escalation["id"]}
        return self.admin.post("/connections/stripe/trials", body, status)

    def prove(self):
        """Prove the lookup, by a trial on a case of its own."""
        self.stripe.add(order=(order := next(_orders)), at=timezone.now())
        assert self.try_on(self.hand_over(order))["proven"]
