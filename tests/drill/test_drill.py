"""The drill itself, as `make drill` runs it, at a small size."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.installation import ROOT
from tests.support.migrated import copy_migrated_cluster

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def drills(tmp_path_factory):
    """Both run at once, so that they share their waits."""
    options = {
        "faults": ["--transactions=18", "--rounds=1", "--longest-outage=0.5"],
        "sabotage": ["--transactions=6", "--rounds=0", "--sabotage"],
    }
    with ThreadPoolExecutor() as pool:
        yield {
            name: pool.submit(drill, tmp_path_factory.mktemp(name), *each) for name, each in options.items()
        }


def drill(folder, *options):
    copy_migrated_cluster(folder / "database")
    command = [sys.executable, "-m", "drill", f"--keep-in={folder}", *options]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


def ending(run):
    done = run.result()
    print(done.stderr, done.stdout)
    return done.returncode, done.stdout


def test_every_promise_holds_through_one_of_each_fault(drills):
    status, summary = ending(drills["faults"])
    assert status == 0
    assert summary.split()[:2] == ["18", "transactions"]
    for counted in (
        "handoffs",
        "effects",
        "decisions",
        "verified",
        "calls",
        "faults",
        "orders each",
        "mails",
        "chat",
        "incidents",
    ):
        assert re.search(rf"^ok .*[:,] [1-9]\d* {counted}", summary, re.MULTILINE)
    for struck in ("restore (1)", "answer lost (", "delivered late (", "full disk 2", "wrong clock 5"):
        assert struck in " ".join(summary.split())


def test_it_fails_when_start_succeeds_twice(drills):
    status, summary = ending(drills["sabotage"])
    assert status == 1
    assert "FAIL  No effect happens twice" in summary and "pay is in the ledger 2 times" in summary
