"""Kill a real process during a write, and let the official TypeScript client repeat the call."""

import itertools
import sys
from contextlib import ExitStack

import psutil
import pytest

from harness.processes import alive
from tests.client.gateway.desk import REFUND
from tests.client.gateway.programs import GATEWAY, TypeScriptClient, gateway_at, listening, shop_command
from tests.support.installation import wait_until
from tests.support.sizes import size

pytestmark = pytest.mark.full

EVERY_KILL = itertools.product(
    ["server", "gateway", "client"],
    ["before", "after", "answered"],
    ["stdio", "http"],
    ["handshake", "stateless"],
)
SOME_KILLS = [
    ("server", "after", "http", "handshake"),
    ("gateway", "after", "stdio", "handshake"),
    ("client", "before", "http", "stateless"),
]
# Runs the gateway, and kills it just after its nth write to the journal.
DYING = """
import itertools, os, runpy, sys
from loose_ends_client.journal import SQLiteJournal
last, numbers, write = int(sys.argv.pop(1)), itertools.count(1), SQLiteJournal.write
def write_and_die(self, key, *arguments, **options):
    write(self, key, *arguments, **options)
    if key.startswith("loose-ends/shop-") and next(numbers) == last:
        os.kill(os.getpid(), 9)
SQLiteJournal.write = write_and_die
runpy.run_module("loose_ends_client.runtimes.mcp_gateway", run_name="__main__")
"""


@pytest.fixture
def new_client(tmp_path, agent_environment):
    with ExitStack() as stack:
        numbers = itertools.count()

        def new(**plan):
            log = tmp_path / f"client-{next(numbers)}.log"
            plan = {"calls": [["refund", REFUND]], **plan}
            return stack.enter_context(TypeScriptClient(log, agent_environment, **plan))

        yield new


def interrupt(first, shop, victim, when, *, has_gateway=True):
    """Begin a write, and kill the victim at that point of it. Return the server's processes."""
    # After the answer, the client waits in a read, and its result is forgotten as if it had not come.
    shop.fail("wait", "look" if when == "answered" else when)
    first.start(lambda: shop.waiting)
    server = psutil.Process(shop.waiting)
    family = [server, server.parent()] if has_gateway else [server]
    {"server": server, "gateway": family[-1], "client": psutil.Process(first.pid)}[victim].kill()
    shop.go_on()
    if victim == "gateway":
        # In a session over HTTP, the client would wait for its whole timeout.
        first.process.kill()
    first.wait()
    return family


@pytest.mark.parametrize(
    ("victim", "when", "transport", "revision"), size(small=SOME_KILLS, full=list(EVERY_KILL))
)
def test_no_kill_gives_two_writes(
    shop, tmp_path, agent_environment, new_client, reviewer, order, victim, when, transport, revision
):
    # A loaded machine can take longer than the usual window to start the processes again.
    (policy := tmp_path / "tools.toml").write_text("repeat_seconds = 600")
    arguments = ["--name", f"shop-{order}", "--policy", str(policy), "--", *shop_command(shop)]
    with ExitStack() as stack:
        where = {"command": [*GATEWAY, *arguments]}
        if transport == "http":
            started = listening(lambda port: gateway_at(port, *arguments), tmp_path, agent_environment)
            where = {"url": (gateway := stack.enter_context(started)).url}
        calls = [["refund", REFUND], *[["look", {}]] * (when == "answered")]
        family = interrupt(new_client(**where, revision=revision, calls=calls), shop, victim, when)
        if transport == "stdio" or victim == "gateway":
            wait_until(lambda: not alive(family), "the first server and gateway to end")
        if transport == "http" and victim == "gateway":
            gateway.start(lambda: gateway.output.count("Listening") == 2)
        [result] = new_client(**where, revision=revision).run()

    about, cases = result["_meta"]["loose-ends/call"], reviewer.request("GET", "/escalations")["items"]
    cases = [each for each in cases if each["key"].startswith(f"shop-{order}/")]
    if when == "answered" or victim == "client":
        assert (about["status"], len(shop.ledger), cases) == ("done", 1, [])
    else:
        assert (about["status"], len(cases)) == ("open", 1)
        assert len(shop.ledger) == 1 or (when == "before" and shop.ledger == [])


@pytest.mark.parametrize("victim", size(small=["server"], full=["server", "client"]))
def test_without_the_gateway_the_same_kill_gives_two_writes(shop, new_client, victim):
    where = {"command": shop_command(shop), "revision": "handshake"}
    family = interrupt(new_client(**where), shop, victim, "after", has_gateway=False)
    wait_until(lambda: not alive(family), "the first server to end")
    new_client(**where).run()
    assert len(shop.ledger) == 2


@pytest.mark.parametrize("number", size(small=[7], full=range(1, 16)))
def test_a_gateway_killed_after_any_write_to_its_journal_never_writes_twice(
    shop, tmp_path, new_client, order, number
):
    (policy := tmp_path / "tools.toml").write_text("repeat_seconds = 600")
    arguments = ["--name", f"shop-{order}", "--policy", str(policy), "--", *shop_command(shop)]
    new_client(command=[sys.executable, "-c", DYING, str(number), *arguments]).run()
    [result] = new_client(command=[*GATEWAY, *arguments]).run()
    is_handed_over = result.get("_meta", {}).get("loose-ends/call", {}).get("status") == "open"
    assert len(shop.ledger) == 1 or (is_handed_over and shop.ledger == [])
