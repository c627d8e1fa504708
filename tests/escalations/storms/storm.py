"""Many timed-out charges, and a worker that takes its turns when the test says so."""

from escalations.actions.batches.pacing import advance
from tests.support.world import attempt, check, handoff, step


def charge(world, number, *checks, amount="100.00", currency="EUR", agent=None, seconds_ago=600, **fields):
    """`checks` are results, such as "absent", or whole checks."""
    failed = attempt(seconds_ago=seconds_ago, error=f"Timed out after {number}ms")
    looks = [check(each) if isinstance(each, str) else each for each in checks]
    transaction = {
        "workflow": "checkout",
        "amount": {"value": amount, "currency": currency},
        "references": {"order": str(1000 + number)},
    }
    steps = [step("charge", failed, *looks, system="cards"), step("email", irreversible=True)]
    body = handoff(
        *steps,
        key=f"order-{1000 + number}",
        transaction=transaction | fields.pop("transaction", {}),
        **fields,
    )
    return (agent or world.agent).hand_over(body)


def charges(world, count, *checks, first=0, **fields):
    return [charge(world, first + number, *checks, **fields) for number in range(count)]


def send(person, kind, escalations, status=201, **body):
    items = [{"id": each["id"], "revision": each["revision"]} for each in escalations]
    return person.post("/batches", {"kind": kind, "items": items, **body}, status)


def steer(person, batch, action, status=200):
    return person.post(f"/batches/{batch['id']}/{action}", status=status)


def reread(person, batch):
    return person.get(f"/batches/{batch['id']}")


def counts(person, batch):
    return {
        name: count for name, count in reread(person, batch)["counts"].items() if count and name != "total"
    }


def pending(agent):
    return agent.get("/remediations")["items"][::-1]


def run(world, batch, seconds, act=None, tick=0.25):
    """Let time pass. `act` is what the agent does with each remediation that it finds."""
    for _ in range(round(seconds / tick)):
        advance(batch["id"])
        for remediation in pending(world.agent) if act else ():
            act(remediation)
        world.wait(tick, sweeping=False)


def reporting(world, outcome="succeeded", result=None):
    def act(remediation):
        world.agent.start(remediation)
        world.agent.report(remediation, outcome, *([step("charge", check(result))] if result else []))

    return act
