"""Each of the drill's checks can fail."""

from email.utils import formatdate
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import requests

from drill import clocks, memory, notifications, pager, refusals
from drill.audit import audit
from drill.notifications import CHAT, Received
from drill.orders import Agent, Mishap, Order, plan_orders
from drill.records import Records
from drill.restore import Forgotten
from drill.site import HEALTHY, WATCHER
from harness.loopback import send, serving
from harness.partition import Link
from harness.waiting import wait_until


def sound_records():
    steps = [{"attempts": [{"id": "a1"}]}]
    decision = {"id": "r1", "key": "o1", "kind": "retry", "escalation_id": "e1", "started_at": "noon"}
    escalation = {"id": "e1", "key": "o1", "agent": "called", "state": "closed", "outcome": "verified"}
    record = {"key": "o1", "escalation": {"id": "e1", "state": "closed"}, "refusals": [], "unfinished": False}
    return Records(
        orders={"o1": Order("o1", Agent.CALLED, 500, Mishap.REQUEST_LOST, True, False)},
        ledger={"o1": {"reserve": [1], "pay": [500], "receipt": [1]}},
        journals=[record | {"guarding": {"steps": {"pay": {"attempts": [{"id": "a1"}]}}}}],
        runs=[("r1", "o1")],
        handoffs=[],
        decisions=[decision],
        escalations={"e1": escalation | {"transaction": {"id": "o1", "steps": steps}}},
        remediations={"r1": decision | {"state": "succeeded"}},
        forgotten=Forgotten(),
    )


def failed(records):
    return " ".join(check.promise for check in audit(records) if check.breaches)


def test_sound_records_pass():
    assert failed(sound_records()) == ""


@pytest.mark.parametrize(
    ("promise", "spoil"),
    [
        ("lost", lambda records: records.handoffs.append({"id": "e2", "key": "o2"})),
        ("lost", lambda records: records.journals[0].update(escalation={"id": "e2", "state": "closed"})),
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


def test_a_restore_excuses_only_what_the_docs_say_that_it_loses():
    records = sound_records()
    records.escalations.clear()
    records.remediations.clear()
    records.forgotten.escalations["e1"] = "o1"
    records.forgotten.decisions["r1"] = "o1"
    records.forgotten.starts["r1"] = "o1"
    assert failed(records) == ""
    records.journals[0]["escalation"]["state"] = "open"
    records.runs.append(("r1", "o1"))
    assert "lost" in failed(records) and "twice" in failed(records)


def memory_breaches(megabytes_at, pid_at=lambda _: 1):
    samples = [
        memory.Sample(n, {"worker": pid_at(n)}, {"worker": megabytes_at(n)}) for n in range(0, 2001, 50)
    ]
    [check] = memory.checks(samples)
    return check.breaches


def test_a_steady_leak_of_6_megabytes_in_1500_transactions_fails():
    assert memory_breaches(lambda n: 104 + n * 6 / 1500) == ["worker grew by 4.0 kB a transaction."]


def test_a_leak_shows_although_every_process_was_restarted_on_the_way():
    assert memory_breaches(lambda n: 104 + n * 6 / 1500, pid_at=lambda n: 1 + (n >= 600))


def test_warming_up_and_a_single_step_or_peak_are_no_leak():
    assert memory_breaches(lambda n: 90 + 6 * (n >= 1250)) == []
    assert memory_breaches(lambda n: 90 + min(n, 500) / 25 + 30 * (n >= 1900)) == []


@pytest.mark.parametrize(
    ("mails", "breach"),
    [
        ([(1, ["w-0", "w-1"])], ""),
        ([(15, ["w-0"]), (80, ["w-0", "w-1"])], ""),
        ([(1, ["w-0"])], "w-1: dana@example.com was never told"),
        ([(1, ["w-0"]), (15, ["w-0", "w-1"])], "w-0: dana@example.com was told again"),
    ],
)
def test_a_notification_may_be_repeated_only_if_its_sending_was_interrupted(mails, breach):
    received = [Received(1, CHAT, ["w-0", "w-1"]), *(Received(at, WATCHER, about) for at, about in mails)]
    found = notifications.judge(received, ["w-0", "w-1"], interruptions=[(10, 20)]).breaches
    assert [breach in each for each in found] == [True] * bool(breach)


def test_a_message_announces_the_cases_that_it_lists_and_those_that_it_counts():
    told = notifications.arrivals_in("[watched] 3 cases arrived", "watched-4 watched-5 And 1 more")
    assert told == ["watched-4", "watched-5", "watched-6"]
    assert notifications.arrivals_in("[watched] Deadline missed: watched-4", "watched-4") == []


@pytest.mark.parametrize(
    ("firing_at", "breach"),
    [
        ({1: True, 2: True, 30: False, 31: False}, ""),
        ({1: True, 15: False, 30: True, 31: False}, ""),
        ({15: True}, ""),
        ({1: True, 2: False, 3: True, 4: False}, "opened again"),
        ({1: True, 15: True}, "left open"),
        ({15: True, 30: True}, "left open"),
    ],
)
def test_only_a_restore_may_reopen_or_forget_an_incident(firing_at, breach):
    alerts = [pager.Alert(at, "one", is_firing) for at, is_firing in firing_at.items()]
    assert [breach in each for each in pager.judge(alerts, (10, 20)).breaches] == [True] * bool(breach)


def test_an_event_dated_by_a_wrong_clock_fails():
    assert len(clocks.judge([("decided", 0), ("expired", 180), ("result", -180)]).breaches) == 2


@pytest.mark.parametrize(
    ("ready", "status", "headers", "breach"),
    [
        (503, 503, {"Retry-After": 5}, ""),
        (200, 503, {"Retry-After": 5}, "/readyz"),
        (503, 500, {"Retry-After": 5}, "got 500"),
        (503, 503, {}, "Retry-After None"),
        (503, 201, {}, "got 201"),
        (503, 503, {"Retry-After": 5, "Date": formatdate(0, usegmt=True)}, "wrong time"),
    ],
)
def test_a_full_disk_must_be_answered_with_503(monkeypatch, ready, status, headers, breach):
    def answer(request):
        code = ready if request.path == "/readyz" else status
        return code, {"Date": formatdate(usegmt=True)} | headers, b'{"id": "e1", "key": "o1"}'

    monkeypatch.setattr(refusals, "_NOTICED_WITHIN", 0)
    monkeypatch.setattr(refusals, "_MOST_HANDOFFS", 2)
    calls = refusals.Refusals(SimpleNamespace(callers={HEALTHY: SimpleNamespace(headers={})}))
    with serving(answer) as url:
        calls.expect_of_handoffs(url, "full disk")
    assert [breach in each for each in calls.check().breaches] == [True] * bool(breach)


def test_a_cut_link_is_silent_whether_a_request_arrives_is_lost_or_comes_late():
    arrived = []
    with serving(lambda request: arrived.append(request.path) or (200, {}, b"")) as url:
        link = Link(urlsplit(url).port)
        link.start()
        link.cut(600)
        for number in range(3):
            with pytest.raises(requests.ReadTimeout):
                send("GET", f"{link.url}/{number}", timeout=(60, 0.1))
            wait_until(lambda number=number: link.happened.total() > number)
        assert arrived == ["/0"]
        link.cut(0)
        wait_until(lambda: arrived == ["/0", "/2"])
        assert send("GET", link.url).ok
        link.kill()


def test_a_seed_fixes_the_orders():
    assert plan_orders(50, 7) == plan_orders(50, 7) != plan_orders(50, 8)
