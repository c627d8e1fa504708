"""Asking for permits and reporting their results, as an agent from `tests.support.world`."""


def ask(agent, step="charge", *, runner="a", transaction="order-1", status=201, **body):
    """`step` and `transaction` are objects, or only their ids."""
    step, transaction = ({"id": each} if isinstance(each, str) else each for each in (step, transaction))
    return agent.post(
        "/permits", {"transaction": transaction, "step": step, "runner": runner, **body}, status
    )


def refused(agent, step="charge", **options):
    """The code of the 409."""
    return ask(agent, step, status=409, **options)["code"]


def report(agent, permit, outcome="succeeded", status=200, **body):
    return agent.post(f"/permits/{permit['id']}/result", {"outcome": outcome, **body}, status)


def write(agent, step="charge", outcome="succeeded", response=None, **options):
    """Ask, and report this outcome."""
    return report(agent, ask(agent, step, **options), outcome, response=response)


def cases(agent):
    """Newest first."""
    return agent.get("/escalations")["items"]


def stored_step(agent, step_id="charge", transaction="order-1"):
    return next(each for each in agent.get(f"/transactions/{transaction}")["steps"] if each["id"] == step_id)
