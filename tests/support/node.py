"""Run TypeScript files with Node, which `make node` installs."""

import os
import subprocess
from functools import cache

from harness.waiting import PATIENCE
from scripts.prepare_programs import CLIENT_JS, find_node, path_with_node

__all__ = ["CLIENT_JS", "node_command", "run", "run_node"]


@cache
def node_command():
    """Return the start of a command. Inside `client-js`, it imports `loose-ends-client` from the source."""
    node = find_node()
    assert node, "Node 22 is missing. `make node` installs it."
    return node, "--conditions=loose-ends-source", "--no-warnings"


def run(*command, cwd=CLIENT_JS, environment=None, patience=PATIENCE):
    """Run a program that must succeed, with Node and npm on its PATH, and return what it printed."""
    variables = os.environ | {"PATH": path_with_node()} | (environment or {})
    done = subprocess.run(
        command, cwd=cwd, env=variables, capture_output=True, text=True, timeout=patience, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_node(*arguments, **options):
    return run(*node_command(), *arguments, **options)
