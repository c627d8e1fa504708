"""The callers of tests.support.world, over real HTTP to a running installation."""

import secrets
from types import SimpleNamespace

from harness.loopback import send
from loose_ends_client import exact_json
from tests.support import world


class Answer:
    def __init__(self, response):
        self.status_code, self.content, self.headers = (
            response.status_code,
            response.content,
            response.headers,
        )
        self.json = response.json

    def __getitem__(self, header):
        return self.headers[header]


class OverHttp:
    def __init__(self, site, printed):
        self.site, self.printed, self.token = site, printed, printed["token"]

    def request(self, method, path, body=None):
        data = body if isinstance(body, bytes | str | None) else exact_json.dumps(body)
        headers = {"Authorization": f"Bearer {self.token}"}
        url = f"{self.site.url}/api/v1{path}"
        return Answer(send(method, url, data=data, headers=headers, timeout=120))


class Agent(OverHttp, world.Agent):
    pass


class Person(OverHttp, world.Person):
    pass


def unique(name):
    return f"{name}-{secrets.token_hex(4)}"


def add_agent(site, *arguments):
    return Agent(site, site.add("agent", unique("agent"), *arguments))


def add_manager(site):
    return Person(site, site.add("reviewer", f"{unique('manager')}@example.com", "--grant", "triage:manager"))


def add_team(site):
    """Add a queue with its `manager` and its `agent`. `sign_in` is the manager's URL, email and password."""
    queue, printed = unique("queue"), site.add("reviewer", f"{unique('manager')}@example.com")
    site.add("queue", queue, "--owner", printed["email"])
    sign_in = site.url, printed["email"], printed["password"]
    return SimpleNamespace(
        manager=Person(site, printed), agent=add_agent(site, "--queue", queue), sign_in=sign_in
    )
