"""Create a transaction's first journal state from its declaration, before any step runs."""

from datetime import timedelta

from ..backend import Backend
from ..clock_correction import timebase_of
from ..record import Guarding, Json
from ..rules.idempotency import default_key
from ..values import plain
from .declaration import Transaction, declared


def open_guarding(workflow: str, arguments: Json, transaction: Transaction, backend: Backend) -> Guarding:
    agent, clock = backend.owners.me.id, backend.clock
    backend.try_to_follow_clock()
    now, parts = clock.now(), declared(transaction)
    steps: dict[str, Json] = {}
    for step_id, step in parts.steps.items():
        steps[step_id] = {**step.facts, "attempts": [], "checks": []}
        if step.key_seconds or step.replays_errors:
            # Count from now, which is no later than when the provider first sees the key.
            steps[step_id]["idempotency"] = {
                "key": default_key(workflow, transaction.id, step_id, agent),
                "expires_at": now + timedelta(seconds=step.key_seconds or 0),
                "replays_errors": step.replays_errors,
            }
    amount = transaction.amount
    return Guarding(
        workflow=workflow,
        arguments=arguments,
        facts={
            "id": transaction.id,
            "workflow": workflow,
            "intent": transaction.intent,
            "authority": parts.authority,
            "amount": amount and {"value": str(amount[0]), "currency": amount[1].upper()},
            "references": {str(name): str(value) for name, value in transaction.references.items()},
            "preconditions": [],
        },
        handoff={
            "key": transaction.id,
            "title": transaction.title,
            "severity": transaction.severity,
            "state_snapshot": plain(transaction.state_snapshot),
            "remediations": list(transaction.remediations or ()),
        },
        steps=steps,
        expectations={key: dict(each.facts) for key, each in parts.expectations.items()},
        pausable={step_id: step.pause for step_id, step in parts.steps.items() if step.pause},
        agent=agent,
        latest=now,
        clock_offset=(now - clock.local()).total_seconds(),
        timebase=timebase_of(clock),
    )
