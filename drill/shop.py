"""The shop's orders and ledger, in SQLite. It has no idempotency keys, so every repeated write shows.

Its times are monotonic, because it runs inside agents whose wall clocks are wrong.
"""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import astuple
from pathlib import Path

from drill.orders import SETTLE_SECONDS, Mishap, Order
from loose_ends_client import NotSent, Rejected

_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE orders (key PRIMARY KEY, agent, cents, mishap, is_wanted, records_progress, is_done);
CREATE INDEX waiting_orders ON orders (is_done);
CREATE TABLE effects (key, kind, amount, lands_at);
CREATE INDEX effects_of_order ON effects (key);
CREATE TABLE happened (key, what, PRIMARY KEY (key, what));
CREATE TABLE runs (remediation, key);
"""
_ORDERS = "SELECT key, agent, cents, mishap, is_wanted, records_progress FROM orders"

Effects = dict[str, list[int]]


class Shop:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "shop.db"

    def open(self) -> None:
        with closing(sqlite3.connect(self._path)) as database:
            database.executescript(_SCHEMA)

    def place(self, orders: Iterable[Order]) -> None:
        with self._locked() as database:
            database.executemany("INSERT INTO orders VALUES (?, ?, ?, ?, ?, ?, 0)", map(astuple, orders))

    def order(self, key: str) -> Order:
        with self._locked() as database:
            return Order(*database.execute(f"{_ORDERS} WHERE key = ?", [key]).fetchone())

    def waiting(self) -> list[Order]:
        """Return the orders not yet finished or handed over, so that a killed agent retries them."""
        with self._locked() as database:
            return [Order(*row) for row in database.execute(f"{_ORDERS} WHERE is_done = 0")]

    def mark_done(self, order: Order) -> None:
        with self._locked() as database:
            database.execute("UPDATE orders SET is_done = 1 WHERE key = ?", [order.key])

    def first_time(self, key: str, what: str) -> bool:
        """Record that `what` happened to this order, and return whether that is new."""
        with self._locked() as database:
            return bool(
                database.execute("INSERT OR IGNORE INTO happened VALUES (?, ?)", [key, what]).rowcount
            )

    def happenings(self, prefix: str) -> list[str]:
        with self._locked() as database:
            rows = database.execute("SELECT what FROM happened").fetchall()
        return [what.removeprefix(prefix) for (what,) in rows if what.startswith(prefix)]

    def write(self, key: str, kind: str, amount: int, *, until: float, lands_in: float = 0) -> None:
        """Add a ledger entry, but never after `until`, so that `settle_seconds` holds on a slow machine."""
        with self._locked() as database:
            if (now := time.monotonic()) > until:
                raise NotSent("The time allowed for the write had passed.")
            database.execute("INSERT INTO effects VALUES (?, ?, ?, ?)", [key, kind, amount, now + lands_in])

    def pay(self, order: Order, *, until: float) -> None:
        if order.mishap == Mishap.DECLINED:
            raise Rejected("The card was declined.")
        cents = order.cents + (order.mishap == Mishap.WRONG_AMOUNT)
        is_lost = order.mishap in (Mishap.ANSWER_LOST, Mishap.REQUEST_LOST, Mishap.LANDS_LATE)
        if not (is_lost and self.first_time(order.key, "lost")):
            self.write(order.key, "pay", cents, until=until)
            return
        if order.mishap != Mishap.REQUEST_LOST:
            lands_in = SETTLE_SECONDS if order.mishap == Mishap.LANDS_LATE else 0
            self.write(order.key, "pay", cents, until=until, lands_in=lands_in)
        raise TimeoutError("The shop did not answer.")

    def total(self, key: str, kind: str) -> int:
        query = "SELECT coalesce(sum(amount), 0) FROM effects WHERE key = ? AND kind = ? AND lands_at <= ?"
        with self._locked() as database:
            return int(database.execute(query, [key, kind, time.monotonic()]).fetchone()[0])

    def note_run(self, remediation_id: str, key: str) -> None:
        with self._locked() as database:
            database.execute("INSERT INTO runs VALUES (?, ?)", [remediation_id, key])

    def runs(self) -> list[tuple[str, str]]:
        """Return the remediation id and order key of each instruction that an unguarded agent ran."""
        with self._locked() as database:
            return database.execute("SELECT remediation, key FROM runs").fetchall()

    def ledger(self) -> dict[str, Effects]:
        found: dict[str, Effects] = defaultdict(dict)
        with self._locked() as database:
            for key, kind, amount in database.execute("SELECT key, kind, amount FROM effects"):
                found[key].setdefault(kind, []).append(amount)
        return dict(found)

    @contextmanager
    def _locked(self) -> Iterator[sqlite3.Connection]:
        """Open a transaction with the write lock. Reads use it too, so none misses a write under way."""
        with closing(sqlite3.connect(self._path, timeout=120)) as database, database:
            # The drill kills only processes, so it needs no fsync.
            database.execute("PRAGMA synchronous = OFF")
            database.execute("BEGIN IMMEDIATE")
            yield database
