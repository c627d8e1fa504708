"""Each of the drill's checks can fail."""

import pytest

from drill import memory
from drill.audit import audit
from drill.orders import Agent, Mishap, Order, plan_orders
from drill.records import Books


def sound_books():
    steps = [{"attempts": [{"id": "a1"}]}]
    decision = {"id": "r1", "key": "o1", "kind": "retry", "escalation_id": "e1", "started_at": "noon"}
    escalation = {"id": "e1", "key": "o1", "agent": "called", "state": "closed", "outcome": "verified"}
    record = {"key": "o1", "escalation": {"id": "e1"}, "refusals": [], "unfinished": False}
    return Books(
        orders={"o1": Order("o1", Agent.CALLED, 500, Mishap.REQUEST_LOST, True, False)},
        ledger={"o1": {"reserve": [1], "pay": [500], "receipt": [1]}},
        journals=[record | {"guarding": {"steps": {"pay": {"attempts": [{"id": "a1"}]}}}}],
        runs=[("r1", "o1")],
        handoffs=[],
        decisions=[decision],
        escalations={"e1": escalation | {"transaction": {"id": "o1", "steps": steps}}},
        remediations={"r1": decision | {"state": "succeeded"}},
    )


def failed(books):
    return " ".join(check.promise for check in audit(books) if check.breaches)


def test_sound_books_pass():
    assert failed(sound_books()) == ""


@pytest.mark.parametrize(
    ("promise", "spoil"),
    [
        ("lost", lambda books: books.handoffs.append({"id": "e2", "key": "o2"})),
        ("lost", lambda books: books.journals[0].update(escalation={"id": "e2"})),
        ("lost", lambda books: books.escalations["e1"]["transaction"].update(steps=[])),
        ("lost", lambda books: books.journals[0].update(refusals=[{"kind": "x", "problem": {"code": "y"}}])),
        ("twice", lambda books: books.ledger["o1"]["pay"].append(500)),
        ("twice", lambda books: books.runs.append(("r1", "o1"))),
        ("stuck", lambda books: books.remediations.clear()),
        ("stuck", lambda books: books.remediations["r1"].update(started_at=None)),
        ("stuck", lambda books: books.remediations["r1"].update(state="pending")),
        ("stuck", lambda books: books.remediations["r1"].update(state="started")),
        ("stuck", lambda books: books.remediations["r1"].update(state="expired")),
        ("stuck", lambda books: books.escalations["e1"].update(state="on_hold", outcome=None)),
        ("stuck", lambda books: books.journals[0].update(unfinished=True)),
        ("contradicts", lambda books: books.ledger["o1"].update(pay=[501])),
        ("contradicts", lambda books: books.ledger["o1"].update(refund=[500])),
        ("contradicts", lambda books: books.ledger["o1"].pop("receipt")),
        ("contradicts", lambda books: books.escalations["e1"].update(outcome="compensated")),
        ("completed", lambda books: books.ledger.clear()),
        ("completed", lambda books: books.escalations["e1"].update(outcome="attested")),
    ],
)
def test_spoilt_books_fail(promise, spoil):
    books = sound_books()
    spoil(books)
    assert promise in failed(books)


def test_memory_is_judged_on_the_parts_that_were_not_restarted():
    early = memory.Sample(
        500, {"web-1": 1, "web-2": 2, "worker-2": 3}, {"web-1": 50, "web-2": 90, "worker-2": 90}
    )
    late = memory.Sample(2000, early.pids | {"web-1": 4}, {"web-1": 90, "web-2": 92, "worker-2": 120})
    [check] = memory.checks(early, late)
    assert check.breaches == ["worker-2 grew by over 15%."]


def test_a_seed_fixes_the_orders():
    assert plan_orders(50, 7) == plan_orders(50, 7) != plan_orders(50, 8)
