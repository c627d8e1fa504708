"""Several agents with one journal, and journals that version 0.1.0 wrote.

released_journal.json has the rows that its client wrote for the agent `checkout`. Never write it again.
"""

import json
from datetime import datetime, timedelta
from pathlib import Path
from uuid import NAMESPACE_URL, uuid5

import pytest

from escalations.actions.settings.tokens import rotate_token
from loose_ends_client import SQLiteJournal, UncertainOwner, UsageError
from loose_ends_client.identity import fingerprint
from reviewers.tokens import digest_of
from tests.client.machines import Killed, Machine, lost_in_a_restore
from tests.client.shop import STEPS, Shop
from tests.support.world import Agent, states
from transactions.models import AgentToken

RELEASED = json.loads(Path(__file__).with_name("released_journal.json").read_text())
KEYED = {"charge": {"key_seconds": 86400}}
PAUSED = {"charge": {"needs_approval": True}}


@pytest.fixture
def machine(world):
    return Machine(world)


@pytest.fixture
def default_journal(tmp_path, monkeypatch):
    monkeypatch.delenv("LOOSE_ENDS_JOURNAL", raising=False)
    monkeypatch.setattr("loose_ends_client.journal.user_data_path", lambda name: tmp_path / name)
    return SQLiteJournal()


def released(world, journal=None, only=None):
    world.clock.move_to(datetime.fromisoformat(RELEASED["at"]))
    machine = Machine(world, journal=journal)
    for key, text, unfinished in RELEASED["rows"]:
        if only is None or key in only:
            machine.journal.write(key, text, unfinished=bool(unfinished))
    return machine


def rotated(world, agent):
    token = agent.record.tokens.latest("pk")
    text = rotate_token(agent.record, token.pk, timedelta(0), actor=world.person("admin", admin=True).record)
    return Agent(text, agent.record)


def with_released_token(agent):
    """As the migration leaves an agent whose only token is from 0.1.0."""
    text = f"le_agent_{agent.record.pk:048x}"
    agent.record.tokens.all().delete()
    AgentToken.objects.create(agent=agent.record, digest=digest_of(text))
    agent.record.public_id = fingerprint(digest_of(text))
    agent.record.save()
    return Agent(text, agent.record)


def keys_of(agent):
    return {each["key"]: each for each in agent.get("/escalations")["items"]}


def charge_key(machine, agent):
    shop = Shop()
    assert shop.checkout(machine.start(agent), **KEYED)(7)
    return shop.call_to("charge").idempotency_key


@pytest.mark.parametrize("is_cut_off", [False, True])
def test_two_agents_each_run_their_own_transaction_once(world, default_journal, is_cut_off):
    machine, shops = Machine(world, journal=default_journal), [Shop(), Shop()]
    machine.is_cut_off = is_cut_off
    for shop, agent in [*zip(shops, [world.agent, world.other_agent], strict=True)] * 2:
        assert shop.checkout(machine.start(agent), **KEYED)(7)
    assert [shop.effects for shop in shops] == [STEPS, STEPS]
    assert len({call.idempotency_key for shop in shops for call in shop.calls}) == 2 * len(STEPS)


def test_an_agent_neither_sends_nor_resumes_nor_reads_anothers_work(world, machine, shop):
    machine.is_cut_off = True
    machine.start().escalate("sync", "The sync stopped")
    shop.fail("charge", Killed(), applied=True)
    with pytest.raises(Killed):
        shop.checkout(machine.start())(7)
    machine.is_cut_off, other = False, machine.start(world.other_agent)
    shop.checkout(other)
    other.poll()
    assert (keys_of(world.other_agent), shop.effects) == ({}, STEPS[:2])
    with pytest.raises(UsageError, match="no handoff"):
        other.escalation("sync")
    other.escalate("sync", "Its own")
    own = machine.start()
    shop.checkout(own)
    own.poll()
    other.poll()
    titles = [keys_of(agent)["sync"]["title"] for agent in (world.agent, world.other_agent)]
    assert (titles, shop.effects) == (["The sync stopped", "Its own"], STEPS)


@pytest.mark.parametrize("is_cut_off", [False, True])
@pytest.mark.parametrize("token", ["new", "released"])
def test_a_rotated_token_and_a_new_address_keep_the_records(world, default_journal, shop, token, is_cut_off):
    machine = Machine(world, journal=default_journal)
    agent = world.agent if token == "new" else with_released_token(world.agent)
    machine.is_cut_off = is_cut_off
    assert shop.checkout(machine.start(agent))(7)
    machine.start(agent).escalate("sync", "The sync stopped")
    agent, machine.url = rotated(world, agent), "https://moved.test"
    assert (shop.checkout(machine.start(agent))(7).status, shop.effects) == ("completed", STEPS)
    machine.is_cut_off = False
    machine.start(agent).recover()
    assert list(keys_of(agent)) == ["sync"]


def test_the_server_says_whose_an_ended_token_from_the_release_was(world, default_journal, shop):
    machine, agent = Machine(world, journal=default_journal), with_released_token(world.agent)
    agent.record.public_id = "0" * 16  # It was not the agent's first token.
    agent.record.save()
    machine.is_cut_off = True
    assert shop.checkout(machine.start(agent))(7)
    machine.is_cut_off = False
    with pytest.raises(UncertainOwner):
        shop.checkout(machine.start(world.other_agent))(7)
    assert (shop.checkout(machine.start(rotated(world, agent)))(7).status, shop.effects) == (
        "completed",
        STEPS,
    )


@pytest.mark.parametrize("token", ["new", "released"])
def test_the_key_outlasts_the_journal_and_the_token_with_or_without_the_server(world, token, monkeypatch):
    monkeypatch.setenv("LOOSE_ENDS_CLAIMS", "off")
    agent, keys = world.agent if token == "new" else with_released_token(world.agent), set()
    for rotates in False, True:
        agent = rotated(world, agent) if rotates else agent
        for is_cut_off in False, True:
            machine = Machine(world)
            machine.is_cut_off = is_cut_off
            keys.add(charge_key(machine, agent))
    assert len(keys) == 1


def test_an_agent_added_again_after_a_restore_has_its_records(world, machine, shop):
    with lost_in_a_restore():
        shop.checkout(machine.start(world.add_agent("late")), **PAUSED)(7)
    again = world.add_agent("late")
    machine.start(again).recover()
    assert list(keys_of(again)) == ["order-7"]
    assert (shop.checkout(machine.start(again), **PAUSED)(7).status, shop.effects) == ("escalated", STEPS[:1])


def test_a_namesake_on_another_server_runs_and_claims_nothing_until_it_adopts(world, machine, shop):
    with lost_in_a_restore():
        assert shop.checkout(machine.start(world.add_agent("late")))(7)
    machine.url = "https://another.test"
    client = machine.start(world.add_agent("late"))
    checkout = shop.checkout(client)
    with pytest.raises(UncertainOwner, match=r"adopt\('order-7'\)"):
        checkout(7)
    client.adopt()
    assert (checkout(7).status, shop.effects) == ("completed", STEPS)


@pytest.mark.parametrize("kind", ["default", "custom"])
def test_a_released_journal_opens_whole(world, default_journal, shop, kind):
    machine = released(world, default_journal if kind == "default" else None)
    client = machine.start()
    checkout = shop.checkout(client, **KEYED)
    assert (checkout("done").results["charge"], shop.effects) == ({"id": "charge-1"}, [])
    shop.effects += ["reserve", "charge"]
    assert (checkout("midway").status, shop.effects) == ("completed", STEPS)
    assert checkout("escalated").escalation.id == keys_of(world.agent)["order-escalated"]["id"]
    client.recover()
    assert {"order-unsent", "plain-unsent"} < set(keys_of(world.agent))


def test_a_transaction_that_the_release_began_keeps_its_keys(world, shop):
    machine = released(world, only=["order-begun"])
    shop.effects.append("reserve")
    assert shop.checkout(machine.start())("begun")
    as_released = uuid5(NAMESPACE_URL, ascii(["checkout", "order-begun", "charge"]))
    assert shop.call_to("charge").idempotency_key == str(as_released)


def test_polling_sends_the_releases_lost_handoffs_again(world, default_journal):
    released(world, default_journal).start().poll()
    sent = keys_of(world.agent)
    assert states(sent["order-escalated"]) == {
        "reserve": "confirmed",
        "charge": "prepared",
        "email": "prepared",
    }
    # Its handler ran a retry, of which that version's journal kept nothing.
    assert states(sent["plain-retried"]) == {"charge": "submitted"}
    [paused] = [each for key, each in sent.items() if key.startswith("billing/run-7/")]
    assert [action["input"] for action in paused["paused_actions"]] == [{"order": "7", "cents": 90}]


@pytest.mark.parametrize("owner_came_first", [False, True])
def test_another_agent_neither_repeats_nor_claims_what_the_release_wrote(
    world, default_journal, shop, owner_came_first
):
    machine = released(world, default_journal)
    if owner_came_first:
        assert shop.checkout(machine.start())("done")
    other = machine.start(world.other_agent)
    checkout = shop.checkout(other, **KEYED)
    for order in "done", "midway", "unsent":
        with pytest.raises(UncertainOwner, match="nothing was run"):
            checkout(order)
    other.poll()
    assert (shop.effects, keys_of(world.other_agent)) == ([], {})
    # Its escalation names the agent, so that one is surely the other's.
    assert (checkout("escalated").status, shop.effects) == ("completed", STEPS)


def test_a_released_default_journal_that_names_nobody_has_to_be_adopted(world, default_journal, shop):
    client = released(world, default_journal, only=["order-done", "plain-unsent"]).start()
    checkout = shop.checkout(client)
    client.recover()
    with pytest.raises(UncertainOwner):
        checkout("done")
    with pytest.raises(UsageError, match="no record"):
        client.adopt("order-dome")
    client.adopt("order-done")
    client.recover()
    assert (checkout("done").status, keys_of(world.agent), shop.effects) == ("completed", {}, [])
    client.adopt()
    client.recover()
    assert list(keys_of(world.agent)) == ["plain-unsent"]


def test_a_servers_only_agent_need_not_adopt(world, default_journal, shop):
    world.other_agent.record.delete()
    client = released(world, default_journal, only=["order-done"]).start()
    assert (shop.checkout(client)("done").status, shop.effects) == ("completed", [])


def test_an_agent_reads_who_it_is(world):
    before, after = world.agent.get("/agent"), rotated(world, world.agent).get("/agent")
    assert (after["id"], after["name"], after["is_only_agent"]) == (before["id"], "checkout", False)
    assert set(before["token_fingerprints"]) < set(after["token_fingerprints"])
    assert world.other_agent.get("/agent")["id"] != before["id"]
    world.manager.get("/agent", 403)
