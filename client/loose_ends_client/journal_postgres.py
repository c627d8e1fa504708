"""A journal in PostgreSQL, which replicas on any number of machines can share.

A process takes all its locks and makes all its writes in one database session. Locks end with the session, so
a holder that has lost its lock has also lost the only connection through which it may write.
"""

import json
import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, LiteralString

from .errors import JournalUnreachable, LockLost, UsageError
from .journal_session import OURS, Session, connection_options

_READ = "SELECT record FROM loose_ends_journal WHERE digest = %(digest)s"
_WRITE = f"""
INSERT INTO loose_ends_journal (digest, key, record, unfinished)
SELECT %(digest)s, %(key)s, %(record)s, %(unfinished)s WHERE {OURS}
ON CONFLICT (digest) DO UPDATE SET record = excluded.record, unfinished = excluded.unfinished
RETURNING true
"""
_UNFINISHED = "SELECT key FROM loose_ends_journal WHERE unfinished"
_KEYS = "SELECT digest, key FROM loose_ends_journal WHERE digest > %(after)s ORDER BY digest LIMIT 1000"
_LOCK = f"SELECT pg_try_advisory_lock(%(number)s::bigint) WHERE {OURS}"
_UNLOCK = f"SELECT pg_advisory_unlock(%(number)s::bigint) WHERE {OURS}"


@dataclass(eq=False)
class _Lock:
    journal: "PostgresJournal"
    key: str
    session: Session
    is_released: bool = False


# The locks that this thread or task works under, including those of the code that started it.
_taken: ContextVar[tuple[_Lock, ...]] = ContextVar("taken", default=())
_journals: "weakref.WeakSet[PostgresJournal]" = weakref.WeakSet()


class PostgresJournal:
    """A journal in the table `loose_ends_journal`, which is created at first use."""

    # The connection can end while its process lives, so the guard journals a deadline for each attempt.
    may_lose_locks = True

    def __init__(self, url: str) -> None:
        self._options = connection_options(url)
        self._session: Session | None = None
        # A session can take its own advisory lock again, so threads are kept apart here.
        self._locks: dict[str, _Lock] = {}
        self._turn = threading.RLock()
        _journals.add(self)

    def read(self, key: str) -> str | None:
        rows = self._ask(_READ, digest=_digest(key))
        return str(rows[0][0]) if rows else None

    def write(self, key: str, record: str, *, unfinished: bool) -> None:
        # As in JSON, the key is escaped, because PostgreSQL's text cannot hold every character.
        row = {"digest": _digest(key), "key": json.dumps(key)[1:-1], "record": record}
        with self._turn:
            self._ask(_WRITE, under=self._lock_over(key), **row, unfinished=unfinished)

    def unfinished(self) -> list[str]:
        return [json.loads(f'"{key}"') for (key,) in self._ask(_UNFINISHED)]

    def all_keys(self) -> Iterator[str]:
        after = b""
        while rows := self._ask(_KEYS, after=after):
            after = rows[-1][0]
            yield from (json.loads(f'"{key}"') for _, key in rows)

    @contextmanager
    def lock(self, key: str) -> Iterator[bool]:
        lock = self._take(key)
        try:
            yield lock is not None
        finally:
            if lock:
                self._release(lock)

    def close(self) -> None:
        """Close the connection. The next use opens another."""
        with self._turn:
            if self._session:
                self._session.close()

    def _take(self, key: str) -> _Lock | None:
        with self._turn:
            under = self._lock_over(None)
            if key in self._locks or not self._ask(_LOCK, under=under, number=_number(key))[0][0]:
                return None
            assert self._session is not None
            lock = self._locks[key] = _Lock(self, key, self._session)
            _taken.set((*(each for each in _taken.get() if not each.is_released), lock))
            return lock

    def _release(self, lock: _Lock) -> None:
        with self._turn:
            lock.is_released = True
            if self._locks.get(lock.key) is not lock:
                return
            del self._locks[lock.key]
            with suppress(JournalUnreachable, UsageError):
                try:
                    lock.session.ask(_UNLOCK, number=_number(lock.key))
                except BaseException:
                    lock.session.close()
                    raise

    def _lock_over(self, key: str | None) -> _Lock | None:
        """Return a lock on which the caller relies to write this key, and a lost one if there is any."""
        taken = [each for each in _taken.get() if each.journal is self and not each.is_released]
        # A forked process may do work of its own, but not write under its parent's lock.
        locks = [each for each in taken if self._locks.get(each.key) is each]
        locks += [self._locks[key]] if key in self._locks else [each for each in taken if each.key == key]
        return min(locks, key=lambda each: each.session.is_open, default=None)

    def _ask(self, query: LiteralString, under: _Lock | None = None, **values: Any) -> list[tuple[Any, ...]]:
        """Run a query in the session of the lock `under`, or else in any, reconnecting if necessary."""
        with self._turn:
            if session := under.session if under else self._session:
                try:
                    return session.ask(query, **values)
                except JournalUnreachable as error:
                    if session.is_open:
                        raise
                    if under:
                        raise LockLost(
                            f"This process lost its lock on {under.key}, so it saves and runs nothing more "
                            f"of it. Call again, or let another replica resume it. {error}"
                        ) from None
            self._session = Session(self._options)
            return self._session.ask(query, **values)

    def _after_fork(self) -> None:
        if self._session:
            self._session.leave_to_parent()
        self._session, self._locks, self._turn = None, {}, threading.RLock()


def _digest(key: str) -> bytes:
    return sha256(key.encode(errors="surrogatepass")).digest()


def _number(key: str) -> int:
    return int.from_bytes(_digest(key)[:8], signed=True)


def _after_fork() -> None:
    for journal in _journals:
        journal._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
