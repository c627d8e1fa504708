"""A restore makes Loose Ends forget what ran. The guard's journal does not forget."""

import time
from types import SimpleNamespace

import pytest
from django.db import transaction
from django.test import Client
from django.utils import timezone
from django.utils.http import http_date

from escalations.actions.retention.after_restore import put_in_doubt
from loose_ends_client import Budget, LooseEnds, Rejected, transport
from loose_ends_client.clock import Clock
from tests.client.conftest import Reviewer
from tests.client.shop import STEPS
from tests.support.installation import Installation
from tests.support.world import ago, check, states, step

SETTLED = 900 + 120 + 10
COMPENSATED = ["reserve", "charge", "refund", "release"]


class Case:
    """The real guard and the real server in one process. A savepoint is the backup."""

    def __init__(self, world, client, shop):
        self.world, self.client, self.shop = world, client, shop

    def hand_over(self, **options):
        self.checkout = self.shop.checkout(self.client, impatient, **options)
        self.escalation = {"id": self.checkout(1).escalation.id}
        self.back_up()

    def back_up(self):
        self.backup = transaction.savepoint(), timezone.now()

    def restore(self):
        transaction.savepoint_rollback(self.backup[0])
        self.world.wait(60, sweeping=False)
        put_in_doubt(self.backup[1], timezone.now())
        self.world.wait(SETTLED, sweeping=False)

    def decide(self, kind, **body):
        self.world.reviewer.decide(self.escalation, kind, **body)
        self.client.poll()
        self.world.wait(20, sweeping=False)
        return self.read()

    def read(self):
        return self.world.reviewer.read(self.escalation)

    def find(self, **results):
        looks = [
            step(name.replace("_", ":"), check(result, method="manual", detail="The dashboard"))
            for name, result in results.items()
        ]
        self.world.reviewer.add_evidence(self.escalation, *looks)

    def last_result(self):
        return [each for each in self.world.reviewer.events(self.escalation) if each["kind"] == "result"][-1]


def impatient(tx):
    tx.budget, tx.compensates = Budget(tries=1, seconds=0), False
    tx.remediations = ["verify", "retry", "confirm", "approve", "reject", "compensate", "abort"]


@pytest.fixture
def case(world, shop, monkeypatch, tmp_path):
    def request(method, url, data=None, **options):
        world.wait(0.01, sweeping=False)
        headers = {"Authorization": f"Bearer {world.agent.token}"}
        answer = Client().generic(method, url, data or b"", "application/json", headers=headers)
        return SimpleNamespace(
            status_code=answer.status_code, content=answer.content, headers={"Date": http_date()}
        )

    monkeypatch.setattr(transport.requests, "request", request)
    monkeypatch.setattr(Clock, "elapsed", lambda _: time.time())
    monkeypatch.setattr(Clock, "sleep", lambda _, seconds: world.wait(seconds, sweeping=False))
    client = LooseEnds("http://testserver", world.agent.token, journal=tmp_path / "journal.db")
    yield Case(world, client, shop)
    client.close()


@pytest.fixture
def compensated(case, shop):
    """The backup has a confirmed charge and an open case. It was compensated afterwards."""
    case.hand_over(email={"needs_approval": True})
    assert (case.decide("compensate")["outcome"], shop.effects) == ("compensated", COMPENSATED)
    case.restore()
    return case


def undos(escalation):
    return {each["id"]: each["undoes"] for each in escalation["transaction"]["steps"] if ":" in each["id"]}


def test_looking_again_brings_the_undos_back_as_undos(compensated, shop):
    seen = compensated.decide("verify")
    assert undos(seen) == {"charge:undo": "charge", "reserve:undo": "reserve"}
    assert (states(seen)["charge"], seen["warnings"]) == ("compensated", [])
    compensated.find(email="absent")
    for kind in ("retry", "confirm", "approve", "compensate"):
        assert compensated.world.reviewer.decide(seen, kind, 409)["code"] == "unsafe"
    assert shop.effects == COMPENSATED


@pytest.mark.parametrize("kind", ["compensate", "approve", "abort"])
def test_a_decision_made_without_the_lost_refund_runs_nothing_and_learns_of_it(compensated, shop, kind):
    shop.blind.update(COMPENSATED)
    compensated.find(reserve="present", charge="present", email="absent")
    returned = compensated.decide(kind, reason="It looks unfinished")
    assert (shop.effects, returned["state"]) == (COMPENSATED, "open")
    assert (states(returned)["charge"], states(returned)["charge:undo"]) == ("compensated", "confirmed")
    assert "“refund” was done" in compensated.last_result()["text"]


@pytest.mark.parametrize("kind", ["retry", "compensate"])
def test_an_undo_that_version_0_1_0_reported_as_a_step_is_not_run_again(compensated, shop, kind):
    shop.blind.update(COMPENSATED)
    world = compensated.world
    world.agent.add_evidence(compensated.escalation, step("charge:undo", check("absent")))
    compensated.find(reserve="present", charge="present", email="absent")
    returned = compensated.decide(kind)
    assert (shop.effects, undos(returned)["charge:undo"]) == (COMPENSATED, "charge")


@pytest.fixture
def charged(case, shop):
    """The backup has a charge, with no check, that waits for approval. It was made afterwards."""
    case.hand_over(charge={"needs_approval": True, "check": None})
    case.decide("approve", edits={"email": False})
    case.restore()
    case.find(charge="absent", email="absent")
    return case


def test_a_look_that_missed_the_lost_charge_does_not_unlock_it(charged, shop):
    assert states(charged.decide("approve"))["charge"] != "absent"
    assert shop.effects == ["reserve", "charge"]
    assert charged.world.reviewer.decide(charged.escalation, "approve", 409)["code"] == "unsafe"


def test_a_person_who_knows_of_the_success_can_still_prove_it_absent(charged, shop):
    charged.decide("approve")
    shop.effects.remove("charge")
    charged.world.wait(SETTLED, sweeping=False)
    charged.find(charge="absent", email="absent")
    assert (charged.decide("approve")["outcome"], shop.effects) == (
        "verified",
        ["reserve", "charge", "email"],
    )


def test_a_rejection_does_not_close_over_a_lost_charge(charged):
    assert charged.decide("reject", reason="Too much")["state"] == "open"


def test_a_lost_attempt_in_doubt_counts_too(case, shop):
    case.hand_over(charge={"needs_approval": True, "check": None})
    case.world.wait(SETTLED * 2, sweeping=False)
    shop.fail("charge", TimeoutError(), applied=True)
    case.decide("approve")
    case.restore()
    case.find(charge="absent", email="absent")
    returned = case.decide("approve")
    outcomes = [each["outcome"] for each in returned["transaction"]["steps"][1]["attempts"]]
    assert ("timeout" in outcomes, shop.effects) == (True, ["reserve", "charge"])
    assert "may have been done" in case.last_result()["text"]
    assert states(returned)["email"] == "absent"


def test_a_lost_edit_does_not_run_in_place_of_what_the_reviewer_saw(case, shop):
    case.hand_over(charge={"needs_approval": True})
    shop.fail("charge", Rejected("Over the limit"))
    case.decide("approve", edits={"charge": {"cents": 900_000}})
    case.restore()
    case.find(charge="absent", email="absent")
    assert case.decide("approve")["outcome"] == "verified"
    assert shop.call_to("charge").input == {"cents": 124_000, "rate": 0.5}


def test_what_a_person_found_and_the_journal_confirms_goes_on_at_once(case, shop):
    case.hand_over(charge={"needs_approval": True})
    shop.fail("email", Rejected())
    case.decide("approve")
    case.restore()
    case.find(charge="present", email="absent")
    assert (case.decide("confirm")["outcome"], shop.effects) == ("verified", ["reserve", "charge", "email"])


def test_a_transaction_that_finished_after_the_backup_is_not_run_again(case, shop):
    def watched(tx):
        tx.silence_seconds = 60
        tx.require("Backed up", lambda: hasattr(case, "backup") or backs_up())

    def backs_up():
        case.client._runner.backend.transport.request("PUT", "/transactions/order-1", recording)
        case.back_up()
        return True

    recording = {"workflow": "checkout", "due_at": ago(-60), "steps": [{"id": name} for name in STEPS]}
    checkout = shop.checkout(case.client, watched)
    assert checkout(1)
    case.restore()
    case.world.wait(600)
    [case.escalation] = case.world.agent.get("/escalations")["items"]
    shop.blind.update(STEPS)
    case.world.wait(SETTLED, sweeping=False)
    case.find(reserve="absent", charge="absent", email="absent")
    assert case.decide("retry")["state"] == "open"
    assert "“charge” was done" in case.last_result()["text"]
    assert (shop.effects, checkout(1).status) == (STEPS, "escalated")


def test_a_success_that_only_the_agents_check_denies_is_not_repeated_under_its_key(case, shop):
    case.hand_over(charge={"key_seconds": 86400, "check": lambda _: None})
    case.world.wait(200)
    case.decide("verify")
    assert "The check may be wrong" in case.world.reviewer.decide(case.escalation, "retry", 409)["detail"]
    assert shop.effects == ["reserve", "charge"]


@pytest.mark.full
def test_with_the_real_backup_and_restore(shop, tmp_path):
    backup = tmp_path / "backup.zip"
    with Installation(tmp_path / "old").start() as old:
        person = old.add("reviewer", "ada@example.com")
        old.add("queue", "payments", "--owner", person["email"])
        token = old.add("agent", "checkout", "--queue", "payments")["token"]
        reviewer = Reviewer(old.url, person["token"])
        client = LooseEnds(old.url, token, journal=tmp_path / "journal.db")
        checkout = shop.checkout(client, impatient, email={"needs_approval": True})
        assert [checkout(1).status, checkout(2).status] == ["escalated"] * 2
        assert old.run("backup", backup).returncode == 0
        for key in ("order-1", "order-2"):
            reviewer.decide("compensate", key=key)
            assert client.wait(key, timeout=120).outcome == "compensated"
    ledger = list(shop.effects)

    new = Installation(tmp_path / "new", arguments=["--port", str(old.port)])
    new.port, new.url = old.port, old.url
    assert new.run("restore", backup).returncode == 0
    with new.start():
        reviewer.decide("verify", key="order-1")
        for name in ("reserve", "charge", "email"):
            reviewer.check(name, "present", key="order-2")
        reviewer.decide("compensate", key="order-2")
        client.poll()
        for key in ("order-1", "order-2"):
            seen = reviewer.wait_for_result(key)
            assert (states(seen)["charge"], undos(seen)["charge:undo"]) == ("compensated", "charge")
    client.close()
    assert shop.effects == ledger
