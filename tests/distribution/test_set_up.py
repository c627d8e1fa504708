import pytest

from scripts import packages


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
    assert (tmp_path / "asked").read_text() == "update\ninstall -y chromium\n"


def test_otherwise_the_one_command_is_printed(program, tmp_path):
    program("sudo", '[ "$1" != -n ] && exec "$@"')
    with pytest.raises(SystemExit, match="    sudo apt-get install -y chromium"):
        packages.install("Chromium", "sudo apt-get install -y chromium")
    assert not (tmp_path / "asked").exists()
