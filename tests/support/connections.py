"""A `world` whose queue has a connection to a stand-in for Stripe, served on the loopback address."""

import itertools
from datetime import timedelta

from django.db.models import Min
from django.utils import timezone

from escalations.actions.lookups.rounds import due_connections, run_round
from escalations.models import Connection, StepLookup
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
        charge = self.stripe.add(order=(order := next(_orders)), at=timezone.now())
        case = self.hand_over(order, charge_step(attempt("succeeded", 0, response={"id": charge["id"]})))
        assert self.try_on(case)["proven"]
        self.admin.do(case, "close", outcome="attested", revision=case["revision"], reason="A sample")

    def look(self, seconds=0):
        """Let the time pass, and do what a worker would."""
        self.world.wait(seconds)
        for connection_id in due_connections().values_list("pk", flat=True):
            run_round(connection_id)

    def look_for(self, seconds):
        """Make each look that falls due within this time, and return how long after the start each came."""
        began, times = timezone.now(), []
        end = began + timedelta(seconds=seconds)
        while (due_at := StepLookup.objects.aggregate(at=Min("due_at"))["at"]) and due_at <= end:
            rests = Connection.objects.values_list("next_round_at", "quiet_until").get()
            self.world.clock.move_to(max(filter(None, [due_at, *rests, timezone.now()])))
            times.append((timezone.now() - began).total_seconds())
            run_round(Connection.objects.get().pk)
            assert len(times) < 200
        self.world.clock.move_to(max(end, timezone.now()))
        return times

    def step_of(self, escalation, step_id="charge"):
        steps = self.admin.read(escalation)["transaction"]["steps"]
        return next(each for each in steps if each["id"] == step_id)

    def cases_of(self, escalation):
        """All those of its transaction, oldest first."""
        cases = self.admin.get("/escalations")["items"][::-1]
        return [each for each in cases if each["transaction"]["id"] == escalation["transaction"]["id"]]
