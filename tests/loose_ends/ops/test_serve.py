import signal
import sys
import uuid
from pathlib import Path

import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st

from loose_ends.ops.supervisor import Backoff
from tests.support.installation import Installation, alive, free_port, wait_until

pytestmark = pytest.mark.full

PROBE = (sys.executable, Path(__file__).with_name("probe.py"))
WAKE = """
import os, time
from loose_ends.core.celery import wake
wake("probe.touch", {path!r})
while not os.path.exists({path!r}):
    time.sleep(0.05)
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("with space"), executable=PROBE).start() as site:
        yield site


def run_a_task(site):
    done = site.run("shell", "-c", WAKE.format(path=str(site.folder / uuid.uuid4().hex)))
    assert done.returncode == 0, done.stderr


def wait_for_sweeps(site):
    """Until the scheduler has sent two more and the worker has taken them."""
    with site.connect() as database:

        def value(query):
            return database.execute(query).fetchone()[0]

        wait_until(lambda: value("SELECT to_regclass('pgmq.q_loose_ends')"), "the broker's queue")
        sent = "SELECT last_value FROM pgmq.q_loose_ends_msg_id_seq"
        goal = value(sent) + 2
        wait_until(lambda: value(sent) >= goal, "the scheduler")
        waiting = f"SELECT count(*) FROM pgmq.q_loose_ends WHERE msg_id = {goal}"
        wait_until(lambda: value(waiting) == 0, "the worker")


def test_it_prints_its_address_and_how_to_sign_in_and_nothing_else(site):
    wait_for_sweeps(site)
    lines = site.output.splitlines()
    assert lines[0] == f"Loose Ends is running at {site.url}"
    assert [line.split(":")[0].strip() for line in lines[1:]] == ["Sign in with", "Email", "Password"]


def test_only_its_own_names_are_answered(site):
    def status(host):
        return requests.get(f"{site.url}/", headers={"Host": host}, allow_redirects=False).status_code

    assert status(f"localhost:{site.port}") != 400
    assert status("elsewhere.test") == 400
    assert "Set LOOSE_ENDS_BASE_URL" in site.output


def test_a_chunked_body_is_read(site):
    headers = {"Authorization": f"Bearer {site.add('agent', 'chunks')['token']}"}
    headers["Content-Type"] = "application/json"
    chunks = iter([b'{"key": "k", ', b'"title": "In pieces"}'])
    answer = requests.post(f"{site.url}/api/v1/escalations", data=chunks, headers=headers)
    assert (answer.status_code, answer.json()["title"]) == (201, "In pieces")


def test_a_second_serve_gets_one_line(site):
    done = site.run("serve", "--port", str(free_port()))
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and "already running" in line
    assert site.health() == 200


def test_a_woken_task_runs_and_its_failure_is_redacted(site):
    run_a_task(site)
    wait_until(lambda: "ValueError" in site.output, "the failure to be logged")
    assert "hunter2" not in site.output


def test_parts_that_die_are_restarted(site):
    old = {name: site.child(name) for name in ("web", "worker", "scheduler")}
    web_workers = old["web"].children()
    for process in old.values():
        process.kill()
    wait_until(lambda: all(site.child(name) not in (None, old[name]) for name in old), "new processes")
    wait_until(lambda: not alive(web_workers), "the old web workers to end")
    site.wait_until_healthy()
    wait_for_sweeps(site)


def test_postgresql_is_restarted_and_every_part_finds_it_again(site):
    old = site.postgres()
    old.kill()
    wait_until(lambda: site.postgres() not in (None, old), "a new server")
    site.wait_until_healthy()
    wait_for_sweeps(site)


def test_nothing_outlives_a_killed_parent(site):
    processes = site.processes()
    site.process.kill()
    wait_until(lambda: not alive(processes), "every part and PostgreSQL to end")
    site.start()


def test_it_comes_back_with_its_data_after_everything_is_killed(site):
    token = site.add("agent", "survivor")["token"]
    site.kill()
    site.start()
    answer = requests.get(f"{site.url}/api/v1/escalations", headers={"Authorization": f"Bearer {token}"})
    assert answer.status_code == 200


def test_ctrl_c_stops_everything_quietly(site):
    wait_for_sweeps(site)
    processes, printed = site.processes(), site.output
    assert site.stop(signal.SIGINT) == 0
    assert alive(processes) == []
    assert site.output == printed


@given(st.lists(st.floats(0, 60), min_size=1))
def test_a_dead_part_is_always_restarted_and_never_in_a_tight_loop(lifetimes):
    now = 0.0
    backoff = Backoff(now)
    for death, lifetime in enumerate(lifetimes):
        now += lifetime
        backoff.died(now)
        wait = backoff.due - now
        assert wait <= Backoff.LONGEST_SECONDS + 0.001
        if death and lifetime < Backoff.HEALTHY_SECONDS - 0.001:
            assert wait > 0.499 and not backoff.start_if_due(now)
        now = backoff.due
        assert backoff.start_if_due(now) and not backoff.start_if_due(now)
