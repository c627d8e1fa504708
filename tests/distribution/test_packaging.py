"""The two wheels, alone and side by side."""

import io
import re
import shutil
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest
import requests

from tests.distribution.wheels import OUTSIDE_THE_CHECKOUT, Environment, build_wheel
from tests.support.installation import ROOT, Installation
from tests.support.migrated import copy_migrated_cluster

FIRST_RELEASE = "215a1bb"
BUNDLED, SEPARATE = "loose_ends/client/loose_ends_client", "loose_ends_client"
AGENT = """
import loose_ends_client
from loose_ends_client.testing import fake_loose_ends

client = loose_ends_client.LooseEnds(journal=":memory:")
with fake_loose_ends(client):
    assert client.escalate("key", "title").state == "open"
print(*loose_ends_client.__path__)
"""
SERVER = "import loose_ends.ops.cli, loose_ends_client.rules; print(*loose_ends_client.__path__)"
TRAP = """
import os
if "FORBID_SEPARATE_CLIENT" in os.environ:
    raise SystemExit("A server process imported the separately installed client.")
"""
SPAWNING = """
import multiprocessing
from loose_ends.ops.cli import main

if __name__ == "__main__":
    multiprocessing.set_start_method("spawn")
    main()
"""


@pytest.fixture(scope="module")
def client_wheel(tmp_path_factory):
    """A client of another version, which exits if it is imported while FORBID_SEPARATE_CLIENT is set."""
    folder = tmp_path_factory.mktemp("client-wheel")
    source = shutil.copytree(ROOT / "client", folder / "source")
    project = source / "pyproject.toml"
    project.write_text(re.sub(r'(?m)^version = ".*"', 'version = "99"', project.read_text()))
    with (source / "loose_ends_client/__init__.py").open("a") as file:
        file.write(TRAP)
    return build_wheel(source, folder)


@pytest.fixture(scope="module")
def both(tmp_path_factory, server_wheel, client_wheel):
    environment = Environment(tmp_path_factory.mktemp("both"))
    environment.install(server_wheel, client_wheel)
    return environment


def client_used_by(program, environment):
    done = environment.python("-c", program)
    assert done.returncode == 0, done.stderr
    return str(Path(done.stdout.strip()).relative_to(environment.site))


def files_of(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return set(archive.namelist())


def test_no_file_is_in_both_wheels(server_wheel, client_wheel):
    server, client = files_of(server_wheel), files_of(client_wheel)
    assert not server & client
    bundled = {name.removeprefix("loose_ends/client/") for name in server if name.startswith(BUNDLED)}
    assert bundled == {name for name in client if name.startswith(f"{SEPARATE}/")}


def test_the_server_wheel_has_its_packages_and_every_asset(server_wheel):
    files = files_of(server_wheel)
    top = {name.partition("/")[0] for name in files if ".dist-info/" not in name}
    assert top == {"escalations", "loose_ends", "transactions", "reviewers", "loose_ends_bundled_client.pth"}
    for assets in ("static", "templates"):
        expected = {f"loose_ends/{path.relative_to(ROOT)}" for path in (ROOT / assets).rglob("*.*")}
        assert {name for name in files if name.startswith(f"loose_ends/{assets}/")} == expected


@pytest.mark.full
def test_side_by_side_an_agent_gets_the_client_wheel_and_the_server_its_own_copy(both):
    assert client_used_by(AGENT, both) == SEPARATE
    assert client_used_by(SERVER, both) == BUNDLED


@pytest.mark.full
def test_the_server_refuses_to_load_after_another_copy_of_the_client(both):
    done = both.python("-c", "import loose_ends_client, escalations.project.settings")
    assert done.returncode == 1 and "needs its own copy of loose_ends_client" in done.stderr


@pytest.mark.full
@pytest.mark.parametrize(
    "command",
    [
        "-m django check --settings escalations.project.settings",
        "-m django check --settings loose_ends.config.settings",
        "-m escalations.project.wsgi",
        "-m celery -A escalations.project.celery report",
        # `python -m` would wait for a job, so this only imports the apprise runner.
        "-c __import__('escalations.notifications.apprise_runner.__main__')",
    ],
)
def test_no_way_of_starting_the_server_imports_the_other_client(both, tmp_path, command):
    done = both.python(*command.split(), FORBID_SEPARATE_CLIENT="1", LOOSE_ENDS_DATA_DIR=str(tmp_path))
    assert done.returncode == 0, done.stderr


@pytest.mark.full
def test_the_wheel_serves_its_pages_and_styles_from_spawned_workers(both, tmp_path):
    (tmp_path / "launcher.py").write_text(SPAWNING)
    with Installation(
        tmp_path,
        command="web",
        executable=(both.bin / "python", tmp_path / "launcher.py"),
        environment=OUTSIDE_THE_CHECKOUT | {"FORBID_SEPARATE_CLIENT": "1"},
    ) as site:
        copy_migrated_cluster(site.data_dir)
        page = requests.get(site.start().url)
        assets = re.findall(r'"(/static/[^"]+)"', page.text)
        assert page.status_code == 200 and any(".css" in asset for asset in assets)
        assert {requests.get(site.url + asset).status_code for asset in assets} == {200}
        assert site.stop() == 0
        assert site.postgres() is None


@pytest.mark.full
def test_uninstalling_either_wheel_leaves_the_other_working(tmp_path, server_wheel, client_wheel):
    environment = Environment(tmp_path)
    environment.install(server_wheel, client_wheel)
    environment.uninstall("loose-ends-client")
    assert client_used_by(SERVER, environment) == client_used_by(AGENT, environment) == BUNDLED
    environment.install(client_wheel)
    environment.uninstall("loose-ends")
    assert client_used_by(AGENT, environment) == SEPARATE


@pytest.mark.full
def test_upgrading_both_wheels_of_the_first_release_works_in_either_order(
    tmp_path, server_wheel, client_wheel
):
    source = tmp_path / "source"
    archived = subprocess.check_output(["git", "archive", FIRST_RELEASE], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archived)) as archive:
        archive.extractall(source)
    released = [build_wheel(source, tmp_path), build_wheel(source / "client", tmp_path)]
    environment = Environment(tmp_path / "environment")

    # Removing the old server also deletes loose_ends_client/, which it owned. The bundled copy takes over.
    for order, for_agents in (
        ((server_wheel, client_wheel), SEPARATE),
        ((client_wheel, server_wheel), BUNDLED),
    ):
        environment.uninstall("loose-ends", "loose-ends-client")
        environment.install(*released)
        for wheel in order:
            environment.install(wheel)
        assert client_used_by(SERVER, environment) == BUNDLED
        assert client_used_by(AGENT, environment) == for_agents
