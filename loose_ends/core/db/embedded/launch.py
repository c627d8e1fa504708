"""Starting PostgreSQL's programs on a cluster, as an unprivileged user because they refuse to run as root."""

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
    """Start `program -D directory`. The lock `holding` stays held until it and all its children exit."""
    prefix: Sequence[str] = ()
    identity: dict[str, Any] = {}
    path = str(directory)
    descriptor = os.open(directory, os.O_RDONLY)
    if os.geteuid() == 0:
        if directory.stat().st_uid == 0 and _can_unshare():
            prefix = UNSHARE
        else:
            owner = _chown_from_root(directory)
            identity = {"user": owner.st_uid, "group": owner.st_gid, "extra_groups": []}
            if sys.platform == "linux":
                # Reach the directory by its open descriptor, so that no parent folder's permissions change.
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
            # Ctrl-C must not reach the database before the processes that are still writing to it.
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


def _chown_from_root(directory: Path) -> os.stat_result:
    """Chown a cluster that root owns to an unprivileged account, and return the directory's stat."""
    if directory.stat().st_uid == 0:
        account = _account()
        # Change the directory last, so that an interrupted run is repeated.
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
