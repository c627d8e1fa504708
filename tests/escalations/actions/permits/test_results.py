"""Results that come twice, late or never, and steps that stay in doubt."""

from tests.support.permits import ask, cases, refused, report, stored_step, write
from tests.support.world import ago, check, step


def outcomes(agent, step_id="charge"):
    return [(each["outcome"], each["gained"]) for each in stored_step(agent, step_id)["attempts"]]


def test_a_repeated_result_is_one_attempt(world):
    permit = ask(world.agent)
    assert report(world.agent, permit, "done", status=422)["errors"][0]["path"] == "outcome"
    for _ in range(3):
        report(world.agent, permit, response={"id": "ch_1"})
        world.wait(40)
    assert report(world.agent, permit, checks=[check("present")])["state"] == "confirmed"
    assert (outcomes(world.agent), cases(world.agent)) == ([("succeeded", False)], [])


def test_a_second_result_cannot_take_back_a_possible_write(world):
    permit = ask(world.agent)
    report(world.agent, permit, "timeout")
    assert report(world.agent, permit, "not_sent")["state"] == "submitted"
    assert report(world.agent, permit, "succeeded")["state"] == "accepted"


def test_an_old_result_does_not_end_a_newer_permit(world):
    first = ask(world.agent)
    report(world.agent, first, "not_sent")
    ask(world.agent, runner="b")
    assert report(world.agent, first, "not_sent")["state"] == "submitted"
    assert refused(world.agent) == "in_progress"


def test_two_records_for_one_step_reach_a_person(world):
    permit = ask(world.agent)
    report(world.agent, permit, response={"id": "ch_1"})
    report(world.agent, permit, response={"id": "ch_2"})
    assert "duplicate_commitment" in cases(world.agent)[0]["patterns"]


def test_a_result_dated_before_its_permit_does_not_shorten_the_wait(world):
    answer = report(world.agent, ask(world.agent), "timeout", at=ago(3600), checks=[check("absent")])
    assert (answer["state"], len(answer["warnings"])) == ("unresolved", 1)


def test_no_result_is_an_unknown_attempt_and_opens_one_case(world):
    agent = world.agent
    write(agent, "reserve")
    permit = ask(agent, transaction={"id": "order-1", "intent": "Sell a lamp"})
    world.wait(59)
    assert cases(agent) == []
    world.wait(1)
    (case,) = cases(agent)
    assert (case["origin"], case["failed_step"], case["reason"]) == ("silence", "charge", "unknown_outcome")
    assert case["title"] == "The agent went quiet: Sell a lamp"
    assert (outcomes(agent, "reserve"), outcomes(agent)) == ([("succeeded", False)], [("unknown", True)])
    assert ask(agent, status=409)["escalation_id"] == case["id"]

    # The runner may have been paused anywhere, so a late word that it sent nothing settles nothing.
    assert report(agent, permit, "not_sent")["verdict"]["retry"] == "check_first"
    assert report(agent, permit, response={"id": "ch_1"})["state"] == "accepted"
    assert (refused(agent), refused(agent, "ship")) == ("already_applied", "escalated")
    world.wait(600)
    assert len(cases(agent)) == 1


def test_a_late_result_is_the_permits_own_attempt_and_no_sign_of_a_second_write(world):
    permit = ask(world.agent)
    world.wait(600)
    report(world.agent, permit, "timeout", checks=[check("present")])
    [case] = cases(world.agent)
    assert "more than once" not in str(world.agent.read(case)["pattern_facts"])
    remediation = world.reviewer.decide(case, "confirm")
    world.agent.start(remediation)
    world.agent.post(f"/remediations/{remediation['id']}/result", {"outcome": "succeeded"})
    assert world.agent.read(case)["outcome"] == "resumed"


def test_the_answer_after_act_before_does_not_depend_on_the_sweep(world):
    ask(world.agent, {"id": "charge", "idempotency": {"key": "k", "expires_at": ago(-86400)}})
    world.wait(60, sweeping=False)
    assert refused(world.agent) == "escalated"
    assert len(cases(world.agent)) == 1


def test_a_lost_result_needs_nobody_once_a_check_has_found_the_write(world):
    ask(world.agent)
    assert refused(world.agent, step("charge", check("present")), runner="b") == "already_applied"
    world.wait(600)
    assert (stored_step(world.agent)["state"], cases(world.agent)) == ("confirmed", [])
    write(world.agent, "ship", runner="b")


def test_an_absence_during_a_permit_proves_nothing(world):
    quick = {"settle_seconds": 0}
    permit = ask(world.agent, step("charge", **quick))
    world.wait(30)
    assert refused(world.agent, step("charge", check("absent")), runner="b") == "in_progress"
    world.wait(1)
    report(world.agent, permit, "timeout")
    world.wait(10)
    assert refused(world.agent, runner="b") == "in_doubt"


def test_a_step_still_in_doubt_a_minute_after_its_settle_time_opens_a_case(world):
    write(world.agent, step("charge", settle_seconds=30), "timeout")
    world.wait(89)
    assert cases(world.agent) == []
    world.wait(1)
    (case,) = cases(world.agent)
    assert (case["failed_step"], outcomes(world.agent)) == ("charge", [("timeout", False)])


def test_the_transactions_due_time_is_watched_between_steps(world):
    write(world.agent, transaction={"id": "order-1", "due_at": ago(-300)})
    world.wait(300)
    assert cases(world.agent)[0]["origin"] == "silence"
