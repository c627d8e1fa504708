"""Metadata stored in a journal beside the records, such as the index of open escalations."""

from collections.abc import Iterator
from contextlib import contextmanager
from secrets import token_hex
from typing import Any
from zlib import crc32

from .journal import Journal, locking
from .values import pack, unpack

_LOCK_WAIT = 60
# The index of open escalations is sharded, so that a handoff does not rewrite all of it.
_PARTS = 8


def read_metadata(journal: Journal, name: str) -> dict[str, Any]:
    text = journal.read(_key(name))
    return dict(unpack(text)["kept"]) if text else {}


@contextmanager
def changing_metadata(journal: Journal, name: str) -> Iterator[dict[str, Any]]:
    with _locking_metadata(journal, name):
        yield (entry := read_metadata(journal, name))
        journal.write(
            _key(name), pack({"key": _key(name), "guarding": None, "kept": entry}), unfinished=False
        )


def is_metadata(journal_key: str) -> bool:
    return journal_key.startswith(_key(""))


def open_escalations(journal: Journal) -> dict[str, str]:
    """Return the journal key of each escalation that was last known to be open, by escalation id."""
    parts = (read_metadata(journal, f"open/{part}") for part in range(_PARTS))
    return {escalation_id: journal_key for part in parts for escalation_id, journal_key in part.items()}


def update_open_index(journal: Journal, escalations: dict[str, str | None]) -> None:
    """Update the index of open escalations. A value of None removes that escalation."""
    parts: dict[int, list[str]] = {}
    for escalation_id in escalations:
        parts.setdefault(crc32(escalation_id.encode()) % _PARTS, []).append(escalation_id)
    for part, ids in parts.items():
        with changing_metadata(journal, f"open/{part}") as entry:
            for escalation_id in ids:
                if journal_key := escalations[escalation_id]:
                    entry[escalation_id] = journal_key
                else:
                    entry.pop(escalation_id, None)


@contextmanager
def _locking_metadata(journal: Journal, name: str) -> Iterator[None]:
    """Lock a metadata entry. If the journal has one lock for all keys, the record's lock has to do."""
    with journal.lock(_key(name)) as is_ours:
        if is_ours or _has_one_lock(journal):
            yield
            return
    with locking(journal, _key(name), wait=_LOCK_WAIT):
        yield


def _has_one_lock(journal: Journal) -> bool:
    """Return whether the journal has one lock for all keys, by trying to lock an unused key."""
    with journal.lock(_key(f"unused/{token_hex(8)}")) as is_free:
        return not is_free


def _key(name: str) -> str:
    return f"loose-ends/notes/{name}"
