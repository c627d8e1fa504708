"""The drill itself, as `make drill` runs it, at a small size."""

import re
import subprocess
import sys

import pytest

from tests.support.installation import ROOT
from tests.support.migrated import copy_migrated_cluster

pytestmark = pytest.mark.full


def drill(folder, *options):
    copy_migrated_cluster(folder / "database")
    done = subprocess.run(
        [sys.executable, "-m", "drill", f"--keep-in={folder}", *options],
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=False,
    )
    print(done.stderr, done.stdout)
    return done.returncode, done.stdout


def test_every_promise_holds_through_one_of_each_fault(tmp_path):
    status, summary = drill(tmp_path, "--transactions=30", "--rounds=1", "--longest-outage=0.5")
    assert status == 0
    assert summary.split()[:2] == ["30", "transactions"]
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


def test_it_fails_when_start_succeeds_twice(tmp_path):
    status, summary = drill(tmp_path, "--transactions=6", "--rounds=0", "--sabotage")
    assert status == 1
    assert "FAIL  No effect happens twice" in summary and "pay is in the ledger 2 times" in summary
