"""A little of everything, put in through the API. A release that adds a feature adds to this."""

from django.test import override_settings

from tests.escalations.storms.storm import charges, reporting, run, send
from tests.support.installation import free_port
from tests.support.world import ago, attempt, check, example, handoff, step

# Allowed only while it is saved, so nothing ever connects to it.
ADDRESS = f"json://127.0.0.1:{free_port()}/hook"
AWKWARD = {"big": 2**70, "text": "naïve \u0000 \\ \t \n \N{RECEIPT}", "z": 1, "a": [None, 1.5]}


def fill(world):
    """Returns the remediations that are left `pending` and `started`, and a handoff to repeat."""
    agent, reviewer, manager = world.agent, world.reviewer, world.manager
    world.administrator = world.person("administrator", admin=True)
    rules = [{"name": "Help", "queue": "support", "match": {"workflow": "help"}}]
    world.administrator.call("PUT", "/routing", {"rules": rules})
    changes = {"second_approval": {"kinds": ["approve"]}, "chain": [reviewer.email], "retention_days": 400}
    manager.call("PATCH", "/queues/payments", changes)

    batch = send(reviewer, "retry", charges(world, 3, "absent"), reason="The provider is back.")
    run(world, batch, 1.5, reporting(world, result="present"))
    repeated = example("charge-timed-out")
    timed_out = agent.hand_over(repeated)
    agent.hand_over(repeated | {"title": "Another title"}, 409)
    reviewer.do(timed_out, "notes", text=f"@{world.colleague.email} have you seen this?")
    reviewer.do(timed_out, "hold", until=ago(-3600), reason="Asked the provider.")
    reviewer.decide(agent.hand_over(example("refund-approval")), "approve")
    agent.hand_over(example("split-truth"))
    agent.hand_over(handoff(transaction={"workflow": "help"}, state_snapshot=AWKWARD))

    attested = agent.hand_over(example("credential-expired"))
    closed = reviewer.do(attested, "close", outcome="attested", revision=1, reason="Paid by hand.")
    manager.do(attested, "sign-off", revision=closed["revision"], reason="Agreed.")
    erased = agent.do(agent.hand_over(example("minimal")), "withdraw")
    manager.do(erased, "erase", reason="It held an address.")
    refunded = agent.hand_over(handoff(step("charge", attempt(), check("present"), compensation="Refund")))
    agent.carry_out(reviewer.decide(refunded, "compensate"))
    agent.call("PUT", "/transactions/quiet", {"due_at": ago(-1), "steps": [step("charge")]}, 201)
    agent.call("PUT", "/transactions/running", {"due_at": ago(-9000), "intent": "Order 9 is paid."}, 201)
    world.wait(5)

    def retry():
        absent = step("charge", attempt(), check("absent"), input={"cents": 100}, editable=["cents"])
        escalation = agent.hand_over(handoff(absent, resume=AWKWARD))
        return reviewer.decide(escalation, "retry", edits={"charge": {"cents": 50}})

    pending, started = retry(), retry()
    instruction = agent.start(started)
    with override_settings(CALLBACK_ALLOW=["127.0.0.1"]):
        manager.call("PATCH", "/queues/payments", {"notify": [ADDRESS]})
    return {"pending": pending, "instruction": instruction, "handoff": repeated, "batch": batch["id"]}


def questions(world, left):
    """Who asks for which path."""
    yield from (("administrator", path) for path in ("/routing", "/queues/payments", "/queues/support"))
    for path in ("/escalations?q=1042", "/recurring", "/checklists", "/groups", "/reports/summary"):
        yield "manager", path
    yield "manager", f"/batches/{left['batch']}"
    yield "outsider", "/escalations"
    yield from (("agent", path) for path in ("/remediations", "/transactions/running", "/escalations"))
    for each in world.agent.get("/escalations")["items"]:
        yield "administrator", f"/escalations/{each['id']}/events"
