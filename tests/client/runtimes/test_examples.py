"""The documented examples against a real Loose Ends. Every decision is carried out in another process."""

import asyncio
import importlib
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from types import SimpleNamespace
from uuid import uuid4

import pytest
import requests

from tests.client.runtimes.desks import EXAMPLES, RUNTIMES, WITH_MODELS, ledger, paused
from tests.client.servers import forward, running, serving
from tests.support.installation import ROOT, free_port, wait_until
from tests.support.sizes import size

pytestmark = pytest.mark.full

PAGES = {
    "langgraph": "langgraph",
    "openai": "openai-agents",
    "pydantic": "pydantic-ai",
    "temporal": "temporal",
}
# Runs an example whose provider takes the money and then kills the process.
DYING = """
import os, runpy, signal, sys
sys.path.insert(0, os.path.dirname(sys.argv[1]))
import shop
def dying(name):
    def write(order, cents):
        shop._record(f"{name} {order} {cents}")
        os.kill(os.getpid(), signal.SIGKILL)
    return write
shop.charge, shop.refund = dying("charge"), dying("refund")
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.fixture(scope="module")
def relay(installation, manager):
    """An agent whose every callback arrives three times at once at each of `ports`."""
    relay = SimpleNamespace(ports=[], answers=[])

    def deliver(request, port):
        with suppress(requests.ConnectionError):
            return forward(request, f"http://127.0.0.1:{port}")[0]
        return 503

    def repeat(request):
        with ThreadPoolExecutor(6) as pool:
            statuses = list(pool.map(lambda port: deliver(request, port), relay.ports * 3))
        relay.answers.append(statuses)
        return min(statuses, default=200), {}, b""

    with serving(repeat) as url:
        relay.agent = installation.add("agent", "runtimes", "--queue", "runtime-tests", "--callback-url", url)
        yield relay


class Site:
    """One example, with a folder and a journal that all its processes share."""

    def __init__(self, name, folder, installation, relay, manager, patch, temporal_address):
        self.name, self.folder, self.manager, self.relay = name, folder, manager, relay
        self.program = EXAMPLES / f"{name}_agent.py"
        settings = {
            "LOOSE_ENDS_URL": installation.url,
            "LOOSE_ENDS_TOKEN": relay.agent["token"],
            "LOOSE_ENDS_SIGNING_SECRET": relay.agent["signing_secret"],
            "LOOSE_ENDS_JOURNAL": str(folder / "journal.db"),
            "TEMPORAL_ADDRESS": temporal_address,
            "TEMPORAL_TASK_QUEUE": uuid4().hex,
        }
        self.options = {"env": {"PYTHONPATH": ":".join(sys.path), **settings}, "cwd": folder}
        for variable, value in settings.items():
            patch.setenv(variable, value)
        patch.syspath_prepend(EXAMPLES)
        patch.chdir(folder)
        self.example = importlib.import_module(f"{name}_agent")
        del sys.modules[f"{name}_agent"]

    def start(self, run_id, prompt):
        started = self.example.start(run_id, prompt)
        return asyncio.run(started) if self.name == "temporal" else started

    def keys(self, run_id):
        listed = self.manager.request("GET", "/escalations")["items"]
        return [each["key"] for each in listed if each["key"].startswith(f"billing/{run_id}/")]

    def key(self, run_id):
        [key] = wait_until(lambda: self.keys(run_id), "the handoff")
        return key

    def decide(self, kind, key, **more):
        self.manager.decide(kind, key=key, reason="Because", **more)
        return self.manager.wait_for_result(key)

    def ledger(self, order):
        return [line for line in ledger(self.folder) if order in line]

    def workflow(self, run_id, method):
        async def ask():
            return await getattr((await self.example.connect()).get_workflow_handle(run_id), method)()

        return asyncio.run(ask())

    def is_stopped(self, run_id):
        if self.name == "temporal":
            return self.workflow(run_id, "describe").status.name == "TERMINATED"
        return self.start(run_id, f"charge {run_id} 1").status == "stopped"


@pytest.fixture(scope="module", params=RUNTIMES)
def site(request, tmp_path_factory, installation, relay, manager):
    name, ports = request.param, [free_port(), free_port()]
    address = request.getfixturevalue("temporal_address") if name == "temporal" else ""
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        site = Site(name, tmp_path_factory.mktemp(name), installation, relay, manager, patch, address)
        for port in ports:
            stack.enter_context(
                running(
                    site.program,
                    "receive",
                    port,
                    port=port,
                    folder=site.folder,
                    environment=site.options["env"],
                )
            )
        site.ports = ports
        yield site


@pytest.fixture
def order(site, examples, monkeypatch):
    monkeypatch.chdir(site.folder)
    site.relay.ports, site.relay.answers = site.ports, []
    return uuid4().hex[:8]


def test_a_charge_that_timed_out_ends_as_one_charge(site, order):
    command = [sys.executable, site.program, "run", order, f"charge {order} 124000; refund {order} 1"]
    subprocess.run(command, check=True, timeout=120, **site.options)
    key = site.key(order)
    handed_over = site.manager.read(key)
    assert (handed_over["verdict"]["retry"], handed_over["warnings"]) == ("check_first", [])
    assert site.decide("verify", key)["verdict"]["reason"] == "already_applied"
    assert site.keys(order) == [key]
    confirmed = site.decide("confirm", key)
    assert (confirmed["outcome"], confirmed["warnings"]) == ("reported", [])
    wait_until(lambda: len(site.keys(order)) == 2, "the run to reach its refund")
    assert site.ledger(order) == [f"charge {order} 124000"]
    wait_until(lambda: sum(each.count(202) for each in site.relay.answers) == 2, "the callbacks' answers")
    assert {len(each) for each in site.relay.answers} == {6}


def test_of_two_parallel_calls_one_is_edited_and_the_other_dropped(site, order):
    site.start(order, f"refund {order}a 9000, refund {order}b 500")
    key = site.key(order)
    ids = paused(site.manager.read(key))
    ended = site.decide("approve", key, edits={ids[f"{order}a"]: {"cents": 40}, ids[f"{order}b"]: False})
    assert (ended["outcome"], ended["warnings"]) == ("reported", [])
    assert (site.ledger(order), site.keys(order)) == ([f"refund {order}a 40"], [key])


def test_after_an_abort_the_tool_cannot_be_had_again(site, order):
    site.start(order, f"charge {order} 500; charge {order} 501")
    key = site.key(order)
    ended = site.decide("abort", key)
    assert (ended["remediation"]["state"], ended["outcome"]) == ("succeeded", "unknown")
    assert site.is_stopped(order)
    assert (site.ledger(order), site.keys(order)) == ([f"charge {order} 500"], [key])


def test_the_callback_of_a_closing_stops_the_run(site, order):
    site.start(order, f"refund {order} 500")
    key = site.key(order)
    site.manager.close("attested", key=key)
    store = site.example.runs._store
    run_id = store.backend.read(key).kept["run"]
    wait_until(lambda: store.read_run(run_id).is_stopped and not store.read_run(run_id).escalations)
    assert (site.is_stopped(order), site.ledger(order)) == (True, [])


def test_the_page_shows_the_example_that_is_run(site):
    page = (ROOT / "docs" / "runtimes" / f"{PAGES[site.name]}.md").read_text()
    shown = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    for file in [site.program, *EXAMPLES.glob(f"{site.name}_workflows.py")]:
        assert file.read_text() in shown


CRASHES = [(name, moment) for name in WITH_MODELS for moment in ("approved", "first")]


@pytest.mark.parametrize(("name", "moment"), size(small=CRASHES[::2], full=CRASHES))
def test_a_process_killed_in_the_tool_never_writes_twice(
    name, moment, tmp_path, installation, relay, manager, monkeypatch
):
    site, order = Site(name, tmp_path, installation, relay, manager, monkeypatch, ""), uuid4().hex[:8]
    relay.ports, client, tool = [], site.example.loose_ends, "refund" if moment == "approved" else "charge"
    if moment == "approved":
        site.start(order, f"refund {order} 40")
        manager.decide("approve", key=site.key(order))
    arguments = ["poll"] if moment == "approved" else ["run", order, f"charge {order} 40"]
    died = subprocess.run(
        [sys.executable, "-c", DYING, site.program, *arguments], timeout=120, **site.options
    )
    assert died.returncode == -9
    client.poll()
    key = site.key(order)
    escalation = manager.read(key)
    assert (escalation["state"], escalation["verdict"]["retry"]) == ("open", "check_first")
    manager.check(escalation["transaction"]["steps"][0]["id"], "present", key=key)
    manager.decide("approve" if moment == "approved" else "confirm", key=key)
    assert client.wait(key, timeout=60).outcome == "reported"
    assert (site.ledger(order), site.keys(order)) == ([f"{tool} {order} 40"], [key])
