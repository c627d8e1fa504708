import sys
from datetime import UTC, datetime
from uuid import uuid4

import pytest
import requests

from harness.services import PostgreSQL
from loose_ends_client import LooseEnds, Refused
from loose_ends_client.testing import fake_loose_ends
from tests.client.shop import Shop
from tests.support.installation import wait_until


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def client():
    return LooseEnds()


@pytest.fixture
def fake(client):
    with fake_loose_ends(client) as fake:
        yield fake


@pytest.fixture
def order():
    return uuid4().hex[:8]


class Reviewer:
    """A manager on the real server, with the methods of the fake."""

    def __init__(self, url, token):
        self.url, self.token = url, token

    def request(self, method, path, body=None):
        headers = {"Authorization": f"Bearer {self.token}"}
        response = requests.request(
            method, f"{self.url}/api/v1{path}", json=body, headers=headers, timeout=60
        )
        if not response.ok:
            raise Refused(response.status_code, response.json())
        return response.json()

    def read(self, key):
        [listed] = [each for each in self.request("GET", "/escalations")["items"] if each["key"] == key]
        return self.request("GET", f"/escalations/{listed['id']}")

    def act(self, key, action, **body):
        escalation = self.read(key)
        if action in ("remediations", "close"):
            body["revision"] = escalation["revision"]
        return self.request("POST", f"/escalations/{escalation['id']}/{action}", body)

    def decide(self, kind, *, key, **body):
        return self.act(key, "remediations", kind=kind, **body)

    def check(self, step, result, *, key, reference=None):
        check = {"at": datetime.now(UTC).isoformat(), "method": "manual", "result": result}
        check |= {"reference": reference, "detail": "The provider's dashboard"}
        self.act(key, "evidence", steps=[{"id": step, "checks": [check]}])

    def renew(self, expires_at, *, key):
        self.act(key, "renew", expires_at=expires_at.isoformat(), reason="Still wanted")

    def close(self, outcome, *, key):
        self.act(key, "close", outcome=outcome, reason="Put right by hand")

    def wait_for_result(self, key):
        ended = ("succeeded", "failed", "unknown")
        wait_until(lambda: self.read(key)["remediation"]["state"] in ended, "the result")
        return self.read(key)


@pytest.fixture(scope="session")
def reviewer(installation):
    person = installation.add("reviewer", "client-tests@example.com")
    installation.add("queue", "client-tests", "--owner", person["email"])
    return Reviewer(installation.url, person["token"])


@pytest.fixture(scope="session")
def agent(installation, reviewer):
    return installation.add("agent", "client-tests", "--queue", "client-tests")


@pytest.fixture
def live_client(installation, agent, tmp_path):
    client = LooseEnds(installation.url, agent["token"], journal=tmp_path / "journal.db")
    yield client
    client.close()


@pytest.fixture
def agent_environment(installation, agent, tmp_path):
    """For an agent in a process of its own."""
    return {
        "PYTHONPATH": ":".join(sys.path),
        "LOOSE_ENDS_URL": installation.url,
        "LOOSE_ENDS_TOKEN": agent["token"],
        "LOOSE_ENDS_JOURNAL": str(tmp_path / "journal.db"),
    }


@pytest.fixture(scope="session")
def journal_server(tmp_path_factory):
    with PostgreSQL(tmp_path_factory.mktemp("journals")) as postgresql:
        yield postgresql


@pytest.fixture
def journal_url(journal_server):
    """An empty database."""
    name = f"journal_{uuid4().hex}"
    with journal_server.connect() as database:
        database.execute(f"CREATE DATABASE {name}")
    return journal_server.url(database=name)
