"""The guard recording its progress, against the real API on the test's own clock."""

import pytest
from django.utils import timezone

from loose_ends_client import LooseEnds, Rejected, Unreachable, exact_json
from loose_ends_client.clock import Clock
from loose_ends_client.errors import Refused
from loose_ends_client.testing import interrupt_everywhere
from loose_ends_client.testing.memory import MemoryJournal
from tests.client.machines import Killed
from tests.client.shop import STEPS
from tests.support.world import check, states, step

LEASE = 60 + 30


class WorldClock(Clock):
    def __init__(self, world):
        super().__init__()
        self.world = world

    def local(self):
        return timezone.now()

    def sleep(self, seconds):
        self.world.wait(seconds)


class Line:
    """The transport. `before` is called ahead of each request, to let time pass or to cut the line."""

    def __init__(self, world):
        self.world, self.before, self.puts = world, lambda: None, 0

    def verify_settings(self):
        pass

    def follow_clock(self):
        pass

    def request(self, method, path, body=None):
        self.before()
        self.puts += method == "PUT"
        response = self.world.agent.request(method, path, body)
        if response.status_code >= 400:
            raise Refused(response.status_code, exact_json.loads(response.content))
        return exact_json.loads(response.content)


class Journal(MemoryJournal):
    dies_when = None

    def write(self, key, record, *, unfinished):
        if self.dies_when and self.dies_when():
            self.dies_when = None
            raise Killed
        super().write(key, record, unfinished=unfinished)


def asked(tx):
    tx.silence_seconds = 30


def cut():
    raise Unreachable("The line is down.")


class Story:
    def __init__(self, world, shop, **options):
        self.world, self.shop, self.line, self.journal = world, shop, Line(world), Journal()
        self.client = LooseEnds(journal=self.journal)
        self.client.close()
        backend = self.client._runner.backend
        backend.transport, backend.clock = self.line, WorldClock(world)
        self.checkout = shop.checkout(self.client, asked, **options)

    def killed_after(self, effect):
        self.journal.dies_when = lambda: effect in self.shop.effects
        with pytest.raises(Killed):
            self.checkout("eu/7")

    def escalations(self):
        return self.world.agent.get("/escalations")["items"]

    def decide(self, kind):
        self.world.reviewer.decide(self.escalations()[0], kind)
        assert self.client.poll() == 1
        return self.escalations()[0]


@pytest.fixture
def story(world, shop):
    return Story(world, shop)


def test_a_transaction_that_completes_is_recorded_and_never_escalated(story, world):
    assert story.checkout("eu/7")
    world.wait(86400)
    recorded = world.agent.get("/transactions/order-eu/7")
    assert (recorded["status"], recorded["committed"], recorded["escalations"]) == ("completed", "yes", [])
    assert story.line.puts == len(STEPS) + 2


def test_one_that_is_compensated_is_recorded_as_abandoned(story, world, shop):
    shop.fail("charge", Rejected("Declined"))
    assert story.checkout("eu/7").status == "compensated"
    world.wait(86400)
    recorded = world.agent.get("/transactions/order-eu/7")
    assert (recorded["status"], recorded["steps"][0]["state"]) == ("abandoned", "compensated")
    assert story.escalations() == []


def test_nothing_is_recorded_unless_it_is_asked_for(story, shop):
    story.client._runner.workflows.clear()
    assert shop.checkout(story.client)("eu/7")
    assert story.line.puts == 0


def test_an_agent_that_is_back_in_time_finishes_by_itself(story, world, shop):
    story.killed_after("charge")
    world.wait(LEASE - 5)
    story.client.recover()
    world.wait(86400)
    assert (shop.effects, story.escalations()) == (STEPS, [])


def test_one_that_was_missed_runs_nothing_until_a_person_decides(story, world, shop):
    story.killed_after("charge")
    world.wait(LEASE + 1)
    assert states(story.escalations()[0]) == {
        "reserve": "accepted",
        "charge": "submitted",
        "email": "submitted",
    }
    outcome = story.checkout("eu/7")
    assert (outcome.status, outcome.escalation.id) == ("escalated", story.escalations()[0]["id"])
    world.wait(130)
    story.client.recover()
    assert shop.effects == ["reserve", "charge"]
    assert states(story.decide("verify")) == {
        "reserve": "confirmed",
        "charge": "confirmed",
        "email": "absent",
    }
    assert story.decide("confirm")["outcome"] == "verified"
    assert (shop.effects, story.checkout("eu/7").status, len(story.escalations())) == (STEPS, "completed", 1)


@pytest.mark.parametrize("by_callback", [False, True])
def test_what_only_the_journal_knows_cancels_a_decision_made_without_it(story, world, shop, by_callback):
    story.killed_after("charge")
    world.wait(LEASE + 1)
    world.wait(130)
    mistaken = [step(name, check("absent", method="manual", detail="Dashboard")) for name in STEPS[1:]]
    remediation = world.reviewer.decide(
        world.reviewer.add_evidence(story.escalations()[0], *mistaken), "retry"
    )
    if by_callback:
        story.client._runner.carry_out(remediation["id"])
    else:
        story.client.poll()
    assert story.escalations()[0]["remediation"]["state"] == "cancelled"
    assert shop.effects == ["reserve", "charge"]


def test_an_agent_that_was_only_slow_stops_at_its_next_step(story, world, shop):
    story.line.before = lambda: shop.effects == ["reserve"] and world.wait(LEASE + 1)
    assert (story.checkout("eu/7").status, shop.effects) == ("escalated", ["reserve"])


def test_a_closing_in_its_absence_keeps_it_from_going_on(story, world, shop):
    story.killed_after("reserve")
    world.wait(LEASE + 1)
    world.reviewer.do(story.escalations()[0], "close", outcome="attested", reason="By hand", revision=1)
    story.checkout("eu/7")
    assert shop.effects == ["reserve"]


def test_an_outage_shorter_than_the_lease_holds_nothing_up(story, world, shop):
    story.line.before = lambda: shop.effects and cut()
    assert story.checkout("eu/7")
    story.line.before = lambda: None
    story.client.recover()
    assert world.agent.get("/transactions/order-eu/7")["status"] == "completed"


def test_out_of_reach_past_its_lease_it_writes_nothing_and_hands_over(story, world, shop):
    story.killed_after("reserve")
    world.wait(LEASE + 1)
    story.line.before = cut
    assert (story.checkout("eu/7").escalation.state, shop.effects) == ("unsent", ["reserve"])
    story.line.before = lambda: None
    story.client.recover()
    assert [(each["origin"], each["warnings"]) for each in story.escalations()] == [
        ("handoff", []),
        ("silence", []),
    ]


def test_a_step_that_needs_approval_still_needs_it_after_a_silence(world, shop):
    story = Story(world, shop, charge={"needs_approval": True})
    story.journal.dies_when = lambda: story.line.puts == 2
    with pytest.raises(Killed):
        story.checkout("eu/7")
    world.wait(LEASE + 1)
    story.client.recover()
    assert (story.escalations()[0]["reason"], shop.effects) == ("approval_required", ["reserve"])
    assert (story.decide("approve")["outcome"], shop.effects) == ("verified", STEPS)


def test_the_fake_takes_progress(client, shop):
    checkout = shop.checkout(client, asked)
    assert (
        interrupt_everywhere(
            client, lambda: checkout(7), reset=shop.effects.clear, effects=lambda: shop.effects
        )
        == []
    )
