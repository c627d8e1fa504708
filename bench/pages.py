"""Measures how long pages take for a manager of every queue, and the memory used during an export."""

import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import requests

from bench.samples import FIRST_ORDER, MANAGER, Team
from bench.site import Site

_WARM_UP = 10
_ROWS_BETWEEN_READINGS = 10_000


@dataclass(frozen=True)
class Export:
    rows: int
    seconds: float
    # The application's megabytes, as the rows arrived.
    memory: list[float]


def fetchers(site: Site, team: Team, size: int) -> dict[str, Callable[[], float]]:
    """Return a function for each page, which fetches the page once and returns the seconds taken."""
    browser, chance = site.signed_in(MANAGER, team.manager["password"]), random.Random(1)
    with site.database() as database:
        ids = [pk for (pk,) in database.execute("SELECT id FROM escalations_escalation ORDER BY id")]
    today = datetime.now(UTC).date()

    def fetch(path: str, showing: str) -> float:
        started = time.perf_counter()
        answer = browser.get(site.url + path, allow_redirects=False)
        seconds = time.perf_counter() - started
        if answer.status_code != requests.codes.ok or showing not in answer.text:
            raise RuntimeError(f"{path} answered {answer.status_code} without “{showing}”.")
        return seconds

    return {
        "Inbox": lambda: fetch("/", "Next page"),
        "Escalation page": lambda: fetch(f"/escalations/{chance.choice(ids)}", "Charge the card"),
        "Search by reference": lambda: fetch(f"/?q=order-{FIRST_ORDER + chance.randrange(size)}", ">1 found"),
        "90-day report": lambda: fetch(f"/reports?from={today - timedelta(days=89)}&to={today}", "Arrived"),
    }


def timings(fetch: Callable[[], float], count: int) -> Iterator[float]:
    for number in range(_WARM_UP + count):
        seconds = fetch()
        if number >= _WARM_UP:
            yield seconds


def export(site: Site, team: Team) -> Export:
    browser = site.signed_in(MANAGER, team.manager["password"])
    rows, memory, started = -1, [], time.monotonic()
    url, token = f"{site.url}/api/v1/exports/escalations.csv", f"Bearer {team.manager['token']}"
    with browser.get(url, headers={"Authorization": token}, stream=True) as answer:
        answer.raise_for_status()
        for rows, _ in enumerate(answer.iter_lines(2**16)):
            if rows % _ROWS_BETWEEN_READINGS == 1:
                memory.append(site.megabytes()["application"])
    return Export(rows, time.monotonic() - started, memory)
