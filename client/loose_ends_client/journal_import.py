"""Copy an agent's records from a journal file, so that moving to a shared journal forgets nothing."""

import os
from dataclasses import replace

from .backend import Backend
from .errors import UsageError
from .journal import SQLiteJournal
from .journal_metadata import is_metadata
from .record import Record
from .values import unpack

_LOCK_WAIT = 60


def import_journal(backend: Backend, path: str | os.PathLike[str]) -> list[str]:
    """Return the keys that were left as they are, because both journals have them and they differ."""
    file, differing = SQLiteJournal(path), []
    if not file.path.is_file() or file.path == getattr(backend.journal, "path", None):
        raise UsageError(f"{file.path} is not the file of another journal.")
    source = replace(backend, journal=file)
    for journal_key in file.all_keys():
        if is_metadata(journal_key):
            continue
        key = unpack(file.read(journal_key) or "")["key"]
        # An empty record means that the key is another agent's.
        if (old := source.read(key)) == Record(key):
            continue
        with backend.locked(key, wait=_LOCK_WAIT) as record:
            if record == Record(key) or (_ran_elsewhere(record) and old.guarding and not _ran_elsewhere(old)):
                vars(record).update(vars(old), listed=record.listed)
                backend.save(record)
            elif record != replace(old, listed=record.listed) and not _ran_elsewhere(old):
                differing.append(key)
    return sorted(set(differing))


def _ran_elsewhere(record: Record) -> bool:
    """Return whether the record only says that another journal ran the transaction."""
    return record.guarding is not None and record.guarding.is_elsewhere
