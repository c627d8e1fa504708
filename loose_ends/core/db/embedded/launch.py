"""Runs one of PostgreSQL's programs on a cluster. They refuse to run as root."""

import os
import pwd
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

from loose_ends.core.errors import SetupError

# Inside this namespace root appears as an ordinary user who owns root's files, so nothing needs a chown.
UNSHARE = ("unshare", "--user", "--map-user=1000", "--map-group=1000")


def launch(
    program: Path, directory: Path, arguments: Sequence[str], *, log: IO[bytes], holding: IO[bytes]
) -> subprocess.Popen[bytes]:
    """Start `program -D directory`. It and its children keep the lock `holding` for as long as any lives."""
    prefix: Sequence[str] = ()
    identity: dict[str, Any] = {}
    path = str(directory)
    descriptor = os.open(directory, os.O_RDONLY)
    if os.geteuid() == 0:
        if directory.stat().st_uid == 0 and _can_unshare():
            prefix = UNSHARE
        else:
            owner = _hand_over(directory)
            identity = {"user": owner.st_uid, "group": owner.st_gid, "extra_groups": []}
            if sys.platform == "linux":
                # The account gets in through an open descriptor, so no folder above has to be loosened.
                path = f"/proc/self/fd/{descriptor}"
    try:
        return subprocess.Popen(
            [*prefix, program, "-D", path, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd="/",
            env={"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C"},
            pass_fds=(holding.fileno(), descriptor),
            # Ctrl-C must not reach the database before those who are still writing to it.
            start_new_session=True,
            **identity,
        )
    except OSError as error:
        raise SetupError(f"Cannot run {program} as an unprivileged user: {error.strerror}.") from error
    finally:
        os.close(descriptor)


def _can_unshare() -> bool:
    if not shutil.which("unshare"):
        return False
    return subprocess.run([*UNSHARE, "true"], capture_output=True, check=False).returncode == 0


def _hand_over(directory: Path) -> os.stat_result:
    """Give a cluster that root owns to an unprivileged account."""
    if directory.stat().st_uid == 0:
        account = _account()
        # The directory goes last: its owner is what says that the handover is complete.
        for path in (*directory.rglob("*"), directory):
            os.chown(path, account.pw_uid, account.pw_gid, follow_symlinks=False)
    return directory.stat()


def _account() -> pwd.struct_passwd:
    for name in ("postgres", "nobody"):
        try:
            return pwd.getpwnam(name)
        except KeyError:
            continue
    raise SetupError("PostgreSQL does not run as root, and there is no postgres or nobody account to run it.")
