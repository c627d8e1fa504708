"""The drill's own PostgreSQL and Redis."""

import os
import secrets
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import psutil
import redis

from drill.processes import DrillError, Process, family, free_port, wait_until
from loose_ends.core import environment
from loose_ends.core.db.embedded.cluster import DATABASE, ROLE, Cluster
from scripts.prepare_programs import find_redis


class PostgreSQL:
    """To the parts it is an external database: they have its URL, and never start it."""

    def __init__(self, folder: Path) -> None:
        self._cluster = Cluster(folder / "database", environment.folder("LOOSE_ENDS_POSTGRES_BIN"))
        self.url = f"postgresql://{ROLE}@/{DATABASE}?host={quote(str(self._cluster.socket_dir))}"

    @property
    def pid(self) -> int:
        return int((self._cluster.directory / "postmaster.pid").read_text().partition("\n")[0])

    def start(self) -> None:
        self._cluster.use()
        self._cluster.restart()

    def stop(self) -> None:
        self._cluster.release()

    def kill(self) -> None:
        # Held still first, so that it starts no backend that would be missed.
        psutil.Process(self.pid).suspend()
        for process in family(self.pid):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        wait_until(lambda: not self._cluster.is_running(), "PostgreSQL to die")


class Redis(Process):
    """It saves nothing, so it always comes back empty."""

    def __init__(self, folder: Path) -> None:
        program, port, password = find_redis(), free_port(), secrets.token_hex(16)
        if program is None:
            raise DrillError("Redis is missing. `make redis` prepares it.")
        options = ["--bind", "127.0.0.1", "--port", str(port), "--requirepass", password]
        super().__init__("redis", [program, *options, "--save", "", "--dir", str(folder)], folder, os.environ)
        self.port, self.url = port, f"redis://:{password}@127.0.0.1:{port}/0"

    def start(self) -> None:
        super().start()
        wait_until(self._answers, "Redis")

    def empty(self) -> None:
        with redis.Redis.from_url(self.url) as client:
            client.flushall()

    def _answers(self) -> bool:
        with suppress(redis.ConnectionError), redis.Redis.from_url(self.url) as client:
            return bool(client.ping())
        return False
