"""The last process to let go of the embedded database stops it, so `serve` must outlive all the others."""

import subprocess
import sys

from loose_ends.core import file_locks
from loose_ends.ops.supervisor import _kill_group

# A killed process frees its memory before its locks, so the forked one outlives its parent.
FORKING = """
import fcntl, os, sys, time
if not os.fork():
    fcntl.flock(lock := open(sys.argv[1], "w"), fcntl.LOCK_SH)
    memory = b"x" * 2**28
    print(flush=True)
time.sleep(600)
"""


def test_a_killed_childs_forked_workers_hold_no_lock_afterwards(tmp_path):
    command = [sys.executable, "-c", FORKING, tmp_path / "lock"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, process_group=0) as child:
        child.stdout.readline()
        was_free = file_locks.is_free(tmp_path / "lock")
        _kill_group(child)
        assert (was_free, file_locks.is_free(tmp_path / "lock")) == (False, True)
