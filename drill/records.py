"""Collects the records of the shop, the agents and the server at the end of the drill."""

import sqlite3
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from drill.api import Json
from drill.orders import Order
from drill.restore import Forgotten
from drill.shop import Effects
from drill.site import REPLICAS, Site
from loose_ends_client import SQLiteJournal
from loose_ends_client.values import unpack


@dataclass(frozen=True)
class Records:
    orders: Mapping[str, Order]
    # What the shop really did.
    ledger: Mapping[str, Effects]
    # What the agents recorded.
    journals: list[Json]
    runs: list[tuple[str, str]]
    # What Loose Ends acknowledged to the drill's own callers.
    handoffs: list[Json]
    decisions: list[Json]
    # What Loose Ends says now, by id.
    escalations: Mapping[str, Json]
    remediations: Mapping[str, Json]
    forgotten: Forgotten


def collect(
    site: Site, orders: Mapping[str, Order], handoffs: list[Json], decisions: list[Json], forgotten: Forgotten
) -> Records:
    escalations = {each["id"]: each for each in site.administrator.escalations() if each["agent"] != REPLICAS}
    remediations = {last["id"]: last for each in escalations.values() if (last := each["remediation"])}
    runs = site.shop.runs()
    earlier = {*(each["id"] for each in decisions), *(run for run, _ in runs)} - set(remediations)
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda id: site.administrator.ask("GET", f"/remediations/{id}"), earlier)
        remediations |= {answer["id"]: answer for status, answer in answers if status == 200}
    journals = [record for path in _journals(site) for record in _journal_records(path)]
    return Records(
        orders, site.shop.ledger(), journals, runs, handoffs, decisions, escalations, remediations, forgotten
    )


def unfinished_in_journals(site: Site) -> int:
    return sum(len(SQLiteJournal(path).unfinished()) for path in _journals(site))


def _journals(site: Site) -> list[Path]:
    return sorted(site.folder.glob("journals/*.db"))


def _journal_records(path: Path) -> Iterator[Json]:
    with closing(sqlite3.connect(path, timeout=60)) as database:
        for text, unfinished in database.execute("SELECT record, unfinished FROM records").fetchall():
            # A record with no outbox is the client's note about the journal itself.
            if "outbox" in (record := unpack(text)):
                yield record | {"unfinished": unfinished}
