"""The installation being measured, which is `serve` with two web processes, and a client for its API."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg
import requests

from harness.installation import Installation
from harness.loopback import session
from harness.processes import megabytes


class Caller:
    """Calls the API with one token, and raises on any error."""

    def __init__(self, url: str, token: str) -> None:
        self.url, self.token = f"{url}/api/v1", token
        self._session = session()
        self._session.headers["Authorization"] = f"Bearer {token}"

    def __call__(self, method: str, path: str, body: Any = None) -> Any:
        answer = self._session.request(method, self.url + path, json=body, timeout=60)
        if not answer.ok:
            raise RuntimeError(f"{method} {path} answered {answer.status_code}: {answer.text}")
        return answer.json()


class Site(Installation):
    def __init__(self, folder: Path) -> None:
        environment = {"LOOSE_ENDS_CALLBACK_ALLOW": "127.0.0.1"}
        super().__init__(folder.resolve(), arguments=["--workers=2"], environment=environment)

    @contextmanager
    def database(self) -> Iterator[psycopg.Connection[Any]]:
        """Connect to PostgreSQL, starting it for the length of the block if it is not running."""
        with self.postgresql, self.connect() as connection:
            yield connection

    def signed_in(self, email: str, password: str) -> requests.Session:
        browser, url = session(), f"{self.url}/accounts/login/"
        (token,) = set(re.findall(r'name="csrfmiddlewaretoken" value="(\w+)"', browser.get(url).text))
        browser.post(url, {"login": email, "password": password, "csrfmiddlewaretoken": token})
        if "sessionid" not in browser.cookies:
            raise RuntimeError(f"{email} could not sign in.")
        return browser

    def megabytes(self) -> dict[str, float]:
        """Return the memory (PSS) of PostgreSQL and of all the other processes."""
        database = set(self.postgresql.processes())
        return {"database": megabytes(database), "application": megabytes(set(self.processes()) - database)}
