"""Restoring a backup: load it, migrate it, and make it safe to serve. Existing data is never overwritten."""

import shutil
import subprocess
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import psycopg
from django.conf import settings
from django.contrib.sessions.models import Session
from django.core.management import call_command
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.transaction import atomic
from django.utils import timezone

from escalations.actions.retention.after_restore import put_in_doubt
from loose_ends.core.db.pooler import bypass_pooler
from loose_ends.core.db.serving_guard import RESTORING, connect, is_being_restored, one_at_a_time
from loose_ends.core.encryption import secret_keys, using_keys
from loose_ends.core.errors import SetupError
from loose_ends.core.sealed_columns import is_wrong_key
from loose_ends.ops.backups import archive, postgresql
from loose_ends.ops.backups.age_keys import Identity
from loose_ends.ops.backups.archive import Backup, Manifest
from loose_ends.ops.secret_key.change import give_up_lost_secrets, retire_other_keys

_LOCK = int.from_bytes(b"LErestor")
_MOVE_WITHIN = timedelta(hours=24)
_NO_KEY = (
    "This backup's secrets were sealed under a secret key that neither it nor this installation has. Give "
    "that key as LOOSE_ENDS_SECRET_KEY or LOOSE_ENDS_OLD_SECRET_KEY. If it is lost, pass --lose-secrets: "
    "the restore then lists the secrets that must be replaced."
)


def examine(path: Path, identities: Sequence[Identity] = ()) -> Backup:
    """Read a backup, refusing one that is damaged or from a newer version. Needs no database."""
    backup = archive.read(path, identities)
    known = MigrationLoader(None).disk_migrations
    replaced = {name for migration in known.values() for name in migration.replaces}
    if unknown := [name for name in backup.manifest.migrations if name not in known and name not in replaced]:
        raise SetupError(
            f"{path} was made by Loose Ends {backup.manifest.version}, whose database is newer than this "
            f"version knows ({'.'.join(unknown[0])}). Upgrade this one first."
        )
    return backup


def has_other_key(backup: Backup) -> bool:
    return backup.manifest.key_fingerprint not in ("", archive.fingerprint(settings.SECRET_KEY))


def _lacks_a_key(backup: Backup) -> bool:
    held = {"", *map(archive.fingerprint, [*secret_keys(), *backup.secret_keys])}
    return not {backup.manifest.key_fingerprint, backup.manifest.other_key_fingerprint} <= held


def restore(backup: Backup, *, moving: bool = False, lose_secrets: bool = False) -> list[str]:
    """Restore into an empty database. If interrupted, no server starts on it until this is run again.

    Return what `lose_secrets` gave up, in sentences.
    """
    manifest = backup.manifest
    if moving:
        _require_fresh_and_final(manifest)
    if _lacks_a_key(backup) and not lose_secrets:
        raise SetupError(_NO_KEY)
    bypass_pooler()
    with connect() as database:
        database.execute("SET statement_timeout = 0")
        if next(database.execute("SELECT pg_try_advisory_lock(%s)", [_LOCK])) != (True,):
            raise SetupError("Another restore into this database is running.")
        began_at = _load(database, backup)
        # Until the last commit only the backup's keys are needed, so a second run may have another key.
        with using_keys(*backup.secret_keys, *secret_keys()):
            call_command("migrate", verbosity=0, restoring=True, accept_key=True)
        database.execute("ANALYZE")
        if not moving:
            put_in_doubt(manifest.taken_at, began_at)
            # Any of them may have been signed out since the backup.
            Session.objects.all().delete()
        with atomic(), connection.cursor() as cursor, using_keys(*secret_keys(), *backup.secret_keys):
            if not lose_secrets and is_wrong_key():
                raise SetupError(f"{_NO_KEY} The restore is not finished until you run it again.")
            retire_other_keys()
            losses = give_up_lost_secrets() if lose_secrets else []
            cursor.execute(f"DROP TABLE {RESTORING}")
    return losses


def _require_fresh_and_final(manifest: Manifest) -> None:
    if not manifest.final:
        raise SetupError(
            "--move needs a backup made with `backup --final`. The source of this one could go on working, "
            "so its decisions may have been carried out since."
        )
    if timezone.now() - manifest.taken_at > _MOVE_WITHIN:
        raise SetupError(
            "--move needs a backup less than 24 hours old. If no copy of this one has ever run, take a new "
            "final backup. Otherwise leave out --move."
        )


def _load(database: psycopg.Connection[Any], backup: Backup) -> datetime:
    """Load the dump, unless an interrupted restore already did. Return when the first attempt began."""
    manifest = backup.manifest
    with one_at_a_time():
        is_loaded = bool(postgresql.tables(database))
        if not is_loaded:
            program = _program_for(database, manifest)
            with database.transaction():
                database.execute(f"CREATE TABLE IF NOT EXISTS {RESTORING} (backup uuid, at timestamptz)")
                database.execute(f"DELETE FROM {RESTORING}")
                database.execute(f"INSERT INTO {RESTORING} VALUES (%s, %s)", [manifest.id, timezone.now()])
        asking = f"SELECT at FROM {RESTORING} WHERE backup = %s"
        began = database.execute(asking, [manifest.id]).fetchone() if is_being_restored() else None
    if began is None:
        cluster = settings.EMBEDDED_DATABASE
        raise SetupError(
            f"{f'The database in {cluster.data_dir}' if cluster else 'That database'} is not empty, and a "
            "restore overwrites nothing. Set LOOSE_ENDS_DATA_DIR to a new folder, or "
            "LOOSE_ENDS_DATABASE_URL to a new database."
        )
    if not is_loaded:
        options = ("--single-transaction", "--no-owner", "--no-privileges", "--no-tablespaces")
        with (
            postgresql.running(
                program, *options, f"--schema={manifest.db_schema}", stdin=subprocess.PIPE
            ) as load,
            archive.open_zip(backup.path, backup.identities) as stored,
            ZipFile(stored) as file,
            file.open(archive.DUMP) as dump,
        ):
            assert load.stdin
            shutil.copyfileobj(dump, load.stdin)
        if postgresql.count_rows(database) != manifest.rows:
            database.execute(f"DELETE FROM {RESTORING}")
            raise SetupError("The rows that were loaded are not those that the backup lists. Do not use it.")
    began_at: datetime = began[0]
    return began_at


def _program_for(database: psycopg.Connection[Any], manifest: Manifest) -> postgresql.Program:
    major = postgresql.major_of(database)
    if major < manifest.postgresql:
        raise SetupError(f"This backup needs PostgreSQL {manifest.postgresql} or later, and this is {major}.")
    if (schema := postgresql.schema_of(database)) != manifest.db_schema:
        raise SetupError(
            f"This backup is of the schema {manifest.db_schema}, but search_path here leads to {schema}."
        )
    return postgresql.find("pg_restore", manifest.postgresql)
