"""The web server where workers are not forked: macOS, and Linux from Python 3.14."""

import sys

import pytest
import requests

from tests.support.installation import Installation, alive, wait_until
from tests.support.sizes import size

pytestmark = pytest.mark.full

LAUNCHER = """
import multiprocessing
from loose_ends.ops.cli import main

if __name__ == "__main__":
    multiprocessing.set_start_method({method!r})
    main()
"""


@pytest.mark.parametrize("method", size(small=["spawn"], full=["spawn", "forkserver"]))
def test_workers_that_are_not_forked_serve_are_replaced_and_stop(tmp_path, method):
    launcher = tmp_path / "launcher.py"
    launcher.write_text(LAUNCHER.format(method=method))

    def workers():
        return [each for each in site.processes() if "--multiprocessing-fork" in each.cmdline()]

    with Installation(tmp_path, command="web", executable=(sys.executable, launcher)).start() as site:
        headers = {"Authorization": f"Bearer {site.add('agent', 'billing')['token']}"}
        handoff = {"key": "k", "title": "The charge timed out"}
        answer = requests.post(f"{site.url}/api/v1/escalations", json=handoff, headers=headers)
        assert answer.status_code == 201
        assert answer.json()["url"].startswith(f"{site.url}/")

        [worker] = workers()
        worker.kill()
        wait_until(lambda: not alive([worker]), "the worker to end")
        site.wait_until_healthy()
        processes = site.processes()
        assert site.stop() == 0
        wait_until(lambda: not alive(processes), "every process and PostgreSQL to end")
        assert "Traceback" not in site.output
