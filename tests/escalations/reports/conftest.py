"""Seven escalations, few enough to work every number out on paper. Times are UTC, in March 2026.

| | Queue | Workflow, system | Amount | Arrived | Claimed after | Closed after | As |
| A | payments | checkout, cards | EUR 100 | 2nd 12:00 | 10 min | 30 min | reported; a check found the write |
| B | payments | checkout, bank | EUR 50 | 2nd 12:30 | 20 min, late | 50 min | verified, on the second retry |
| C | refunds | returns, cards | USD 20 | 2nd 23:30 | 60 min | 90 min | attested; a duplicate |
| D, E | payments | checkout, cards | EUR 200.50, one transaction | 3rd 01:00 | never, late | | |
| F | payments | none, none | none | 4th 01:00 | 120 min | 120 min | unknown |
| G | refunds | returns, bank | JPY -3000 | 4th 03:00 | never | | split truth |

It is now 03:30 on the 4th. The manager can also read `support`, which has two of its own.
"""

from types import SimpleNamespace

import pytest

from reviewers.grants import Role, grant
from reviewers.queues import add_queue
from tests.support.world import attempt, check, handoff, step


def about(workflow, value, currency, **more):
    return {"workflow": workflow, "amount": {"value": value, "currency": currency}, **more}


def timed_out(system="cards"):
    return step("charge", attempt(), system=system)


def by_hand(result):
    return step("charge", check(result, method="manual", detail="In the dashboard"))


def close(person, escalation, outcome):
    revision = person.read(escalation)["revision"]
    return person.do(escalation, "close", outcome=outcome, revision=revision, reason="Rang the bank")


@pytest.fixture
def paper(world):
    agent, reviewer, manager = world.agent, world.reviewer, world.manager
    billing = world.add_agent("Billing", queue=add_queue("refunds", owner=manager.record))
    grant(manager.record, world.other_queue, Role.VIEWER)

    def minutes(count):
        world.wait(60 * count, sweeping=False)

    a = agent.hand_over(handoff(timed_out(), transaction=about("checkout", "100", "EUR"), key="a"))
    minutes(10)
    reviewer.do(a, "claim")
    reviewer.add_evidence(a, by_hand("present"))
    minutes(20)
    agent.carry_out(reviewer.decide(a, "confirm"))

    once = [{"id": "charges", "step": "charge", "expected": 1}]
    posted = about(" Checkout", "50", "EUR", expectations=once)
    b = agent.hand_over(handoff(timed_out("Bank"), transaction=posted, severity="high", key="b"))
    minutes(20)
    reviewer.do(b, "claim")
    reviewer.add_evidence(b, by_hand("absent"))
    minutes(10)
    refused = step("charge", attempt("rejected", 0, error="Too many requests"))
    agent.carry_out(reviewer.decide(b, "retry", reason="It is not there"), "failed", refused)
    minutes(20)
    agent.carry_out(reviewer.decide(b, "retry"), expectations=[{"id": "charges", "observed": 1}])

    minutes(10 * 60 + 10)
    twice = step("charge", attempt("succeeded", 90), attempt("succeeded", 30), system="cards")
    c = billing.hand_over(handoff(twice, transaction=about("returns", "20", "USD"), key="c"))
    minutes(60)
    manager.do(c, "claim")
    minutes(30)
    close(manager, c, "attested")

    shared = about("checkout", "200.50", "EUR", id="shared")
    d, _ = (agent.hand_over(handoff(timed_out(), transaction=shared, key=key)) for key in "de")
    secret = about("secret-flow", "999", "GBP")
    for key in ("secret-open", "secret-closed"):
        twice = step("charge", attempt("succeeded", 90), attempt("succeeded", 30), system="secret-system")
        other = world.other_agent.hand_over(handoff(twice, transaction=secret, key=key, title="Secret"))
    close(world.outsider, other, "attested")

    minutes(24 * 60)
    f = agent.hand_over(handoff(key="f"))
    minutes(120)
    close(reviewer, f, "unknown")
    differs = step("charge", attempt("succeeded"), check("differs", detail="It says 300"), system="bank")
    total = [{"id": "total", "system": "ledger", "expected": 3000, "observed": 300}]
    g = billing.hand_over(
        handoff(differs, transaction=about("returns", "-3000", "JPY", expectations=total), key="g")
    )
    world.wait(30 * 60)
    return SimpleNamespace(a=a, b=b, c=c, d=d, f=f, g=g)
