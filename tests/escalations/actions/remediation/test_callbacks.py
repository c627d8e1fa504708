"""Callbacks and pushed instructions. The test plays the worker, and a loopback server the agent."""

from email.utils import format_datetime
from itertools import count
from unittest.mock import Mock

import pytest
from django.db import OperationalError
from django.utils import timezone
from standardwebhooks import WebhookVerificationError

from escalations.actions.remediation import deliveries
from escalations.actions.remediation.deliveries import LEASE, deliver
from escalations.models import Delivery
from loose_ends.core import outbound
from tests.support.callback_listener import Listener, with_json
from tests.support.world import NOON, attempt, check, handoff, states, step


@pytest.fixture
def listener(settings):
    settings.CALLBACK_ALLOW = ["127.0.0.1"]
    with Listener() as listening:
        yield listening


@pytest.fixture
def agent(world, listener):
    return world.add_agent("called", callback_url=listener.url)


@pytest.fixture
def pushed(world, listener):
    return world.add_agent("pushed", callback_url=listener.url, push=True)


def work(world, *waits):
    """Wake a worker for every delivery, due or not, now or after each wait."""
    for seconds in waits or [0]:
        world.wait(seconds)
        for delivery_id in Delivery.objects.order_by("pk").values_list("pk", flat=True):
            deliver(delivery_id)


def ask_retry(world, agent, **fields):
    charge = step("charge", attempt(), check("absent"), idempotency={"key": "charge-1"})
    escalation = agent.hand_over(handoff(charge, **fields))
    return escalation, world.reviewer.decide(escalation, "retry")


def failures(world, escalation):
    events = world.viewer.events(escalation)
    return [f"{e['summary']} {e['text']}" for e in events if e["kind"] == "callback_failed"]


def die(monkeypatch, world, *, sending):
    """A worker takes the lease and is killed, before or after the request leaves."""
    post = outbound.post

    def killed(*request):
        if sending:
            post(*request)
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(outbound, "post", killed)
        work(world)


def test_a_callback_is_signed_and_only_rings_the_bell(world, agent, listener):
    listener.open(with_json({"outcome": "succeeded"}))
    escalation, remediation = ask_retry(world, agent, key="caf\u00e9", resume={"thread": 7})
    work(world, 0, 60, 600)
    [call] = listener.calls
    world.clock.move_to(NOON)
    assert call.verify(agent.record.signing_secret) == {
        "type": "remediation.requested",
        "timestamp": "2026-03-02T12:00:00Z",
        "data": {name: remediation[name] for name in ("id", "escalation_id", "key", "expires_at")},
    }
    with pytest.raises(WebhookVerificationError):
        call.verify(world.agent.record.signing_secret)
    assert world.viewer.read(escalation)["remediation"]["state"] == "pending"


def test_it_is_retried_with_backoff_under_one_id_until_a_2xx(world, agent, listener):
    listener.open(500, None, 404, 401, 401, 202)
    escalation, _ = ask_retry(world, agent)
    work(world)
    for longest in (1, 3, 8, 20, 45):
        calls = len(listener.calls)
        work(world, longest * 0.49)
        assert len(listener.calls) == calls
        work(world, longest * 0.52)
        assert len(listener.calls) == calls + 1
    work(world, 600)
    assert len(listener.calls) == 6
    assert len({(call.headers["webhook-id"], call.body) for call in listener.calls}) == 1
    assert [int(call.headers["webhook-timestamp"]) for call in listener.calls] == [
        int(c.at) for c in listener.calls
    ]
    assert len(failures(world, escalation)) == 4


@pytest.mark.parametrize("ending", ["start", "cancel", "expiry"])
def test_retries_stop_when_there_is_nothing_left_to_ask(world, agent, listener, ending):
    listener.open(503)
    _, remediation = ask_retry(world, agent)
    work(world)
    if ending == "start":
        agent.start(remediation)
    elif ending == "cancel":
        world.reviewer.post(f"/remediations/{remediation['id']}/cancel")
    work(world, 3600 if ending == "expiry" else 5, 300)
    assert (len(listener.calls), Delivery.objects.get().state) == (1, "abandoned")


def test_a_proposal_rings_no_bell_until_it_is_approved(world, agent, listener):
    listener.open()
    world.manager.call("PATCH", "/queues/payments", {"second_approval": {"kinds": ["retry"]}})
    _, remediation = ask_retry(world, agent)
    work(world)
    assert not listener.calls
    world.colleague.post(f"/remediations/{remediation['id']}/approve")
    work(world)
    assert len(listener.calls) == 1


@pytest.mark.parametrize(
    "retry_after", ["90", format_datetime(NOON.replace(minute=1, second=30), usegmt=True)]
)
def test_retry_after_is_honoured(world, agent, listener, retry_after):
    listener.open((429, {"Retry-After": retry_after}, b""))
    ask_retry(world, agent)
    work(world, 0, 89, 24)
    assert [call.at - NOON.timestamp() for call in listener.calls] == [0, 113]


@pytest.mark.parametrize(
    ("answer", "earliest", "latest"), [(503, 0.5, 1), ((429, {"Retry-After": "60"}, b""), 60, 75)]
)
def test_callbacks_that_failed_together_do_not_fall_due_together(
    world, agent, listener, answer, earliest, latest
):
    listener.open(*[answer] * 4)
    for _ in range(4):
        ask_retry(world, agent)
    work(world)
    waits = {(each.due_at - NOON).total_seconds() for each in Delivery.objects.all()}
    assert len(waits) == 4 and earliest <= min(waits) and max(waits) <= latest


def test_a_callback_that_cannot_be_written_waits_behind_the_others(world, agent, listener, monkeypatch):
    listener.open()
    ask_retry(world, agent)
    with monkeypatch.context() as broken, pytest.raises(ZeroDivisionError):
        broken.setattr(deliveries, "sign", lambda *_: 1 / 0)
        work(world)
    later, _ = ask_retry(world, agent)
    work(world, 9)
    assert [later["id"].encode() in call.body for call in listener.calls] == [True]
    work(world, 11)
    assert len(listener.calls) == 2


def test_410_ends_the_tries_and_leaves_the_remediation_to_be_polled(world, agent, listener):
    listener.open(410)
    escalation, remediation = ask_retry(world, agent)
    work(world, 0, 5, 300)
    assert len(listener.calls) == 1
    assert "gone" in failures(world, escalation)[0]
    assert [each["id"] for each in agent.get("/remediations")["items"]] == [remediation["id"]]


def test_a_redirect_is_a_failure_and_is_not_followed(world, agent, listener):
    listener.open((307, {"Location": f"{listener.origin}/elsewhere"}, b""))
    ask_retry(world, agent)
    work(world, 0, 1)
    assert [call.path for call in listener.calls] == ["/callback", "/callback"]


def test_a_lapsed_lease_is_taken_over(world, agent, listener, monkeypatch):
    listener.open()
    ask_retry(world, agent)
    die(monkeypatch, world, sending=True)
    work(world, LEASE.total_seconds() - 1)
    assert len(listener.calls) == 1
    work(world, 1, 300)
    first, second = listener.calls
    assert first.headers["webhook-id"] == second.headers["webhook-id"]


def test_a_private_address_is_checked_again_at_every_try(world, agent, listener, settings):
    listener.open()
    escalation, _ = ask_retry(world, agent)
    settings.CALLBACK_ALLOW = []
    work(world, 0, 1)
    assert not listener.calls
    assert "LOOSE_ENDS_CALLBACK_ALLOW" in failures(world, escalation)[0]
    settings.CALLBACK_ALLOW = ["127.0.0.0/8"]
    work(world, 3)
    assert len(listener.calls) == 1


def test_a_handoff_may_name_its_own_address_on_the_registered_origin(world, agent, listener):
    listener.open()
    escalation, _ = ask_retry(world, agent, callback_url=f" HTTP://127.0.0.1:{listener.port}/wait/7?sig=s3 ")
    work(world)
    world.reviewer.do(escalation, "close", outcome="unknown", revision=2, reason="Gave up")
    work(world)
    assert [call.path for call in listener.calls] == ["/wait/7?sig=s3"] * 2
    assert "s3" not in str(world.viewer.read(escalation)) + str(world.viewer.events(escalation))


def test_any_other_origin_is_refused(world, agent, listener):
    here = listener.origin
    for url in (
        *(here.replace("http", "https"), "http://127.0.0.1/", here.replace("127.0.0.1", "localhost")),
        *(f"{here}@other.invalid/", f"{here}.other.invalid/", f"{here}\\@other.invalid/", f"{here}\x00/"),
        *(f"http://other.invalid\\@{here[7:]}/", here[5:], "/wait/7", "http://[", "javascript:alert(1)"),
    ):
        assert agent.hand_over(handoff(callback_url=url), 422)["errors"][0]["path"] == "callback_url", url
    world.agent.hand_over(handoff(callback_url=listener.url), status=422)


def test_a_closing_that_the_agent_did_not_cause_is_told_for_three_days(world, agent, listener):
    listener.open(*[503] * 200)
    escalation = agent.hand_over(handoff())
    world.reviewer.do(escalation, "close", outcome="attested", revision=1, reason="Charged by hand")
    work(world, 0, *[3600] * 74)
    told = {"escalation_id": escalation["id"], "key": escalation["key"], "outcome": "attested"}
    assert (listener.calls[0].json["type"], listener.calls[0].json["data"]) == ("escalation.closed", told)
    assert listener.calls[-1].at - NOON.timestamp() == 71 * 3600


def test_a_closing_that_the_agent_caused_is_not_told(world, agent, listener):
    agent.do(agent.hand_over(handoff()), "withdraw")
    assert agent.carry_out(ask_retry(world, agent)[1])["state"] == "closed"
    assert not Delivery.objects.filter(type="escalation.closed").exists()


@pytest.mark.parametrize(("by_hand", "told"), [(True, 1), (False, 0)])
def test_a_closing_on_later_evidence_is_told_unless_the_agent_sent_it(world, agent, by_hand, told):
    expectations = [{"id": "paid", "expected": 1}]
    escalation, remediation = ask_retry(world, agent, transaction={"expectations": expectations})
    agent.carry_out(remediation)
    observer = world.reviewer if by_hand else agent
    closed = observer.add_evidence(escalation, expectations=[{"id": "paid", "observed": 1}])
    assert (closed["outcome"], Delivery.objects.filter(type="escalation.closed").count()) == (
        "verified",
        told,
    )


# Push


def test_a_pushed_instruction_is_answered_with_its_result(world, pushed, listener):
    result = {
        "outcome": "SUCCEEDED",
        "steps": [step("charge", attempt("succeeded", 0, error="token=abc123"))],
    }
    listener.open(with_json(result))
    escalation, remediation = ask_retry(world, pushed, resume={"thread": 7})
    work(world)
    message = listener.calls[0].verify(pushed.record.signing_secret)
    data = message["data"]
    assert (message["type"], data["id"], data["resume"]) == (
        "remediation.started",
        remediation["id"],
        {"thread": 7},
    )
    assert data["run"] == [{"step": "charge", "undoes": None, "idempotency_key": "charge-1", "edits": {}}]
    work(world, 5, 900)
    closed = world.viewer.read(escalation)
    assert (closed["outcome"], len(listener.calls), "abc123" in str(closed)) == ("reported", 1, False)


def fail_after_the_call(monkeypatch, listener, name, times):
    """The database is away for the first tries of `name` that follow the call to the agent."""
    real, tries = getattr(deliveries, name), count(1)

    def flaky(*arguments, **options):
        if listener.calls and next(tries) <= times:
            raise OperationalError("the database system is shutting down")
        return real(*arguments, **options)

    monkeypatch.setattr(deliveries, name, flaky)
    monkeypatch.setattr(deliveries, "connection", Mock())  # The test's own transaction has to stay open.


@pytest.mark.parametrize("failing", ["working_on", "report_result"])
def test_a_result_in_the_answer_outlasts_a_restart_of_the_database(
    world, pushed, listener, monkeypatch, failing
):
    listener.open(with_json({"outcome": "succeeded"}))
    escalation, _ = ask_retry(world, pushed)
    fail_after_the_call(monkeypatch, listener, failing, times=2)
    work(world)
    kinds = [event["kind"] for event in world.viewer.events(escalation)]
    assert world.viewer.read(escalation)["outcome"] == "reported"
    assert len(listener.calls) == kinds.count("callback_delivered") == 1


def test_a_result_that_a_long_outage_loses_is_unknown_and_not_asked_for_again(
    world, pushed, listener, monkeypatch
):
    listener.open(with_json({"outcome": "succeeded"}))
    escalation, _ = ask_retry(world, pushed)
    fail_after_the_call(monkeypatch, listener, "working_on", times=1)
    monkeypatch.setattr(deliveries, "_KEEP_ANSWER_SECONDS", 0)
    with pytest.raises(OperationalError):
        work(world)
    work(world, 20, 900)
    assert (world.viewer.read(escalation)["remediation"]["state"], len(listener.calls)) == ("unknown", 1)


@pytest.mark.parametrize(
    "answer", [204, (200, {}, b"Accepted \xff"), with_json({"message": "Workflow started"})]
)
def test_the_result_may_be_posted_later(world, pushed, listener, answer):
    listener.open(answer)
    escalation, remediation = ask_retry(world, pushed)
    work(world, 0, 60)
    assert pushed.start(remediation, runner="push", status=409)["code"] == "already_started"
    assert pushed.report(remediation)["outcome"] == "reported"
    assert (len(listener.calls), failures(world, escalation)) == (1, [])


def test_a_result_that_cannot_be_read_is_named_on_the_timeline(world, pushed, listener):
    listener.open(with_json({"outcome": "done"}))
    escalation, _ = ask_retry(world, pushed)
    work(world)
    assert "outcome: This should be 'succeeded'" in failures(world, escalation)[0]
    assert world.viewer.read(escalation)["remediation"]["state"] == "started"


def test_an_instruction_that_never_left_is_sent_again(world, pushed, listener):
    escalation, _ = ask_retry(world, pushed)
    work(world, 0, 1)
    listener.open(with_json({"outcome": "succeeded"}))
    work(world, 3, 60)
    assert (len(listener.calls), world.viewer.read(escalation)["outcome"]) == (1, "reported")


@pytest.mark.parametrize("sweeping", [True, False])
def test_an_instruction_that_never_leaves_fails_and_nothing_ran(world, pushed, listener, sweeping):
    escalation, _ = ask_retry(world, pushed)
    work(world, 0, 1, 300)
    listener.open()
    world.wait(599, sweeping)
    deliver(Delivery.objects.get().pk)
    returned = world.viewer.read(escalation)
    assert (returned["state"], returned["remediation"]["state"], listener.calls) == ("open", "failed", [])
    assert (states(returned), returned["verdict"]["reason"]) == ({"charge": "absent"}, "proven_absent")
    assert world.reviewer.decide(escalation, "retry")["state"] == "pending"


@pytest.mark.parametrize("how", [None, 500, 404, 408, 429, 307, "dies after sending", "dies before sending"])
def test_an_instruction_that_may_have_left_is_never_sent_again(world, pushed, listener, monkeypatch, how):
    listener.open(204 if isinstance(how, str) else how)
    escalation, _ = ask_retry(world, pushed)
    if isinstance(how, str):
        die(monkeypatch, world, sending="after" in how)
    work(world, 0, 5, 15, 300, 600, 60)
    returned = world.viewer.read(escalation)
    assert len(listener.calls) == (how != "dies before sending")
    assert (returned["remediation"]["state"], returned["verdict"]["retry"]) == ("unknown", "check_first")
    assert ["will not be sent again" in failure for failure in failures(world, escalation)] == [True]
    assert world.reviewer.decide(escalation, "retry", status=409)["code"] == "unsafe"


@pytest.mark.parametrize(("tried", "state"), [(False, "cancelled"), (True, "failed")])
def test_new_evidence_stops_an_instruction_that_has_not_left(world, pushed, listener, tried, state):
    escalation, _ = ask_retry(world, pushed)
    if tried:
        work(world)
    pushed.add_evidence(escalation, step("charge", check("present", at=timezone.now())))
    listener.open()
    work(world, 1, 900)
    returned = world.viewer.read(escalation)
    assert (listener.calls, returned["remediation"]["state"]) == ([], state)
    assert len(returned["transaction"]["steps"][0]["attempts"]) == 1


def test_an_instruction_that_has_not_left_does_not_outlive_its_reviewers_grant(world, pushed, listener):
    escalation, _ = ask_retry(world, pushed)
    work(world)
    world.reviewer.record.is_active = False
    world.reviewer.record.save()
    listener.open()
    work(world, 1)
    assert (listener.calls, world.viewer.read(escalation)["remediation"]["state"]) == ([], "failed")
