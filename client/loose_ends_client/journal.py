"""The journal: the client's durable storage, which lets it resume after a crash."""

import os
import re
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import Protocol

from platformdirs import user_data_path

from .errors import Busy, UsageError

_SCHEMA = """
CREATE TABLE IF NOT EXISTS records (key TEXT PRIMARY KEY, record TEXT NOT NULL, unfinished INTEGER NOT NULL);
CREATE INDEX IF NOT EXISTS unfinished_records ON records (key) WHERE unfinished;
"""
_URL = re.compile(r"\s*[\"']?([a-z][a-z0-9+:]+)://", re.IGNORECASE)
# A URL keeps only one of its two slashes if it has been through `pathlib`.
_POSTGRES = re.compile(
    r"\s*(postgres(ql)?(\+\w+)?:/|(host|hostaddr|port|dbname|user|password|service|sslmode)=)", re.IGNORECASE
)


class Journal(Protocol):
    """A durable key-value store with locks. Implement it to keep the journal in a store of your own.

    Two members are optional. `all_keys()` yields every key, for `LooseEnds.prune`. `may_lose_locks = True`
    says that a lock can end while its holder lives. That holder's `write` must then raise `LockLost`.
    """

    def read(self, key: str) -> str | None:
        """Return the text last written under this key, or None."""

    def write(self, key: str, record: str, *, unfinished: bool) -> None:
        """Replace the key's text atomically, and return only once it would survive a power cut."""

    def unfinished(self) -> Iterable[str]:
        """Return the keys whose last write was marked `unfinished`."""

    def lock(self, key: str) -> AbstractContextManager[bool]:
        """Try to lock the key against all other threads and processes. Yield whether that worked.

        Do not wait. The lock must last as long as its holder lives, and be released when the holder dies.
        """


def open_journal(place: str | os.PathLike[str] | None = None) -> Journal:
    """Return the journal at a path or a PostgreSQL URL. The default is LOOSE_ENDS_JOURNAL."""
    place = place or os.environ.get("LOOSE_ENDS_JOURNAL")
    if not (isinstance(place, str) and _POSTGRES.match(place)):
        return SQLiteJournal(place)
    try:
        # The driver is optional, and slow to import.
        journal: Journal = import_module(".journal_postgres", __package__).PostgresJournal(place)
    except ImportError as error:
        raise UsageError(
            "A journal in PostgreSQL needs the driver psycopg. Install the client with its extra `postgres`: "
            "pip install './client[postgres]'"
        ) from error
    return journal


def may_lose_locks(journal: Journal) -> bool:
    return getattr(journal, "may_lose_locks", False) is True


@contextmanager
def locking(journal: Journal, key: str, *, wait: float, name: str = "") -> Iterator[None]:
    """Lock a journal key for the length of the block, or raise Busy after `wait` seconds."""
    give_up_at = time.monotonic() + wait
    while True:
        with journal.lock(key) as is_ours:
            if is_ours:
                yield
                return
        if time.monotonic() >= give_up_at:
            raise Busy(f"Another thread or process is still working on {name or key}. Call again later.")
        time.sleep(0.05)


class SQLiteJournal:
    """A journal in one file, shared by the processes of one machine. Keep it off network filesystems."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        default = user_data_path("loose-ends-client") / "journal.db"
        path = path or os.environ.get("LOOSE_ENDS_JOURNAL") or default
        self.path = Path(path).expanduser().resolve()
        # Taken for a path, a URL would give each replica a file of its own, with the password in its name.
        if (url := _URL.match(str(path)) or _POSTGRES.match(str(path))) and not self.path.exists():
            raise UsageError(
                f"The journal's address begins with {url[0].strip()}, so it is not a file's path. "
                "Give LooseEnds a path, or a URL that begins with postgresql://."
            )
        # The default file is shared by all of this user's agents that configure no journal.
        self.is_default = self.path == default.resolve()
        self._locks = self.path.with_name(f"{self.path.name}.locks")
        self._is_prepared = False

    def read(self, key: str) -> str | None:
        with self._connect() as database:
            row = database.execute("SELECT record FROM records WHERE key = ?", [key]).fetchone()
        return str(row[0]) if row else None

    def write(self, key: str, record: str, *, unfinished: bool) -> None:
        with self._connect() as database:
            database.execute("REPLACE INTO records VALUES (?, ?, ?)", [key, record, unfinished])

    def unfinished(self) -> list[str]:
        with self._connect() as database:
            return [key for (key,) in database.execute("SELECT key FROM records WHERE unfinished")]

    def all_keys(self) -> Iterator[str]:
        query, keys = "SELECT key FROM records WHERE key > ? ORDER BY key LIMIT 1000", [""]
        while keys:
            with self._connect() as database:
                keys = [key for (key,) in database.execute(query, keys[-1:])]
            yield from keys

    def keys_containing(self, text: str) -> list[str]:
        with self._connect() as database:
            return [
                key for (key,) in database.execute("SELECT key FROM records WHERE instr(record, ?)", [text])
            ]

    @contextmanager
    def lock(self, key: str) -> Iterator[bool]:
        """Lock a key by taking a numbered slot: a file that SQLite locks until the holder ends or dies.

        A `.key` file beside each slot names the key that last used it. Slots are reused, so their number is
        the most transactions that have ever run at once.
        """
        self._prepare()
        with ExitStack() as held:
            with self._exclusive("turn", wait=60) as is_our_turn:
                slot = self._free_slot(key) if is_our_turn else None
                is_ours = slot is not None and held.enter_context(self._exclusive(slot))
                if is_ours:
                    (self._locks / f"{slot}.key").write_bytes(key.encode())
            yield is_ours

    def _free_slot(self, key: str) -> str | None:
        free = None
        for slot in map(str, count()):
            note = self._locks / f"{slot}.key"
            if not note.exists():
                break
            is_this_key = note.read_bytes() == key.encode()
            if is_this_key or free is None:
                with self._exclusive(slot) as is_free:
                    if is_this_key and not is_free:
                        return None
                    free = free or (slot if is_free else None)
        return free or slot

    @contextmanager
    def _exclusive(self, name: str, *, wait: float = 0) -> Iterator[bool]:
        with closing(sqlite3.connect(self._locks / name, timeout=wait, isolation_level=None)) as file:
            try:
                file.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
            yield file.in_transaction

    def _prepare(self) -> None:
        if self._is_prepared:
            return
        self._locks.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Keep it private: the journal holds arguments and responses unredacted.
        if not self.path.exists():
            self.path.touch(mode=0o600)
        with closing(sqlite3.connect(self.path, timeout=60)) as database:
            database.executescript(_SCHEMA)
        self._is_prepared = True

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        """Open a new connection each time, because one cannot be shared across threads or forks."""
        self._prepare()
        with closing(sqlite3.connect(self.path, timeout=60, isolation_level=None)) as database:
            database.executescript("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON")
            # Otherwise the text of a pruned record would stay in the file's free pages.
            database.execute("PRAGMA secure_delete = ON")
            yield database
