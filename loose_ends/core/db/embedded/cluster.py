"""The embedded database: a private PostgreSQL cluster in the data directory.

Any number of processes share it through three file locks:

- `control` is held by whoever is starting or stopping the server.
- `users` is shared by every process that uses the database. The last to release it stops the server.
- `server` is inherited by PostgreSQL and all its backends, so it is free exactly when none is running.
"""

import atexit
import hashlib
import os
import shutil
import signal
import stat
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from psycopg import pq
from psycopg.conninfo import make_conninfo

from loose_ends.core import environment, file_locks
from loose_ends.core.db.embedded.launch import launch
from loose_ends.core.db.embedded.provision import find_programs
from loose_ends.core.errors import SetupError

ROLE = "loose_ends"
DATABASE = "postgres"
PORT = "5432"
SOCKET = f".s.PGSQL.{PORT}"
LONGEST_SOCKET_PATH = 103  # macOS; Linux allows 107.
START_SECONDS = 300  # Recovery after a crash replays the write-ahead log first.
STOP_SECONDS = 60

SERVER_SETTINGS = {
    # The only way in is a socket inside the cluster's own 0700 directory.
    "listen_addresses": "",
    "unix_socket_directories": ".",
    "port": PORT,
    "max_connections": "200",
    "fsync": "on",
    "synchronous_commit": "on",
    "full_page_writes": "on",
    "timezone": "UTC",
    "jit": "off",
    # Evidence must not reach the log. Even an error's first line can quote a value, so errors go to
    # the client alone; `log` ranks above `error` here and keeps start-up, recovery and crashes.
    "log_min_messages": "log",
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
    "log_statement": "none",
    "log_checkpoints": "off",
}


class Cluster:
    def __init__(self, data_dir: Path, given_programs: Path | None = None) -> None:
        self.data_dir = data_dir
        self.directory = data_dir / "postgres"
        self.log = data_dir / "postgres.log"
        self._given_programs = given_programs
        self._control = data_dir / "postgres-control.lock"
        self._users = data_dir / "postgres-users.lock"
        self._server = data_dir / "postgres-server.lock"
        self._users_lock: BinaryIO | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._threads = threading.Lock()

    @property
    def socket_dir(self) -> Path:
        """Return the cluster's directory, or a short symlink to it if libpq cannot use the real path."""
        path = os.fsencode(self.directory / SOCKET)
        # Socket paths have a length limit, and libpq splits a host on commas.
        if len(path) <= LONGEST_SOCKET_PATH and b"," not in path and path.isascii():
            return self.directory
        return Path(f"/tmp/loose-ends-{os.geteuid()}") / hashlib.sha256(path).hexdigest()[:24]

    def django_settings(self) -> dict[str, Any]:
        return {"NAME": DATABASE, "USER": ROLE, "HOST": str(self.socket_dir), "PORT": PORT, "OPTIONS": {}}

    def programs(self) -> Path:
        version = self.directory / "PG_VERSION"
        return find_programs(self._given_programs, int(version.read_text()) if version.exists() else None)

    def use(self) -> None:
        """Start the server if needed, and keep it running until this process exits or calls `release`."""
        with self._threads:
            if self._users_lock:
                return
            try:
                self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
                control = file_locks.lock(self._control)
            except OSError as error:
                raise environment.unusable_data_dir(self.data_dir, error) from error
            with control:
                self._users_lock = file_locks.lock(self._users, shared=True)
                atexit.register(self.release)
                try:
                    self._start()
                except BaseException:
                    self._release_and_stop_if_unused()
                    raise

    def release(self) -> None:
        """Stop using the server, and stop it if no other process does."""
        with self._threads, suppress(FileNotFoundError):
            if self._users_lock:
                with file_locks.lock(self._control):
                    self._release_and_stop_if_unused()

    def is_running(self) -> bool:
        if self._process:
            self._process.poll()
        with file_locks.lock(self._control):
            self._link_socket()  # A /tmp cleaner may have removed the link.
            return not file_locks.is_free(self._server)

    def restart(self) -> None:
        """Start the server again after it died while in use."""
        with file_locks.lock(self._control):
            self._start()

    def _release_and_stop_if_unused(self) -> None:
        if self._users_lock:
            self._users_lock.close()
            self._users_lock = None
        if file_locks.is_free(self._users):
            self._stop()

    def _start(self) -> None:
        """Wait until a server answers. Start one if none is running, or once a stopping one has exited."""
        self._link_socket()
        deadline = time.monotonic() + START_SECONDS
        launched = False
        while not self._accepts_connections():
            if server := file_locks.try_lock(self._server):
                with server:
                    if launched:
                        raise self._failure("did not start")
                    self._launch(server)
                    launched = True
            if time.monotonic() > deadline:
                raise self._failure(f"did not answer within {START_SECONDS} seconds")
            time.sleep(0.02)

    def _launch(self, server: BinaryIO) -> None:
        programs = self.programs()
        with os.fdopen(os.open(self.log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as log:
            if not self.directory.exists():
                self._create(programs, log, server)
            # We hold the `server` lock, so these files are stale. PostgreSQL would refuse to start if their
            # pid belonged to a zombie or to another process.
            for name in ("postmaster.pid", f"{SOCKET}.lock"):
                (self.directory / name).unlink(missing_ok=True)
            options = [f"--{name}={value}" for name, value in SERVER_SETTINGS.items()]
            self._process = launch(programs / "postgres", self.directory, options, log=log, holding=server)

    def _create(self, programs: Path, log: BinaryIO, server: BinaryIO) -> None:
        """Run initdb in a temporary folder and rename it, so that a kill never leaves half a cluster."""
        draft = self.data_dir / "postgres.new"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(mode=0o700)
        options = [f"--username={ROLE}", "--auth=trust", "--encoding=UTF8", "--data-checksums"]
        # The C collation does not depend on system libraries, so upgrading them cannot corrupt an index.
        # A UTF-8 character type, where there is one, lets search fold the case of any alphabet.
        for ctype in ("C.UTF-8", "en_US.UTF-8", "C"):
            locale = ["--locale=C", f"--lc-ctype={ctype}"]
            if launch(programs / "initdb", draft, options + locale, log=log, holding=server).wait() == 0:
                draft.rename(self.directory)
                return
        raise self._failure("could not be created")

    def _stop(self) -> None:
        if not file_locks.is_free(self._server):
            with suppress(FileNotFoundError, ProcessLookupError, ValueError):
                pid = int((self.directory / "postmaster.pid").read_text().partition("\n")[0])
                os.kill(pid, signal.SIGINT)
                file_locks.is_free(self._server, seconds=STOP_SECONDS)
        if self._process:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(1)
        if self.socket_dir != self.directory:
            self.socket_dir.unlink(missing_ok=True)

    def _accepts_connections(self) -> bool:
        address = make_conninfo(
            host=str(self.socket_dir), port=PORT, user=ROLE, dbname=DATABASE, connect_timeout=3
        )
        return pq.PGconn.ping(address.encode()) == pq.Ping.OK

    def _link_socket(self) -> None:
        link = self.socket_dir
        if link == self.directory:
            return
        link.parent.mkdir(mode=0o700, exist_ok=True)
        found = link.parent.lstat()
        if found.st_uid != os.geteuid() or not stat.S_ISDIR(found.st_mode) or found.st_mode & 0o077:
            raise SetupError(
                f"{link.parent} is not private. Remove it, or use a shorter LOOSE_ENDS_DATA_DIR."
            )
        if not link.is_symlink():
            link.symlink_to(self.directory)

    def _failure(self, what: str) -> SetupError:
        lines = self.log.read_text(errors="replace").splitlines()[-8:] if self.log.exists() else []
        causes = [line for line in lines if any(word in line for word in ("FATAL", "PANIC", "error:"))]
        last = (causes or lines or ["no output"])[-1].strip()
        return SetupError(f"The embedded PostgreSQL {what}: {last} (see {self.log})")
