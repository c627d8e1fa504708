import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.installation import Installation, alive, free_port

pytestmark = pytest.mark.full


@pytest.fixture
def site(tmp_path):
    with Installation(tmp_path) as site:
        yield site


def one_line(done):
    assert done.returncode == 1 and done.stdout == ""
    (line,) = done.stderr.splitlines()
    return line


def test_help_and_mistakes_start_no_database(site):
    assert "add-reviewer" in site.run().stdout
    assert not site.data_dir.exists()
    assert "--callback-url" in site.run("add-agent", "--help").stdout
    assert "required" in site.run("add-queue").stderr
    assert not (site.data_dir / "postgres").exists()


def test_a_bad_variable_gets_one_line(site):
    done = site.run("serve", environment={"LOOSE_ENDS_RESULT_TIMEOUT": "soon"})
    assert one_line(done).startswith("LOOSE_ENDS_RESULT_TIMEOUT must be")


def test_a_database_that_is_down_gets_one_line(site):
    url = f"postgres://me:hunter2@127.0.0.1:{free_port()}/ends"
    line = one_line(site.run("add-agent", "billing", environment={"LOOSE_ENDS_DATABASE_URL": url}))
    assert line.startswith("Cannot use the database") and "hunter2" not in line


@pytest.mark.parametrize("command", ["serve", "web"])
def test_a_busy_port_gets_one_line_even_if_its_holder_would_share(site, command):
    with socket.create_server(("127.0.0.1", site.port), reuse_port=True):
        assert "already in use" in one_line(site.run(command, "--port", str(site.port)))


def test_first_commands_race_to_create_one_database_and_leave_it_stopped(site):
    with ThreadPoolExecutor() as threads:
        results = list(threads.map(lambda name: site.run("add-agent", name), ["a", "b", "c"]))
    assert [done.stderr for done in results] == [""] * 3
    assert [json.loads(done.stdout)["name"] for done in results] == ["a", "b", "c"]
    assert site.postgres() is None


def test_an_uncaught_exception_is_redacted(site):
    done = site.run("shell", "-c", "raise ValueError('redis://me:hunter2@broker')")
    assert done.returncode == 1
    assert "ValueError" in done.stderr and "hunter2" not in done.stderr


def test_web_rides_out_an_outage_of_an_external_database_that_it_does_not_administer(site, tmp_path):
    external = site.postgresql
    external.start()
    with site.connect() as database:
        database.execute("CREATE ROLE plain LOGIN")
        database.execute("CREATE DATABASE ends OWNER plain")
    url = external.url("plain", "ends")
    with Installation(tmp_path / "web", command="web", environment={"LOOSE_ENDS_DATABASE_URL": url}) as web:
        web.start()
        external.stop()
        assert web.health() == 503
        external.start()
        assert web.health() == 200
        assert not (web.data_dir / "postgres").exists()
    external.stop()


EXTRA_PART = """
from loose_ends.ops.serve import Child, serve
code = "import os, time; print(os.environ['GREETING'], flush=True); time.sleep(600)"
serve(port={port}, extra_children=[Child("shell", ["-v0", "-c", code])], environment={{"GREETING": "Hello"}})
"""


def test_an_extra_part_gets_its_environment_and_stops_with_the_rest(site):
    site.argv = [*site.executable, "shell", "-c", EXTRA_PART.format(port=site.port)]
    site.start(lambda: "Hello" in site.output.split())
    processes = site.processes()
    assert site.stop() == 0
    assert alive(processes) == []
