"""The installation under measurement: `serve` with two web processes, and ways into it."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psycopg
import requests

from drill.processes import ROOT, family, free_port, weight_of
from loose_ends.core.db.embedded.cluster import DATABASE, PORT, ROLE, Cluster

_PATIENCE = 600


@contextmanager
def server(
    command: list[Any], environment: Mapping[str, str], log: Path, ready: str
) -> Iterator[subprocess.Popen[bytes]]:
    """Runs the command for the length of the block, which begins once the URL `ready` answers."""
    with log.open("ab") as output:
        process = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + _PATIENCE
        while not _answers(ready):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.2)
        yield process
    finally:
        process.terminate()
        process.wait()


def _answers(url: str) -> bool:
    with suppress(requests.RequestException):
        return session().get(url, timeout=10).ok
    return False


def session() -> requests.Session:
    direct = requests.Session()
    direct.trust_env = False
    return direct


class Caller:
    """The API, with one token."""

    def __init__(self, url: str, token: str) -> None:
        self.url, self.token = f"{url}/api/v1", token
        self._session = session()
        self._session.headers["Authorization"] = f"Bearer {token}"

    def __call__(self, method: str, path: str, body: Any = None) -> Any:
        answer = self._session.request(method, self.url + path, json=body, timeout=60)
        if not answer.ok:
            raise RuntimeError(f"{method} {path} answered {answer.status_code}: {answer.text}")
        return answer.json()


class Site:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.cluster = Cluster(self.folder / "data")
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("LOOSE_ENDS_")}
        self._environment = inherited | {
            "LOOSE_ENDS_DATA_DIR": str(self.cluster.data_dir),
            "LOOSE_ENDS_CALLBACK_ALLOW": "127.0.0.1",
        }
        self._manage = [sys.executable, str(ROOT / "manage.py")]
        self._serve: subprocess.Popen[bytes] | None = None

    @contextmanager
    def serving(self) -> Iterator[None]:
        command = [*self._manage, "serve", f"--port={self.port}", "--workers=2"]
        with server(command, self._environment, self.folder / "serve.log", f"{self.url}/healthz") as process:
            self._serve = process
            yield

    def add(self, kind: str, *arguments: str) -> dict[str, str]:
        command = [*self._manage, f"add-{kind}", *arguments]
        added: dict[str, str] = json.loads(subprocess.check_output(command, env=self._environment))
        return added

    @contextmanager
    def database(self) -> Iterator[psycopg.Connection[Any]]:
        """Starts PostgreSQL for the length of the block, unless it is running."""
        self.cluster.use()
        try:
            host = str(self.cluster.socket_dir)
            with psycopg.connect(host=host, port=PORT, user=ROLE, dbname=DATABASE, autocommit=True) as opened:
                yield opened
        finally:
            self.cluster.release()

    def signed_in(self, email: str, password: str) -> requests.Session:
        browser, url = session(), f"{self.url}/accounts/login/"
        (token,) = set(re.findall(r'name="csrfmiddlewaretoken" value="(\w+)"', browser.get(url).text))
        browser.post(url, {"login": email, "password": password, "csrfmiddlewaretoken": token})
        if "sessionid" not in browser.cookies:
            raise RuntimeError(f"{email} could not sign in.")
        return browser

    def megabytes(self) -> dict[str, float]:
        """The proportional set size of the running `serve`, for PostgreSQL and for all the rest."""
        assert self._serve
        postgres = int((self.cluster.directory / "postmaster.pid").read_text().partition("\n")[0])
        database = set(family(postgres))
        return {
            "database": weight_of(database),
            "application": weight_of(set(family(self._serve.pid)) - database),
        }
