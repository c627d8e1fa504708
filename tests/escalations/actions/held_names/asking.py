"""Asking for permits that touch names."""

from uuid import uuid4

from tests.support.world import check, step

ORDER = "order:1042"


def ask(agent, transaction, step_id="charge", touches=(ORDER,), status=201, declared=None, **body):
    body = {"runner": uuid4().hex, "touches": list(touches) or None, **body}
    body |= {"transaction": {"id": transaction}, "step": {"id": step_id, **(declared or {})}}
    return agent.post("/permits", body, status)


def is_turned_away(agent, transaction, step_id="refund", touches=(ORDER,), **body):
    return ask(agent, transaction, step_id, touches, 409, **body)["code"] == "conflict"


def end(agent, permit, outcome="succeeded"):
    return agent.post(f"/permits/{permit['id']}/result", {"outcome": outcome})


def hand_over(agent, transaction, *steps, **fields):
    body = {"key": uuid4().hex, "title": f"{transaction} stopped", **fields}
    return agent.hand_over(body | {"transaction": {"id": transaction, "steps": list(steps)}})


def in_doubt(agent, transaction="charge-1", touches=(ORDER,)):
    """A charge that timed out and was handed over."""
    end(agent, ask(agent, transaction, touches=touches), "timeout")
    return hand_over(agent, transaction, failed_step="charge")


def found(person, case, result, step_id="charge"):
    return person.add_evidence(case, step(step_id, check(result, method="manual", detail="The dashboard")))


def close(person, case, outcome="unknown"):
    return person.do(case, "close", outcome=outcome, revision=person.read(case)["revision"], reason="Seen.")


def held(manager):
    items = manager.get("/held-names")["items"]
    return sorted((e["name"], e["holder"]["transaction_id"], e["holder"]["held_for"]) for e in items)


def release(manager, name=ORDER, status=200, reason="The bank confirmed it."):
    [listed] = manager.get(f"/held-names?name={name}")["items"]
    return manager.post(f"/held-names/{listed['id']}/release", {"reason": reason}, status)


def cases_of(agent, transaction):
    return [agent.read(each) for each in agent.get(f"/transactions/{transaction}")["escalations"]]
