"""The shop's records, in an SQLite file. Loose Ends learns of them from the agent and the gateway's list."""

import secrets
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from pydantic import TypeAdapter

from loose_ends.demo.shop.orders import GATEWAY, Fault, Order

_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS orders (number INTEGER PRIMARY KEY, details TEXT NOT NULL, fault TEXT);
CREATE TABLE IF NOT EXISTS jobs (
    kind TEXT NOT NULL, number INTEGER NOT NULL, taken_at REAL, status TEXT, PRIMARY KEY (kind, number)
);
CREATE TABLE IF NOT EXISTS entries (
    id TEXT PRIMARY KEY, number INTEGER NOT NULL, kind TEXT NOT NULL, amount TEXT NOT NULL,
    detail TEXT NOT NULL, at REAL NOT NULL
);
CREATE INDEX IF NOT EXISTS entries_of_order ON entries (number);
CREATE TABLE IF NOT EXISTS mishaps (number INTEGER, place TEXT, PRIMARY KEY (number, place));
CREATE TABLE IF NOT EXISTS gateway_requests (at REAL NOT NULL);
"""
_FIRST_NUMBER = 1041
_PREFIXES = {"reservation": "rsv", "release": "rel", "charge": "ch", "refund": "re", "email": "msg"}
_ORDER = TypeAdapter(Order)


@dataclass(frozen=True)
class Entry:
    """A write to the shop, effective from `at`. `amount` is money for a charge or refund, else a count."""

    id: str
    number: int
    kind: str
    amount: Decimal
    detail: str
    at: float


@dataclass(frozen=True)
class Account:
    """An order with its ledger entries, oldest first."""

    number: int
    order: Order
    fault: Fault | None
    entries: list[Entry]

    def of(self, kind: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind == kind]

    def total(self, kind: str) -> Decimal:
        return sum((entry.amount for entry in self.of(kind)), Decimal(0))


@dataclass(frozen=True)
class Job:
    """Work for the agent: an order's `checkout`, or the `refund` that its customer asks for."""

    kind: str
    number: int
    taken_at: float | None


class Ledger:
    def __init__(self, data_dir: Path) -> None:
        self._path = data_dir / "shop.db"

    def open(self, first_orders: Iterable[tuple[Order, Fault | None]] = ()) -> None:
        """Create the ledger with these orders, unless it already has orders."""
        with self._connect() as database:
            database.executescript(_SCHEMA)
            if not database.execute("SELECT 1 FROM orders").fetchone():
                for order, fault in first_orders:
                    _place(database, order, fault)

    def place(self, order: Order, fault: Fault | None = None) -> int:
        with self._connect() as database:
            return _place(database, order, fault)

    def place_all(self, orders: Iterable[tuple[Order, Fault]]) -> None:
        with self._connect() as database:
            for order, fault in orders:
                _place(database, order, fault)

    def charges_per_order(self, faults: Sequence[Fault]) -> list[int]:
        """Return the number of charges for each order with one of these faults."""
        query = (
            "SELECT (SELECT count(*) FROM entries WHERE number = orders.number AND kind = 'charge') "
            f"FROM orders WHERE fault IN ({', '.join('?' * len(faults))})"
        )
        with self._connect() as database:
            return [count for (count,) in database.execute(query, faults)]

    def gateway_charges(self, before: str, count: int) -> list[tuple[Entry, Account]]:
        """Return the gateway's charges that have settled, newest first. `before` is a charge's id, or ""."""
        query = (
            "SELECT id, number, details, fault FROM entries JOIN orders USING (number) "
            "WHERE kind = 'charge' AND json_extract(details, '$.provider') = :gateway AND at <= :now "
            "AND (:before = '' OR (at, id) < (SELECT at, id FROM entries WHERE id = :before)) "
            "ORDER BY at DESC, id DESC LIMIT :count"
        )
        values = {"gateway": GATEWAY, "now": time.time(), "before": before, "count": count}
        with self._connect() as database:
            rows = database.execute(query, values).fetchall()
            accounts = {charge_id: _account(database, *order) for charge_id, *order in rows}
        return [(entry, each) for key, each in accounts.items() for entry in each.entries if entry.id == key]

    def note_gateway_request(self) -> None:
        with self._connect() as database:
            database.execute("INSERT INTO gateway_requests VALUES (?)", [time.time()])

    def gateway_requests(self) -> int:
        with self._connect() as database:
            return int(database.execute("SELECT count(*) FROM gateway_requests").fetchone()[0])

    def account_with(self, entry_id: str) -> Account | None:
        with self._connect() as database:
            row = database.execute("SELECT number FROM entries WHERE id = ?", [entry_id]).fetchone()
        return self.account(row[0]) if row else None

    def is_with_agent(self, number: int) -> bool:
        with self._connect() as database:
            query = "SELECT 1 FROM jobs WHERE kind = 'checkout' AND number = ? AND status IS NULL"
            return bool(database.execute(query, [number]).fetchone())

    def account(self, number: int) -> Account | None:
        with self._connect() as database:
            row = database.execute("SELECT * FROM orders WHERE number = ?", [number]).fetchone()
            return _account(database, *row) if row else None

    def newest(self, count: int) -> list[Account]:
        with self._connect() as database:
            rows = database.execute("SELECT * FROM orders ORDER BY number DESC LIMIT ?", [count]).fetchall()
            return [_account(database, *row) for row in rows]

    def write(self, number: int, kind: str, amount: Decimal, detail: str, *, lands_in: float = 0) -> Entry:
        entry_id = f"{_PREFIXES[kind]}_{secrets.token_hex(5)}"
        entry = Entry(entry_id, number, kind, amount, detail, time.time() + lands_in)
        with self._connect() as database:
            values = [entry.id, number, kind, str(amount), detail, entry.at]
            database.execute("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?)", values)
        return entry

    def first_time(self, number: int, place: str) -> bool:
        """Return True only once for each order and place, so that no fault repeats, even after a restart."""
        with self._connect() as database:
            return bool(
                database.execute("INSERT OR IGNORE INTO mishaps VALUES (?, ?)", [number, place]).rowcount
            )

    def open_jobs(self) -> list[Job]:
        with self._connect() as database:
            rows = database.execute("SELECT kind, number, taken_at FROM jobs WHERE status IS NULL")
            return [Job(*row) for row in rows]

    def take_jobs(self) -> list[Job]:
        """Return every unfinished job, including those that an agent took before it was killed."""
        with self._connect() as database:
            database.execute("UPDATE jobs SET taken_at = ? WHERE taken_at IS NULL", [time.time()])
        return [job for job in self.open_jobs() if job.taken_at]

    def taken_at(self, number: int) -> float:
        with self._connect() as database:
            query = "SELECT taken_at FROM jobs WHERE kind = 'checkout' AND number = ?"
            return float(database.execute(query, [number]).fetchone()[0] or 0)

    def finish_job(self, account: Account, kind: str, status: str) -> None:
        with self._connect() as database:
            query = "UPDATE jobs SET status = ? WHERE kind = ? AND number = ?"
            database.execute(query, [status, kind, account.number])
            if account.order.complaint and status == "completed":
                database.execute(
                    "INSERT OR IGNORE INTO jobs (kind, number) VALUES ('refund', ?)", [account.number]
                )

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._path, timeout=30)) as database, database:
            yield database


def _place(database: sqlite3.Connection, order: Order, fault: Fault | None) -> int:
    query = "INSERT INTO orders SELECT coalesce(max(number) + 1, ?), ?, ? FROM orders"
    number = database.execute(query, [_FIRST_NUMBER, _ORDER.dump_json(order).decode(), fault]).lastrowid
    assert number is not None
    database.execute("INSERT INTO jobs (kind, number) VALUES ('checkout', ?)", [number])
    return number


def _account(database: sqlite3.Connection, number: int, details: str, fault: str | None) -> Account:
    query = "SELECT id, kind, amount, detail, at FROM entries WHERE number = ? ORDER BY at"
    entries = [
        Entry(entry_id, number, kind, Decimal(amount), detail, at)
        for entry_id, kind, amount, detail, at in database.execute(query, [number])
    ]
    return Account(number, _ORDER.validate_json(details), Fault(fault) if fault else None, entries)
