"""The backup file: a zip of `manifest.json`, pg_dump's `database.dump` and optionally `secret-key`.

An encrypted backup is that zip in age's format.
"""

import json
import os
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO
from uuid import UUID
from zipfile import BadZipFile, ZipFile, ZipInfo

from django.utils.crypto import salted_hmac
from pydantic import AwareDatetime, BaseModel

from loose_ends.core.errors import SetupError
from loose_ends.core.key_files import sync_folder
from loose_ends.ops.backups import age_streams
from loose_ends.ops.backups.age_keys import Identity, Recipient

FORMAT = 1
MANIFEST, DUMP, KEY = "manifest.json", "database.dump", "secret-key"
# In a backup that was taken during a change of key.
OTHER_KEY = "other-secret-key"


class Manifest(BaseModel):
    format: int = FORMAT
    id: UUID
    version: str
    taken_at: AwareDatetime
    # Made with --final: the source database was read-only by then.
    final: bool
    # The major version of the pg_dump that wrote it, which is no older than the server's.
    postgresql: int
    db_schema: str
    migrations: list[tuple[str, str]]
    rows: dict[str, int]
    # Blank if `backup` was run without the installation's secret key.
    key_fingerprint: str
    # During a change of key, that of the second key, if it sealed anything.
    other_key_fingerprint: str = ""


@dataclass(frozen=True)
class Backup:
    path: Path
    manifest: Manifest
    secret_keys: list[str] = field(repr=False)
    is_encrypted: bool
    identities: Sequence[Identity]


def fingerprint(secret_key: str) -> str:
    return salted_hmac("backup", "fingerprint", secret_key, algorithm="sha256").hexdigest()[:16]


def member(name: str) -> ZipInfo:
    """Return a zip entry that only its owner can read once it is unzipped."""
    info = ZipInfo(name)
    info.external_attr = 0o100600 << 16
    return info


@contextmanager
def writing(path: Path, recipients: Sequence[Recipient] = ()) -> Iterator[ZipFile]:
    """Yield a new zip that only its owner can read. It is moved to `path` once complete and synced."""
    _refuse_to_replace(path)
    try:
        descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f"{path.name}.", suffix=".partial")
        try:
            with os.fdopen(descriptor, "wb") as file:
                stream = age_streams.encrypting(file, recipients) if recipients else nullcontext(file)
                with stream as plaintext, ZipFile(plaintext, "w") as archive:
                    yield archive
                file.flush()
                os.fsync(file.fileno())
            _refuse_to_replace(path)
            Path(name).rename(path)
        finally:
            Path(name).unlink(missing_ok=True)
        sync_folder(path.parent)
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}.") from error


def _refuse_to_replace(path: Path) -> None:
    if os.path.lexists(path):
        raise SetupError(f"{path} exists already. Give the name of a new file.")


def open_zip(path: Path, identities: Sequence[Identity]) -> BinaryIO:
    try:
        return (
            age_streams.open_decrypted(path, identities)
            if age_streams.is_encrypted(path)
            else path.open("rb")
        )
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from error


def read(path: Path, identities: Sequence[Identity] = ()) -> Backup:
    """Open a backup and verify every checksum, so that damage is found before anything is loaded."""
    file = open_zip(path, identities)
    try:
        with file, ZipFile(file) as archive:
            if archive.testzip() is not None or DUMP not in archive.namelist():
                raise BadZipFile
            described = json.loads(archive.read(MANIFEST))
            if described["format"] > FORMAT:
                raise SetupError(f"{path} was made by a newer Loose Ends. Upgrade this one first.")
            keys = [archive.read(name).decode() for name in (KEY, OTHER_KEY) if name in archive.namelist()]
            manifest = Manifest.model_validate(described)
            return Backup(path, manifest, keys, age_streams.is_encrypted(path), identities)
    # zipfile can report a damaged header as unknown compression, encryption or an offset outside the file.
    except (
        BadZipFile,
        zlib.error,
        EOFError,
        OSError,
        KeyError,
        TypeError,
        ValueError,
        RuntimeError,
    ) as error:
        raise SetupError(f"{path} is damaged, or is not a backup of Loose Ends.") from error
