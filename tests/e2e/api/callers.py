"""The callers of tests.support.world, over real HTTP to a running installation."""

import secrets
import threading
from concurrent.futures import ThreadPoolExecutor

import requests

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
        with requests.Session() as session:
            session.trust_env = False
            url = f"{self.site.url}/api/v1{path}"
            return Answer(session.request(method, url, data=data, headers=headers, timeout=120))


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


def at_once(count, request):
    """The answers to `request(0)`, `request(1)` and so on, all released together."""
    barrier = threading.Barrier(count)

    def run(number):
        barrier.wait()
        return request(number)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))
