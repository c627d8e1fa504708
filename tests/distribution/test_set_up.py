import os
import shutil
import subprocess
import sys

import pytest

from scripts import packages
from tests.support.installation import ROOT


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)

    def add(name, text):
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)

    add("apt-get", 'echo "$*" >> asked')
    return add


def test_a_missing_program_is_installed_where_that_needs_no_password(program, tmp_path):
    program("sudo", '[ "$1" = -n ] || exec "$@"')
    packages.install("Chromium", packages.apt("chromium"))
    assert (tmp_path / "asked").read_text() == "update\ninstall -y --no-upgrade chromium\n"


def test_otherwise_the_one_command_is_printed(program, tmp_path):
    program("sudo", '[ "$1" != -n ] && exec "$@"')
    with pytest.raises(SystemExit, match="    sudo apt-get install -y chromium"):
        packages.install("Chromium", "sudo apt-get install -y chromium")
    assert not (tmp_path / "asked").exists()


def test_the_demo_installs_only_the_server_and_the_tests_add_the_rest_once(tmp_path):
    for name in ("Makefile", "pyproject.toml", "requirements.lock"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    # These two stand in for the installer and the installed project. The first records what it is asked.
    programs = tmp_path / ".venv" / "bin"
    programs.mkdir(parents=True)
    for name, text in {"uv": '[ "$1" != pip ] || echo "$*" >> asked', "python": ""}.items():
        (programs / name).write_text(f"#!/bin/sh\n{text}\n")
        (programs / name).chmod(0o755)

    def installs(*targets):
        (tmp_path / "asked").write_text("")
        environment = {"PATH": f"{programs}:{os.environ['PATH']}", "PYTHON": sys.executable}
        for target in targets:
            subprocess.run(["make", target], cwd=tmp_path, env=environment, check=True)
        return [line.partition("/python ")[2] for line in (tmp_path / "asked").read_text().splitlines()]

    everything = ["--no-deps --requirement requirements.lock --editable ."]
    assert installs("demo", "demo") == ["--constraint requirements.lock --editable ."]
    assert installs("test", "demo", "test") == everything
    with (tmp_path / "requirements.lock").open("a") as lock:
        lock.write("# changed\n")
    assert installs("test") == everything
