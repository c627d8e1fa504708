"""Three replicas with empty disks get the same orders and are killed at random. So, once, is Loose Ends."""

import sys
import threading
from contextlib import ExitStack

import pytest

from drill.api import Caller
from harness.replicas import Replicas
from harness.waiting import wait_until
from tests.client.sessions import end_sessions
from tests.support.installation import Installation
from tests.support.node import CLIENT_JS, node_command
from tests.support.sizes import size

pytestmark = pytest.mark.full

ORDERS, WRITES_PER_KILL = size(small=(10, 5), full=(200, 12))
PYTHON = [sys.executable, "-m", "drill.agents.replica"]
KINDS = ["python-sqlite", "python-postgresql", "typescript"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("replicas")).start() as running:
        running.person = running.add("reviewer", "ada@example.com", "--admin")
        running.token = running.add("agent", "checkout")["token"]
        yield running


def replicas(site, name, command, writes_per_kill=WRITES_PER_KILL, **variables):
    environment = {"LOOSE_ENDS_URL": site.url, "LOOSE_ENDS_TOKEN": site.token, **variables}
    return Replicas(command, site.folder / name, environment, writes_per_kill=writes_per_kill)


@pytest.fixture(scope="module")
def fleets(site, journal_server):
    """Every kind of replica runs at once, so that they share the waits and the outage."""
    with journal_server.connect() as database:
        database.execute("CREATE DATABASE replicas")
    url, required = journal_server.url(database="replicas"), {"LOOSE_ENDS_CLAIMS": "required"}
    fleets = {
        "python-sqlite": replicas(site, "sqlite", PYTHON, **required),
        "python-postgresql": replicas(site, "postgresql", PYTHON, LOOSE_ENDS_JOURNAL=url, **required),
        "typescript": replicas(site, "typescript", [*node_command(), CLIENT_JS / "test/replica.ts"]),
    }

    def place(numbers):
        for kind, fleet in fleets.items():
            fleet.place(f"{kind}-{number}" for number in numbers)

    with ExitStack() as stack:
        for fleet in fleets.values():
            stack.enter_context(fleet)
        place(range(ORDERS - 3))
        # Every job gets acknowledged. An order may never complete, since a kill can leave it with a person.
        for fleet in fleets.values():
            wait_until(lambda each=fleet: each.deaths or each.acknowledged >= ORDERS // 4, "some jobs")
        site.kill()
        end_sessions(url)
        place(range(ORDERS - 3, ORDERS))
        site.start()
        for fleet in fleets.values():
            fleet.finish()
    return fleets


@pytest.mark.parametrize("kind", KINDS)
def test_no_write_happens_twice_and_every_order_is_complete_or_with_a_person(site, fleets, kind):
    fleet, person = fleets[kind], Caller([site.url], site.person["token"], threading.Event())
    with_a_person = {each["transaction"]["id"] for each in person.escalations("state=open")}
    print(kind, dict(fleet.happened), len(fleet.complete()), len(with_a_person & set(fleet.orders)))
    assert (fleet.doubles(), fleet.neglected(with_a_person)) == ([], [])
    assert (len(fleet.orders), fleet.happened["kills"] > 0, fleet.happened["answer lost"] > 0) == (
        ORDERS,
        True,
        True,
    )


def test_without_claims_the_same_replicas_charge_twice(site):
    with replicas(site, "unclaimed", PYTHON, writes_per_kill=1000, LOOSE_ENDS_CLAIMS="off") as fleet:
        fleet.place(["unclaimed-1", "unclaimed-2"])
        wait_until(lambda: fleet.deaths or fleet.doubles(), "a write to be repeated")
        assert "is in the ledger" in " ".join(fleet.doubles())
