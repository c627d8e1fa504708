"""A private PostgreSQL, PgBouncer and Redis."""

import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import psutil
import psycopg
import redis

from harness.loopback import free_port, listens
from harness.processes import Process, alive, family, kill_together
from harness.waiting import HarnessError, wait_until
from loose_ends.core import environment
from loose_ends.core.db.embedded.cluster import DATABASE, ROLE, Cluster
from loose_ends.core.db.embedded.launch import UNSHARE
from scripts.prepare_programs import find_pgbouncer, find_redis


class PostgreSQL:
    """The embedded cluster of a data directory. To a process that is given its URL it is an external one."""

    def __init__(self, data_dir: Path) -> None:
        self.cluster = Cluster(data_dir.resolve(), environment.folder("LOOSE_ENDS_POSTGRES_BIN"))

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *failure: object) -> None:
        self.stop()

    def url(self, user: str = ROLE, database: str = DATABASE) -> str:
        return f"postgresql://{user}@/{database}?host={quote(str(self.cluster.socket_dir))}"

    def connect(self, user: str = ROLE, database: str = DATABASE) -> psycopg.Connection[Any]:
        return psycopg.connect(self.url(user, database), autocommit=True)

    def start(self) -> None:
        """Start the server, start it again after a kill, or share it if it is running."""
        self.cluster.use()
        self.cluster.restart()

    def stop(self) -> None:
        """Stop the server, unless another process is using it."""
        self.cluster.release()

    def kill(self) -> None:
        kill_together(self.processes)
        wait_until(lambda: not self.cluster.is_running(), "PostgreSQL to die")

    def postmaster(self) -> psutil.Process | None:
        with suppress(FileNotFoundError, ValueError, psutil.NoSuchProcess):
            pid, _, started = (self.cluster.directory / "postmaster.pid").read_text().splitlines()[:3]
            process = psutil.Process(int(pid))
            # The file outlives a killed server, whose pid may have gone to a later process.
            if process.name() == "postgres" and process.create_time() < int(started) + 2 and alive([process]):
                return process
        return None

    def processes(self) -> list[psutil.Process]:
        postmaster = self.postmaster()
        return family(postmaster.pid) if postmaster else []


class PgBouncer(Process):
    """A pooler in front of `postgresql`, with a few sessions for `user` in each database, used in turn."""

    def __init__(self, folder: Path, postgresql: PostgreSQL, user: str, mode: str = "transaction") -> None:
        if not (program := find_pgbouncer()):
            raise HarnessError("PgBouncer is missing. `make pgbouncer` installs it.")
        self.port, self._user = free_port(), user
        # In session mode a client keeps its session, and a backup needs four at once.
        sessions = 3 if mode == "transaction" else 6
        configuration = folder / f"pgbouncer-{mode}.ini"
        configuration.write_text(
            f"[databases]\n* = host={postgresql.cluster.socket_dir} user={user}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            f"auth_type = any\npool_mode = {mode}\ndefault_pool_size = {sessions}\nserver_round_robin = 1\n"
        )
        # Like PostgreSQL, it does not run as root.
        prefix = UNSHARE if os.geteuid() == 0 else ()
        super().__init__([*prefix, program, configuration], configuration.with_suffix(".log"), cwd=folder)

    def start(self, until: Callable[[], object] | None = None) -> Self:
        return super().start(until or (lambda: listens(self.port)))

    def url(self, database: str) -> str:
        return f"postgresql://{self._user}@127.0.0.1:{self.port}/{database}"


class Redis(Process):
    """A Redis server that saves nothing, so it is empty after every start."""

    def __init__(self, folder: Path, *, password: str = "", detached: bool = False) -> None:
        if not (program := find_redis()):
            raise HarnessError("Redis is missing. `make redis` installs it.")
        self.port, password = free_port(), password or secrets.token_hex(16)
        self.url = f"redis://:{password}@127.0.0.1:{self.port}/0"
        options = ["--bind", "127.0.0.1", "--port", self.port, "--requirepass", password, "--save", ""]
        super().__init__([program, *options], folder / "redis.log", cwd=folder, detached=detached)

    def start(self, until: Callable[[], object] | None = None) -> Self:
        return super().start(until or self._answers)

    def empty(self) -> None:
        with redis.Redis.from_url(self.url) as client:
            client.flushall()

    def _answers(self) -> bool:
        with suppress(redis.ConnectionError), redis.Redis.from_url(self.url) as client:
            return bool(client.ping())
        return False
