"""A step with a 2.2 MB input, through the guard and a real server."""

import pytest

from loose_ends_client import Budget, Refused, Rejected, UsageError

SCAN = "long text " * 220_000


def test_it_reaches_a_person_and_the_retry_sends_the_whole_input(live_client, reviewer, order):
    received = []

    def upload(call):
        received.append(call.input)
        if len(received) == 1:
            raise Rejected("Not now")
        return {"id": "f1"}

    @live_client.transaction("scan-{order}")
    def store(tx, order):
        tx.budget, tx.compensates, tx.silence_seconds = Budget(tries=1, seconds=0), False, 600
        tx.step("upload", upload, input={"scan": SCAN})

    escalation = store(order).escalation
    assert (escalation.state, escalation.data["warnings"]) == ("open", [])
    reviewer.decide("retry", key=f"scan-{order}")
    assert live_client.wait(f"scan-{order}", timeout=60).outcome == "reported"
    assert received == [{"scan": SCAN}] * 2


def test_one_that_an_earlier_release_could_not_send_goes_now(live_client, order):
    backend = live_client._runner.backend
    body = {"key": order, "title": "Stuck", "transaction": {"steps": [{"id": "upload", "input": SCAN}]}}
    with backend.locked(order, wait=0) as record:
        record.outbox.append({"kind": "handoff", "body": body, "to": None})
        backend.save(record)
    live_client.recover()
    assert live_client.escalation(order).state == "open"


def test_the_fake_refuses_to_approve_it_as_the_server_does(client, fake):
    client.escalate("k", "Send?", reason="approval_required", paused_actions=[{"id": "send", "input": SCAN}])
    with pytest.raises(Refused, match="too large to send whole"):
        fake.decide("approve")


def test_a_large_resume_is_refused_even_during_an_outage_and_nothing_waits(client, fake):
    with fake.outage(), pytest.raises(UsageError, match="resume takes 2,200,002 bytes"):
        client.escalate("k", "Stuck", resume=SCAN)
    client.recover()
    assert fake.handoffs == []
