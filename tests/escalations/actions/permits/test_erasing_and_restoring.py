"""Neither erasing a transaction's text nor restoring a backup lets a write happen again."""

from django.db import transaction
from django.utils import timezone

from escalations.actions.retention.after_restore import put_in_doubt
from tests.escalations.actions.retention.planting import MARKER, columns_holding
from tests.support.permits import ask, cases, refused, report, stored_step, write
from tests.support.world import NOON, ago, check, handoff, step

DAY = 86_400


def charge(*records, to=MARKER):
    return step("charge", *records, name=MARKER, input={"to": to})


def test_a_transaction_that_never_escalated_is_erased_in_its_agents_queues_time(world):
    agent = world.agent
    world.manager.call("PATCH", "/queues/payments", {"retention_days": 1})
    write(agent, charge(), "rejected", transaction={"id": "order-1", "intent": MARKER})
    permit = ask(agent, charge())
    report(agent, permit, response={"id": MARKER})
    write(agent, charge(), "rejected", transaction="order-2")
    world.wait(DAY - 1)
    assert columns_holding()
    world.wait(1)
    assert columns_holding() == set()

    done = ask(agent, charge(), transaction={"id": "order-1", "intent": MARKER}, status=409)
    assert (done["code"], done["reference"], done["response"]) == ("already_applied", None, None)
    assert refused(agent, charge(to="someone else")) == "input_differs"
    report(agent, permit, response={"id": MARKER})
    assert (columns_holding(), cases(agent)) == (set(), [])

    write(agent, charge(), transaction="order-2")
    assert refused(agent, charge(), transaction="order-2") == "already_applied"
    write(agent, step("ship", name=MARKER))
    world.wait(DAY)
    assert columns_holding() == set()


def test_a_step_in_doubt_is_not_erased_before_a_person_has_seen_it(world, settings):
    settings.RETENTION_DAYS = 1
    write(world.agent, charge() | {"settle_seconds": 3 * DAY}, "timeout")
    world.wait(2 * DAY)
    world.wait(2 * DAY)
    (case,) = cases(world.agent)
    assert case["transaction"]["steps"][0]["input"] == {"to": MARKER}
    world.manager.do(case, "erase", reason="The customer asked.", even_if_open=True)
    assert refused(world.agent, charge()) == "escalated"


def test_after_a_restore_a_step_needs_a_check(world):
    agent, key = world.agent, {"key": "k", "expires_at": ago(-DAY)}
    write(agent, "reserve")
    write(agent, "charge", "rejected", transaction="refused")
    write(agent, step("charge", idempotency=key), "timeout", transaction="keyed")
    with transaction.atomic():
        write(agent)
        forgotten = ask(agent, transaction="newer")
        transaction.set_rollback(True)
    world.wait(10)
    put_in_doubt(NOON, timezone.now())

    report(agent, forgotten, status=404)
    assert refused(agent, "reserve") == "already_applied"
    for name in ("order-1", "refused", "keyed", "newer"):
        assert refused(agent, transaction=name) == "in_doubt"
    assert refused(world.add_agent("added-again")) == "in_doubt"
    assert refused(agent, step("charge", check("present"))) == "already_applied"
    early = ask(agent, step("charge", check("absent")), transaction="newer", status=409)
    assert early["settled_at"] == "2026-03-02T12:03:15Z"
    world.wait(185)
    again = ask(agent, step("charge", check("absent")), transaction="newer")
    assert again["idempotency_key"] == forgotten["idempotency_key"]
    report(agent, again, "not_sent")
    write(agent, transaction="newer")

    world.wait(3600)
    write(agent, transaction="new")
    assert refused(agent, "ship") == "in_doubt"
    case = agent.hand_over(handoff(transaction={"id": "refused"}))
    assert "restored from a backup" in world.reviewer.decide(case, "retry", 409)["detail"]


def test_after_a_restore_a_step_that_waits_for_approval_may_have_run(world):
    write(world.agent)
    world.wait(10)
    put_in_doubt(NOON, timezone.now())
    paused = {"reason": "approval_required", "failed_step": "refund", "transaction": {"id": "order-1"}}
    case = world.agent.hand_over(handoff(step("refund"), **paused))
    assert stored_step(world.agent, "refund")["state"] == "submitted"
    world.reviewer.decide(case, "approve", 409)
    world.wait(130)
    case = world.reviewer.add_evidence(case, step("refund", check("absent", method="manual", detail="None.")))
    world.reviewer.decide(case, "approve")


def test_a_permit_that_was_out_in_the_backup_reaches_a_person(world):
    ask(world.agent)
    world.wait(600, sweeping=False)
    put_in_doubt(NOON, timezone.now())
    assert stored_step(world.agent)["permit"]["act_before"] == "2026-03-02T12:01:00Z"
    world.wait(0)
    assert (len(cases(world.agent)), stored_step(world.agent)["permit"]) == (1, None)
