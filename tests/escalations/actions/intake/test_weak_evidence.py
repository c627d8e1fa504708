"""Evidence that must not unlock a retry: contradicted, dated ahead, corrected or withdrawn."""

import pytest

from tests.support.world import ago, attempt, check, handoff, states, step


def by_hand(result, seconds_ago=0, **fields):
    return check(result, seconds_ago, "manual", detail="In the dashboard.", **fields)


def standing(escalation):
    return states(escalation)["charge"], escalation["verdict"]["retry"]


def charge_of(escalation):
    return escalation["transaction"]["steps"][0]


@pytest.mark.parametrize("key", [None, {"key": "k1", "expires_at": "2026-03-03T12:00:00Z"}])
def test_only_a_person_proves_a_success_absent(world, key):
    draft = step("charge", attempt("succeeded", response={"id": 9}), check("absent"), idempotency=key)
    escalation = world.agent.hand_over(handoff(draft))
    assert standing(escalation) == ("unresolved", "check_first")
    assert "The check may be wrong" in escalation["verdict"]["explanation"]
    assert world.reviewer.decide(escalation, "retry", 409)["code"] == "unsafe"

    world.wait(5)
    assert standing(world.agent.add_evidence(escalation, step("charge", check("absent"))))[0] == "unresolved"
    assert standing(world.reviewer.add_evidence(escalation, step("charge", by_hand("absent")))) == (
        "absent",
        "safe",
    )


def test_a_success_that_turns_up_after_a_persons_absence_is_doubt_again(world):
    escalation = world.agent.hand_over(handoff(step("charge", attempt())))
    world.reviewer.add_evidence(escalation, step("charge", by_hand("absent")))
    late = world.agent.add_evidence(escalation, step("charge", attempt("succeeded", 590)))
    assert standing(late) == ("unresolved", "check_first")


@pytest.mark.parametrize(("who", "ahead"), [("reviewer", 130), ("agent", 180)])
def test_an_absence_dated_ahead_counts_from_its_arrival(world, who, ahead):
    escalation = world.agent.hand_over(handoff(step("charge", attempt(seconds_ago=1))))
    found = step("charge", (by_hand if who == "reviewer" else check)("absent", -ahead))
    answer = getattr(world, who).add_evidence(escalation, found)
    assert standing(answer) == ("unresolved", "check_first")
    [stored] = charge_of(answer)["checks"]
    assert stored["counted_at"] == "2026-03-02T12:00:00Z" < stored["at"]

    world.wait(ahead + 1)
    repeated = getattr(world, who).add_evidence(escalation, found)
    assert (standing(repeated), repeated["revision"]) == (standing(answer), answer["revision"])


@pytest.mark.parametrize("later", [0, 20])
def test_what_was_dated_ahead_does_not_outrank_a_persons_later_look(world, later):
    paid = {"id": "paid", "step": "charge", "expected": 1, "observed": 1, "observed_at": ago(-200)}
    charge = step("charge", attempt(), check("present", -200))
    escalation = world.agent.hand_over(handoff(charge, transaction={"expectations": [paid]}))
    world.wait(later)
    seen = world.reviewer.add_evidence(
        escalation, step("charge", by_hand("absent")), expectations=[{"id": "paid", "observed": 0}]
    )
    assert states(seen) == {"charge": "differs"}
    assert [(each["observed"], each["met"]) for each in seen["transaction"]["expectations"]] == [(0, False)]
    assert world.agent.add_evidence(escalation, expectations=[paid])["revision"] == seen["revision"]


@pytest.mark.parametrize(("checked", "state"), [(-61, "confirmed"), (-59, "submitted")])
def test_the_records_of_a_fast_clock_keep_their_order(world, checked, state):
    charge = step("charge", attempt(seconds_ago=-60), check("present", checked))
    assert states(world.agent.hand_over(handoff(charge))) == {"charge": state}


def test_a_fast_clock_gains_no_time_by_sending_its_absence_later(world):
    escalation = world.agent.hand_over(handoff(step("charge", attempt(seconds_ago=-180))))
    made_at_once = step("charge", check("absent", -181))
    world.wait(170)
    assert standing(world.agent.add_evidence(escalation, made_at_once))[1] == "check_first"


@pytest.mark.parametrize("first", ["timeout", "rejected"])
def test_a_search_that_finds_it_voids_an_absence_until_a_person_looks(world, first):
    escalation = world.agent.hand_over(handoff(step("charge", attempt(first), check("absent", 60))))
    retry = world.reviewer.decide(escalation, "retry")
    found = step("charge", check("present", method="search", reference="ch_1"))
    answer = world.agent.add_evidence(escalation, found)
    assert standing(answer) == ("unresolved", "check_first")
    assert "“ch_1”" in answer["verdict"]["explanation"]
    world.agent.start(retry, status=409)

    world.wait(5)
    assert standing(world.agent.add_evidence(escalation, step("charge", check("absent"))))[1] == "check_first"
    assert standing(world.reviewer.add_evidence(escalation, step("charge", by_hand("absent"))))[1] == "safe"


@pytest.mark.parametrize(
    ("seen", "state", "after_a_person"),
    [("differs", "differs", "absent"), ("undone", "compensated", "compensated")],
)
def test_an_automatic_absence_does_not_erase_what_was_seen(world, seen, state, after_a_person):
    escalation = world.agent.hand_over(
        handoff(step("charge", attempt(), check(seen, 60), check("absent", 5)))
    )
    assert standing(escalation) == (state, "blocked")
    looked = world.reviewer.add_evidence(escalation, step("charge", by_hand("absent")))
    assert states(looked) == {"charge": after_a_person}


@pytest.mark.parametrize(("seen", "state"), [("differs", "differs"), ("undone", "compensated")])
def test_the_agent_finding_a_record_does_not_overrule_a_person(world, seen, state):
    escalation = world.agent.hand_over(handoff(step("charge", attempt())))
    world.reviewer.add_evidence(escalation, step("charge", by_hand(seen, 60)))
    assert states(world.agent.add_evidence(escalation, step("charge", check("present", 5)))) == {
        "charge": state
    }
    assert (
        standing(world.reviewer.add_evidence(escalation, step("charge", by_hand("present"))))[0]
        == "confirmed"
    )


KEY = {"key": "k1", "expires_at": "2026-03-03T12:00:00Z", "replays_errors": False}


@pytest.mark.parametrize(
    ("records", "lax", "cautious"),
    [
        (["absent"], {"settle_seconds": 10}, {"settle_seconds": 3600}),
        ([], {"idempotency": KEY}, {"idempotency": KEY | {"expires_at": "2026-03-02T11:00:00Z"}}),
        ([], {"idempotency": KEY}, {"idempotency": KEY | {"replays_errors": True}}),
    ],
)
def test_a_correction_takes_effect_only_towards_caution(world, records, lax, cautious):
    escalation = world.agent.hand_over(handoff(step("charge", attempt("error"), *map(check, records), **lax)))
    retry = world.reviewer.decide(escalation, "retry")
    corrected = world.agent.add_evidence(escalation, step("charge", **cautious))
    assert corrected["verdict"]["retry"] == "check_first"
    assert "more cautious" in corrected["warnings"][-1]
    world.agent.start(retry, status=409)

    again = world.agent.add_evidence(escalation, step("charge", **lax))
    assert again["verdict"]["retry"] == "check_first"
    assert "The stored value was kept" in again["warnings"][-1]


def test_an_agent_can_shorten_its_authority_but_a_repeat_undoes_no_renewal(world):
    def expiry_after(seconds_ago):
        authority = {"expires_at": ago(seconds_ago)}
        body = handoff(
            step("charge", attempt("rejected")), transaction={"id": "order", "authority": authority}
        )
        return world.agent.hand_over(body)

    assert expiry_after(-3600)["verdict"]["retry"] == "safe"
    expired = expiry_after(60)
    assert expired["verdict"]["reason"] == expiry_after(-3600)["verdict"]["reason"] == "authority_expired"
    world.manager.do(expired, "renew", expires_at=ago(-600), reason="Agreed.")
    assert expiry_after(60)["verdict"]["retry"] == "safe"
    assert expiry_after(120)["verdict"]["reason"] == "authority_expired"


@pytest.fixture
def mistaken(world):
    """An absence, and then a reviewer's mistaken "It happened"."""
    charge = step("charge", attempt(), check("absent", 60), compensation="Refund")
    escalation = world.agent.hand_over(handoff(charge))
    return world.reviewer.add_evidence(escalation, step("charge", by_hand("present", reference="ch_other")))


def withdraw(person, escalation, status=200, **body):
    body = {"step": "charge", "check": 2, "reason": "It was another order."} | body
    return person.do(escalation, "withdraw-check", status, **body)


@pytest.mark.parametrize("who", ["reviewer", "manager"])
def test_a_withdrawn_check_leaves_doubt_and_revives_no_absence(world, mistaken, who):
    refund = world.reviewer.decide(mistaken, "compensate")
    world.wait(30)
    answer = withdraw(getattr(world, who), mistaken)
    assert standing(answer) == ("unresolved", "check_first")
    assert [(c["number"], c["withdrawn"], c["withdraws"]) for c in charge_of(answer)["checks"]] == [
        (1, False, None),
        (2, True, None),
        (3, False, 2),
    ]
    [event] = [each for each in world.viewer.events(mistaken) if each["kind"] == "check_withdrawn"]
    assert "It was another order." in event["text"]
    assert who in str(event["actor"])
    world.agent.start(refund, status=409)
    assert withdraw(world.manager, mistaken, 409)["code"] == "already_withdrawn"

    old_news = world.agent.add_evidence(mistaken, step("charge", check("absent", 80)))
    assert standing(old_news) == ("unresolved", "check_first")
    assert standing(world.agent.add_evidence(mistaken, step("charge", check("absent")))) == ("absent", "safe")


@pytest.mark.parametrize(
    ("who", "body", "status"),
    [
        ("colleague", {}, 403),
        ("reviewer", {"reason": " "}, 422),
        ("manager", {"check": 1}, 422),
        ("manager", {"check": 0}, 422),
        ("manager", {"check": 3}, 422),
        ("manager", {"step": "other"}, 422),
    ],
)
def test_only_its_author_or_a_manager_withdraws_a_manual_check_with_a_reason(
    world, mistaken, who, body, status
):
    withdraw(getattr(world, who), mistaken, status, **body)
    assert world.viewer.read(mistaken) == mistaken


def test_withdrawing_the_check_that_a_closing_rests_on_opens_a_new_escalation(world, mistaken):
    assert world.agent.carry_out(world.reviewer.decide(mistaken, "confirm"))["outcome"] == "reported"
    withdraw(world.reviewer, mistaken)
    newest = world.viewer.get("/escalations")["items"][0]
    assert (newest["origin"], newest["state"]) == ("late_evidence", "open")
    assert standing(newest) == ("unresolved", "check_first")
