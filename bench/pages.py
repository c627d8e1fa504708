"""Measures how long pages take for a manager of every queue, and the memory used during an export."""

import random
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from urllib.parse import urlencode

import requests

from bench.rare import rare_filters
from bench.samples import FIRST_ORDER, MANAGER, Team
from bench.site import Site

Fetch = Callable[[], float]

_WARM_UP = 10
_WARM_UP_IN_TURNS = 3
_PAGE, _MOST_COUNTED, _MOST_IN_A_BATCH = 50, 10_000, 2000
# What the pages must show is worked out from the transactions, and not from the copies that they read.
_OPEN = """
    escalations_escalation own JOIN transactions_transaction paid ON paid.id = own.transaction_id
    WHERE state <> 'closed'"""
_EUROS = "sum(paid.amount_value) FILTER (WHERE paid.amount_currency = 'EUR')"
_TOTALS = f"""
    SELECT cause, count(*), {_EUROS}, count(*) FILTER (WHERE verdict_reason = 'already_applied')
    FROM {_OPEN} GROUP BY cause ORDER BY 4 DESC, cause"""
_LARGEST = f"""
    SELECT own.id FROM {_OPEN} ORDER BY nullif(paid.amount_currency, ''), paid.amount_value DESC, own.id
    LIMIT {_PAGE}"""
_ROWS_BETWEEN_READINGS = 10_000


@dataclass(frozen=True)
class Export:
    rows: int
    seconds: float
    # The application's megabytes, as the rows arrived.
    memory: list[float]


class Pages:
    """Makes functions that each fetch one page, check what it shows, and return the seconds taken."""

    def __init__(self, site: Site, team: Team, size: int) -> None:
        self._site, self._size = site, size
        self._browser = site.signed_in(MANAGER, team.manager["password"])
        self.inbox: Fetch = partial(self._fetch, "/", "Next page", rows=_PAGE)

    def everyday(self) -> dict[str, Fetch]:
        """Return the pages whose time must not grow with the database."""
        chance = random.Random(1)
        with self._site.database() as database:
            ids = [pk for (pk,) in database.execute("SELECT id FROM escalations_escalation ORDER BY id")]
        return {
            "Inbox": self.inbox,
            "Escalation page": lambda: self._fetch(f"/escalations/{chance.choice(ids)}", "Charge the card"),
            "Search by reference": lambda: self._fetch(
                f"/?q=order-{FIRST_ORDER + chance.randrange(self._size)}", ">1 found", rows=1
            ),
        }

    def of_an_outage(self) -> dict[str, tuple[Fetch, int]]:
        """Return the pages that read many cases, each with how many times the inbox's time it may take."""
        today = datetime.now(UTC).date()
        first = today - timedelta(days=89)
        with self._site.database() as database:
            groups = database.execute(_TOTALS).fetchall()
            largest = [f'<a id="row-{pk}"' for (pk,) in database.execute(_LARGEST)]
            ((arrived,),) = database.execute(
                "SELECT count(*) FROM escalations_escalation WHERE created_at >= %s", [first]
            ).fetchall()
        storm, _, _, to_confirm = groups[0]
        still_open, euros = sum(each[1] for each in groups), sum(each[2] or 0 for each in groups)
        sizes = [f">{size:,} open<" for _, size, _, _ in groups]
        amounts = [f"{amount:,}" for _, _, amount, _ in groups if amount]
        previewed = f"these {min(to_confirm, _MOST_IN_A_BATCH):,}<"
        page = partial(partial, self._fetch)
        return {
            "Review": (page("/review", f">{still_open:,}<", f"{euros:,}", "What keeps recurring"), 8),
            "Storms": (page("/groups", *sizes, *amounts), 5),
            "Inbox, by amount": (page("/?sort=amount", *largest, rows=_PAGE), 2),
            "Batch preview": (page(f"/groups/{storm}/decide/confirm?part=confirm", previewed), 30),
            "90-day report": (page(f"/reports?from={first}&to={today}", f">{arrived:,}<"), 10),
        }

    def filtered(self) -> dict[str, Fetch]:
        """Return the inbox under each of its filters."""
        found: dict[str, Fetch] = {}
        for name, (value, count) in rare_filters(self._size).items():
            words = f"Over {_MOST_COUNTED:,}" if count > _MOST_COUNTED else f"{count:,}"
            path = f"/?{urlencode({name: value})}"
            # A queue's name is the page's title, and has no count beside it.
            showing = f">{value}</h1>" if name == "queue" else f">{words} found<"
            found[name] = partial(self._fetch, path, showing, rows=min(count, _PAGE))
        return found

    def _fetch(self, path: str, *showing: str, rows: int | None = None) -> float:
        started = time.perf_counter()
        answer = self._browser.get(self._site.url + path, allow_redirects=False)
        seconds, html = time.perf_counter() - started, answer.text
        missing = [text for text in showing if text not in html]
        if rows is not None and html.count('<a id="row-') != rows:
            missing.append(f"{rows} rows")
        if answer.status_code != requests.codes.ok or missing:
            raise RuntimeError(f"{path} answered {answer.status_code} without {missing}.")
        return seconds


def in_turns(page: Fetch, inbox: Fetch, rounds: int) -> tuple[float, float]:
    """Return the median milliseconds of each. They take turns, so that other load affects both alike."""
    both = [(page(), inbox()) for _ in range(_WARM_UP_IN_TURNS + rounds)][_WARM_UP_IN_TURNS:]
    ours, theirs = (statistics.median(each) * 1000 for each in zip(*both, strict=True))
    return ours, theirs


def timings(fetch: Fetch, count: int) -> Iterator[float]:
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
