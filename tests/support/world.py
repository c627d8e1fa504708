"""A small installation inside the test's process, driven through the real API with a clock of its own."""

import itertools
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import time_machine
from django.test import Client
from django.utils import timezone

from escalations.actions.sweep import sweep
from escalations.monitoring import failing_work
from loose_ends_client import exact_json
from reviewers.grants import Role
from reviewers.installation import ensure_installed
from reviewers.people import add_reviewer
from reviewers.queues import add_queue
from tests.support.snapshot import built_once
from transactions.agents import add_agent

EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "handoffs"
NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)
_keys = itertools.count(1)


def example(name):
    return json.loads((EXAMPLES / f"{name}.json").read_text())


def ago(seconds=0):
    return (timezone.now() - timedelta(seconds=seconds)).isoformat()


def attempt(outcome="timeout", seconds_ago=600, **fields):
    return {"at": ago(seconds_ago), "outcome": outcome, **fields}


def check(result, seconds_ago=0, method="status_endpoint", **fields):
    return {"at": ago(seconds_ago), "method": method, "result": result, **fields}


def step(id="charge", *records, **fields):
    """`step("charge", attempt(), check("absent"))`"""
    attempts = [record for record in records if "outcome" in record]
    return {"id": id, "attempts": attempts, "checks": [r for r in records if "result" in r], **fields}


def handoff(*steps, transaction=None, **fields):
    body = {"key": f"stop-{next(_keys)}", "title": "A charge timed out", **fields}
    return body | {"transaction": {"steps": list(steps), **(transaction or {})}}


def states(escalation):
    return {each["id"]: each["state"] for each in escalation["transaction"]["steps"]}


class Caller:
    """The holder of one token. A call asserts its status, and returns the answer's JSON."""

    def __init__(self, token, record):
        self.token, self.record = token, record

    def request(self, method, path, body=None):
        data = body if isinstance(body, bytes | str) else b"" if body is None else exact_json.dumps(body)
        headers = {"Authorization": f"Bearer {self.token}"}
        return Client().generic(method, f"/api/v1{path}", data, "application/json", headers=headers)

    def call(self, method, path, body=None, status=200):
        response = self.request(method, path, body)
        assert response.status_code == status, response.content.decode()[:2000]
        assert response["Content-Type"] == (
            "application/json" if status < 400 else "application/problem+json"
        )
        return json.loads(response.content)

    def get(self, path, status=200):
        return self.call("GET", path, status=status)

    def post(self, path, body=None, status=200):
        return self.call("POST", path, body, status)

    def read(self, escalation):
        return self.get(f"/escalations/{escalation['id']}")

    def events(self, escalation):
        """Oldest first."""
        return self.get(f"/escalations/{escalation['id']}/events")["items"][::-1]

    def do(self, escalation, action, status=200, **body):
        return self.post(f"/escalations/{escalation['id']}/{action}", body, status)

    def add_evidence(self, escalation, *steps, status=200, **body):
        return self.do(escalation, "evidence", status, steps=list(steps), **body)


class Agent(Caller):
    def hand_over(self, body, status=201):
        return self.post("/escalations", body, status)

    def start(self, remediation, runner="runner-1", status=200):
        return self.post(f"/remediations/{remediation['id']}/start", {"runner": runner}, status)

    def report(self, remediation, outcome="succeeded", *steps, status=200, **body):
        body = {"outcome": outcome, "steps": list(steps), **body}
        return self.post(f"/remediations/{remediation['id']}/result", body, status)

    def carry_out(self, remediation, outcome="succeeded", *steps, **body):
        """Start it, report, and return the escalation."""
        self.start(remediation)
        self.report(remediation, outcome, *steps, **body)
        return self.get(f"/escalations/{remediation['escalation_id']}")


class Person(Caller):
    def __init__(self, credentials):
        super().__init__(credentials.token, credentials.reviewer)
        self.email, self.password = credentials.reviewer.email, credentials.password

    def decide(self, escalation, kind, status=201, **body):
        """On the current revision, unless one is given."""
        body = {"kind": kind, "revision": self.read(escalation)["revision"]} | body
        return self.do(escalation, "remediations", status, **body)

    def browser(self):
        client = Client()
        client.force_login(self.record)
        return client


class World:
    """The queue `payments` with an agent and a person in each role, and strangers to it."""

    def __init__(self, clock=None):
        self.clock = clock
        ensure_installed()
        self.manager = self.person("manager")
        self.queue = add_queue("payments", owner=self.manager.record)
        self.outsider = self.person("outsider")
        self.other_queue = add_queue("support", owner=self.outsider.record)
        self.reviewer = self.person("reviewer", Role.REVIEWER)
        self.colleague = self.person("colleague", Role.REVIEWER)
        self.viewer = self.person("viewer", Role.VIEWER)
        self.agent = self.add_agent("checkout")
        self.other_agent = self.add_agent("helpdesk", queue=self.other_queue)

    def person(self, name, role=None, admin=False):
        return Person(
            add_reviewer(f"{name}@example.com", admin=admin, grants=[(self.queue, role)] if role else [])
        )

    def add_agent(self, name, **options):
        record, token = add_agent(name, **{"queue": self.queue} | options)
        return Agent(token, record)

    def wait(self, seconds, sweeping=True):
        self.clock.shift(seconds)
        if sweeping:
            sweep()


@pytest.fixture
def world(db):
    """Time stands still at noon until the test calls `wait`."""
    with time_machine.travel(NOON, tick=False) as clock:
        world = built_once(World)
        world.clock = clock
        failing_work._failures.clear()
        yield world
    # The sweep goes on after an exception, so nothing else would fail the test.
    assert not any(failing_work._failures.values()), "The sweep logged an exception"
