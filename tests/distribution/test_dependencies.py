"""pyproject.toml declares what is imported, and requirements.lock agrees with it."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions, requires

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.installation import ROOT

SERVER = tomllib.loads((ROOT / "pyproject.toml").read_text())
CLIENT = tomllib.loads((ROOT / "client/pyproject.toml").read_text())["project"]
CLIENT_EXTRAS = [line for extra in CLIENT["optional-dependencies"].values() for line in extra]
SERVER_NEEDS = SERVER["project"]["dependencies"]
DEVELOPMENT_NEEDS = SERVER_NEEDS + SERVER["dependency-groups"]["dev"]
SERVER_PACKAGES = ["escalations", "loose_ends", "reviewers", "transactions"]
LOCK = [line for line in (ROOT / "requirements.lock").read_text().splitlines() if not line.startswith("#")]


def applies(requirement, **environment):
    return not requirement.marker or requirement.marker.evaluate({"extra": ""} | environment)


def pins(**environment):
    found = [pin for pin in map(Requirement, LOCK) if applies(pin, **environment)]
    return {canonicalize_name(pin.name): str(pin.specifier).removeprefix("==") for pin in found}


def names(requirements):
    return {canonicalize_name(Requirement(str(each)).name) for each in requirements}


def with_dependencies(lines):
    """Return these requirements, and all that the installed packages require in turn."""
    found, waiting = set(), list(map(Requirement, lines))
    while waiting:
        if (requirement := waiting.pop()) not in found:
            found.add(requirement)
            for needed in map(Requirement, requires(requirement.name) or ()):
                if any(applies(needed, extra=extra) for extra in ("", *requirement.extras)):
                    waiting.append(needed)
    return found


def undeclared_imports(paths, declared):
    imported = set()
    for path in paths:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    imported -= {*sys.stdlib_module_names, *SERVER_PACKAGES, "loose_ends_client"}
    assert imported
    providers = packages_distributions()
    return {module for module in imported if not names(providers[module]) & names(declared)}


def test_the_lock_holds_only_exact_versions():
    assert [line for line in LOCK if not re.fullmatch(r"[a-z0-9-]+==[\w.]+( ; [^/]+)?", line)] == []


@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13", "3.14"])
def test_the_lock_is_within_every_declared_range(python):
    locked = pins(python_version=python, python_full_version=f"{python}.0")
    for wanted in map(Requirement, DEVELOPMENT_NEEDS + CLIENT["dependencies"] + CLIENT_EXTRAS):
        version = locked.get(canonicalize_name(wanted.name))
        assert version and version in wanted.specifier, (
            f"The lock does not satisfy {wanted}. Run `make lock`."
        )


def test_the_lock_has_every_package_that_is_needed_and_no_other():
    assert names(with_dependencies(DEVELOPMENT_NEEDS)) == set(pins()), "Run `make lock`."


def test_the_server_declares_what_it_imports():
    paths = [path for package in SERVER_PACKAGES for path in (ROOT / package).rglob("*.py")]
    assert undeclared_imports(paths, SERVER_NEEDS) == set()
    assert set(CLIENT["dependencies"]) <= set(SERVER_NEEDS), "The server's wheel includes the client."


def test_the_client_declares_what_it_imports():
    paths = set((ROOT / "client/loose_ends_client").rglob("*.py"))
    adapters = {path for path in paths if "runtimes" in path.relative_to(ROOT).parts}
    postgres = {path for path in paths if path.name == "journal_session.py"}
    assert undeclared_imports(paths - adapters - postgres, CLIENT["dependencies"]) == set()
    assert undeclared_imports(postgres, CLIENT["optional-dependencies"]["postgres"]) == set()
    # An adapter also uses the libraries that its runtime's API is made of, such as pydantic.
    assert undeclared_imports(adapters, with_dependencies(CLIENT["dependencies"] + CLIENT_EXTRAS)) == set()


def test_a_server_gets_time_zones_and_no_development_tool():
    installed = names(with_dependencies(SERVER_NEEDS))
    assert "tzdata" in installed
    assert not installed & {"time-machine", "langchain", "temporalio", "playwright", "mypy", "pytest"}
