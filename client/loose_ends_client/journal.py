"""Where the client keeps what must outlive the process."""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from itertools import count
from pathlib import Path
from typing import Protocol

from platformdirs import user_data_path

from .errors import Busy

_SCHEMA = """
CREATE TABLE IF NOT EXISTS records (key TEXT PRIMARY KEY, record TEXT NOT NULL, unfinished INTEGER NOT NULL);
CREATE INDEX IF NOT EXISTS unfinished_records ON records (key) WHERE unfinished;
"""


class Journal(Protocol):
    """One text per key. Implement this to keep the journal in a database that several machines share."""

    def read(self, key: str) -> str | None:
        """The text last written under this key."""

    def write(self, key: str, record: str, *, unfinished: bool) -> None:
        """Replace the text, atomically, and return only once it would survive a power cut."""

    def unfinished(self) -> Iterable[str]:
        """The keys whose last write was marked `unfinished`."""

    def lock(self, key: str) -> AbstractContextManager[bool]:
        """Try, without waiting, to exclude all other threads and processes; yield whether that worked.

        The lock must last while its holder lives, however slow, and end when it dies.
        """


@contextmanager
def locking(journal: Journal, key: str, *, wait: float, name: str = "") -> Iterator[None]:
    """Hold the journal's lock, or raise Busy after `wait` seconds."""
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
        self.path = Path(path or os.environ.get("LOOSE_ENDS_JOURNAL") or default).expanduser().resolve()
        # Every agent of this user that names no journal uses this file.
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

    def keys_containing(self, text: str) -> list[str]:
        with self._connect() as database:
            return [
                key for (key,) in database.execute("SELECT key FROM records WHERE instr(record, ?)", [text])
            ]

    @contextmanager
    def lock(self, key: str) -> Iterator[bool]:
        """Hold a numbered slot: a file that SQLite locks and the system frees when its holder dies.

        Beside each slot is the key it was last taken for. Slots are reused, so there are only as many as
        there have been transactions running at once.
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
        # The journal holds arguments and answers as they were, secrets included.
        if not self.path.exists():
            self.path.touch(mode=0o600)
        with closing(sqlite3.connect(self.path, timeout=60)) as database:
            database.executescript(_SCHEMA)
        self._is_prepared = True

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        """A connection for each use, because one can be shared with neither a thread nor a fork."""
        self._prepare()
        with closing(sqlite3.connect(self.path, timeout=60, isolation_level=None)) as database:
            database.executescript("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON")
            yield database
