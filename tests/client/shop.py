"""A three-step checkout over systems that misbehave on request and honour no idempotency key."""

from collections import defaultdict

from loose_ends_client import Found, Undo

STEPS = ["reserve", "charge", "email"]
UNDOS = {"reserve": "release", "charge": "refund"}


class Shop:
    def __init__(self):
        self.effects = []
        self.calls = []
        self.faults = defaultdict(list)
        self.blind = set()
        self.differing = set()

    def fail(self, name, *errors, applied=False):
        """The next calls raise these errors, after writing or in place of it."""
        self.faults[name] += [(error, applied) for error in errors]

    def write(self, name, call):
        self.calls.append(call)
        error, applied = self.faults[name].pop(0) if self.faults[name] else (None, True)
        if applied:
            self.effects.append(name)
        if error:
            raise error
        return {"id": f"{name}-1"}

    def find(self, name):
        if name in self.blind:
            raise ConnectionError("The status page is down")
        if name in self.differing:
            return Found("differs", "It is pending")
        return {"id": f"{name}-1"} if name in self.effects else None

    def call_to(self, step):
        return [call for call in self.calls if call.step == step][-1]

    def checkout(self, client, adjust=lambda tx: None, **options):
        """Guard the checkout. `options` maps a step to arguments that replace its own."""

        def declare(tx, name, **given):
            if undo := UNDOS.get(name):
                given["undo"] = Undo(
                    lambda call: self.write(undo, call), undo, check=lambda _: self.find(undo)
                )
            given = {"check": lambda _: self.find(name), "system": name, **given, **options.get(name, {})}
            tx.step(name, lambda call: self.write(name, call), **given)

        @client.transaction("order-{order}")
        def checkout(tx, order, cents=124000):
            tx.intent = f"Order {order} is paid once."
            tx.amount = ("1240.00", "EUR")
            declare(tx, "reserve")
            declare(
                tx,
                "charge",
                input={"cents": cents, "rate": 0.5},
                editable=["cents", "rate"],
                commit_point=True,
            )
            declare(tx, "email", irreversible=True, destination="buyer@example.com")
            tx.expect("paid", 1, lambda: self.effects.count("charge"), step="charge")
            adjust(tx)

        return checkout
