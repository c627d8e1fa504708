import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.installation import Installation, free_port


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
