import os
import signal
import stat
import subprocess
import sys

import psutil
import psycopg
import pytest

from loose_ends.core.db.embedded import launch, programs
from loose_ends.core.db.embedded.cluster import Cluster
from loose_ends.core.db.embedded.provision import find_programs
from loose_ends.core.errors import SetupError
from tests.support.installation import Installation, wait_until

pytestmark = pytest.mark.full


@pytest.fixture
def site(tmp_path):
    folder = tmp_path / "two words, é" / ("long" * 30)
    with Installation(folder) as site:
        yield site


@pytest.fixture
def cluster(site, settings):
    cluster = Cluster(site.data_dir, settings.EMBEDDED_DATABASE and settings.EMBEDDED_DATABASE.programs())
    yield cluster
    cluster.release()


def test_it_is_private_durable_and_utf8_and_logs_no_values(site, cluster, monkeypatch):
    monkeypatch.setenv("LC_ALL", "POSIX")
    cluster.use()
    with site.connect() as database:
        expected = {
            "server_encoding": "UTF8",
            "listen_addresses": "",
            "fsync": "on",
            "synchronous_commit": "on",
        }
        assert {name: database.execute(f"SHOW {name}").fetchone()[0] for name in expected} == expected
        database.execute("CREATE TABLE secrets (value text UNIQUE)")
        for statement in ("INSERT INTO secrets VALUES ('hunter2'), ('hunter2')", "SELECT 'hunter2'::int"):
            with pytest.raises(psycopg.Error, match="hunter2"):
                database.execute(statement)
    assert stat.S_IMODE(cluster.directory.stat().st_mode) == 0o700
    assert "ready to accept" in cluster.log.read_text() and "hunter2" not in cluster.log.read_text()


def test_the_last_user_stops_it(site, cluster):
    second = Cluster(site.data_dir)
    cluster.use()
    server = site.postgres()
    second.use()
    cluster.release()
    assert site.postgres() == server is not None
    second.release()
    assert site.postgres() is None
    assert not cluster.socket_dir.is_symlink()


def test_a_server_left_by_a_killed_parent_is_adopted(site, cluster):
    code = "from django.db import connection; connection.connect(); import os; os.kill(os.getpid(), 9)"
    assert site.run("shell", "-c", code).returncode == -signal.SIGKILL
    orphan = site.postgres()
    cluster.use()
    assert site.postgres() == orphan is not None
    cluster.release()
    assert site.postgres() is None


def test_commits_survive_a_kill_that_leaves_a_zombie_in_the_pid_file(site, cluster):
    cluster.use()
    with site.connect() as database:
        database.execute("CREATE TABLE kept AS SELECT 42 AS answer")
    server = site.postgres()
    site.kill()
    assert server.status() == psutil.STATUS_ZOMBIE
    cluster.restart()
    with site.connect() as database:
        assert database.execute("SELECT answer FROM kept").fetchone() == (42,)


def test_an_unrelated_process_named_in_a_stale_pid_file_is_left_alone(site, cluster):
    cluster.use()
    site.kill()
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander:
        pid_file = cluster.directory / "postmaster.pid"
        pid_file.write_text(f"{bystander.pid}\n" + pid_file.read_text().partition("\n")[2])
        cluster.release()
        cluster.use()
        wait_until(site.postgres)
        bystander.communicate(b"\n")
    assert bystander.returncode == 0


def test_without_user_namespaces_it_runs_unprivileged_under_a_private_folder(site, cluster, monkeypatch):
    monkeypatch.setattr(launch, "_can_unshare", lambda: False)
    site.folder.chmod(0o700)
    cluster.use()
    assert site.postgres().uids().real != 0
    for folder in (site.folder, site.data_dir):
        assert (folder.stat().st_uid, stat.S_IMODE(folder.stat().st_mode)) == (os.geteuid(), 0o700)


def test_a_cluster_that_cannot_start_says_why(site, cluster):
    cluster.use()
    cluster.release()
    (cluster.directory / "postgresql.conf").write_text("shared_buffers = plenty\n")
    with pytest.raises(SetupError, match=r"did not start: .*contains errors"):
        cluster.use()


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A machine with no programs on PATH, where `install(major)` adds a PostgreSQL."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(programs, "PACKAGE_FOLDERS", [f"{tmp_path}/*/bin"])

    def install(major):
        folder = tmp_path / str(major) / "bin"
        folder.mkdir(parents=True)
        for name in ("postgres", "initdb"):
            script(folder / name, f"echo '{name} (PostgreSQL) {major}.2'")
        return folder

    return install


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def test_a_cluster_gets_the_major_version_that_made_it(machine, tmp_path):
    _, fifteen, seventeen = machine(14), machine(15), machine(17)
    script(tmp_path / "apt-get", "exit 1")
    assert find_programs(None, None) == seventeen
    assert find_programs(None, 15) == fifteen
    with pytest.raises(SetupError, match=r"apt-get install -y postgresql-16$"):
        find_programs(None, 16)
    with pytest.raises(SetupError, match=r"LOOSE_ENDS_POSTGRES_BIN.*PostgreSQL 15"):
        find_programs(seventeen, 15)


def test_conda_forge_is_asked_once_when_the_machine_has_none(machine, tmp_path, monkeypatch):
    package = machine(16).parent
    monkeypatch.setattr(programs, "PACKAGE_FOLDERS", [])
    script(tmp_path / "micromamba", f'echo "$*" >> "{tmp_path}/asked"; /bin/cp -R "{package}" "$8"')
    assert programs.major_of(find_programs(None, 16)) == 16
    assert find_programs(None, None) == find_programs(None, 16)
    (asked,) = (tmp_path / "asked").read_text().splitlines()
    assert "--override-channels --channel conda-forge" in asked and asked.endswith("postgresql=16")
