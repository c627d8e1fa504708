"""Each of the drill's checks can fail."""

import pytest

from drill import memory
from drill.audit import audit
from drill.orders import Agent, Mishap, Order, plan_orders
from drill.records import Records


def sound_records():
    steps = [{"attempts": [{"id": "a1"}]}]
    decision = {"id": "r1", "key": "o1", "kind": "retry", "escalation_id": "e1", "started_at": "noon"}
    escalation = {"id": "e1", "key": "o1", "agent": "called", "state": "closed", "outcome": "verified"}
    record = {"key": "o1", "escalation": {"id": "e1"}, "refusals": [], "unfinished": False}
    return Records(
        orders={"o1": Order("o1", Agent.CALLED, 500, Mishap.REQUEST_LOST, True, False)},
        ledger={"o1": {"reserve": [1], "pay": [500], "receipt": [1]}},
        journals=[record | {"guarding": {"steps": {"pay": {"attempts": [{"id": "a1"}]}}}}],
        runs=[("r1", "o1")],
        handoffs=[],
        decisions=[decision],
        escalations={"e1": escalation | {"transaction": {"id": "o1", "steps": steps}}},
        remediations={"r1": decision | {"state": "succeeded"}},
    )


def failed(records):
    return " ".join(check.promise for check in audit(records) if check.breaches)


def test_sound_records_pass():
    assert failed(sound_records()) == ""


@pytest.mark.parametrize(
    ("promise", "spoil"),
    [
        ("lost", lambda records: records.handoffs.append({"id": "e2", "key": "o2"})),
        ("lost", lambda records: records.journals[0].update(escalation={"id": "e2"})),
        ("lost", lambda records: records.escalations["e1"]["transaction"].update(steps=[])),
        (
            "lost",
            lambda records: records.journals[0].update(refusals=[{"kind": "x", "problem": {"code": "y"}}]),
        ),
        ("twice", lambda records: records.ledger["o1"]["pay"].append(500)),
        ("twice", lambda records: records.runs.append(("r1", "o1"))),
        ("stuck", lambda records: records.remediations.clear()),
        ("stuck", lambda records: records.remediations["r1"].update(started_at=None)),
        ("stuck", lambda records: records.remediations["r1"].update(state="pending")),
        ("stuck", lambda records: records.remediations["r1"].update(state="started")),
        ("stuck", lambda records: records.remediations["r1"].update(state="expired")),
        ("stuck", lambda records: records.escalations["e1"].update(state="on_hold", outcome=None)),
        ("stuck", lambda records: records.journals[0].update(unfinished=True)),
        ("contradicts", lambda records: records.ledger["o1"].update(pay=[501])),
        ("contradicts", lambda records: records.ledger["o1"].update(refund=[500])),
        ("contradicts", lambda records: records.ledger["o1"].pop("receipt")),
        ("contradicts", lambda records: records.escalations["e1"].update(outcome="compensated")),
        ("completed", lambda records: records.ledger.clear()),
        ("completed", lambda records: records.escalations["e1"].update(outcome="attested")),
    ],
)
def test_spoilt_records_fail(promise, spoil):
    records = sound_records()
    spoil(records)
    assert promise in failed(records)


def test_memory_is_judged_on_the_processes_that_were_not_restarted():
    early = memory.Sample(
        500, {"web-1": 1, "web-2": 2, "worker-2": 3}, {"web-1": 50, "web-2": 90, "worker-2": 90}
    )
    late = memory.Sample(2000, early.pids | {"web-1": 4}, {"web-1": 90, "web-2": 92, "worker-2": 120})
    [check] = memory.checks(early, late)
    assert check.breaches == ["worker-2 grew by over 15%."]


def test_a_seed_fixes_the_orders():
    assert plan_orders(50, 7) == plan_orders(50, 7) != plan_orders(50, 8)
