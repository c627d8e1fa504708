from tests.escalations.storms.storm import charge, charges
from tests.support.world import attempt, example, handoff, step


def test_a_group_splits_by_what_is_safe_now(world):
    members = {
        "confirm": charges(world, 3, "present"),
        "retry": charges(world, 2, "absent", first=10, currency="USD", amount="0.10"),
        "differs": charges(world, 1, "differs", first=20),
        "undone": [charge(world, 31, "undone")],
        "unknown": [charge(world, 30)],
    }
    world.agent.do(charge(world, 40), "withdraw")
    [group] = world.viewer.get("/groups?queue=payments")["items"]
    assert (group["count"], group["amounts"]) == (8, {"EUR": "600.00", "USD": "0.20"})
    assert group["parts"] == {part: len(found) for part, found in members.items()}
    assert len(world.viewer.get(f"/escalations?group={group['id']}")["items"]) == 8
    for part, found in members.items():
        listed = world.viewer.get(f"/escalations?group={group['id']}&part={part.upper()}")["items"]
        assert {each["id"] for each in listed} == {each["id"] for each in found}
    world.viewer.get("/escalations?part=safe", 422)

    world.wait(3601)
    assert world.viewer.get("/groups")["items"][0]["parts"]["unknown"] == 3


def test_a_live_key_does_not_show_that_it_did_not_happen(world):
    assert world.agent.hand_over(example("charge-timed-out"))["verdict"]["reason"] == "key_protects"
    assert world.viewer.get("/groups")["items"][0]["parts"]["unknown"] == 1


def test_a_transaction_with_two_escalations_is_at_stake_once(world):
    charge(world, 1, transaction={"id": "shared"})
    charge(world, 2, transaction={"id": "shared"})
    [group] = world.viewer.get("/groups")["items"]
    assert (group["count"], group["amounts"]) == (2, {"EUR": "100.00"})


def test_a_group_holds_only_what_the_reader_may_see(world):
    charges(world, 2)
    charge(world, 5, agent=world.other_agent)
    [theirs] = world.outsider.get("/groups")["items"]
    assert (theirs["count"], theirs["queues"]) == (1, ["support"])
    assert world.outsider.get("/groups?queue=payments")["items"] == []


def test_groups_are_paged(world):
    for word in ("one", "two", "three"):
        world.agent.hand_over(handoff(step("charge", attempt(error=word))))
    first = world.viewer.get("/groups?limit=2")
    second = world.viewer.get(f"/groups?limit=2&cursor={first['next']}")
    assert sorted(each["cause"] for each in first["items"] + second["items"]) == [
        "charge: one",
        "charge: three",
        "charge: two",
    ]
    assert second["next"] is None
    world.viewer.get("/groups?cursor=x%00", 422)
