"""Restoring a backup: load it, migrate it, and make it safe to serve. Existing data is never overwritten."""

import shutil
import subprocess
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import psycopg
from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.transaction import atomic
from django.utils import timezone

from escalations.actions.retention.after_restore import put_in_doubt
from loose_ends.core.db.pooler import bypass_pooler
from loose_ends.core.db.serving_guard import RESTORING, connect, is_being_restored, one_at_a_time
from loose_ends.core.encryption import seal, unseal
from loose_ends.core.errors import SetupError
from loose_ends.ops.backups import archive, postgresql
from loose_ends.ops.backups.archive import Backup, Manifest
from reviewers.installation import renew_first_password

_LOCK = int.from_bytes(b"LErestor")
_MOVE_WITHIN = timedelta(hours=24)


def examine(path: Path) -> Backup:
    """Read a backup, refusing one that is damaged or from a newer version. Needs no database."""
    backup = archive.read(path)
    known = MigrationLoader(None).disk_migrations
    replaced = {name for migration in known.values() for name in migration.replaces}
    if unknown := [name for name in backup.manifest.migrations if name not in known and name not in replaced]:
        raise SetupError(
            f"{path} was made by Loose Ends {backup.manifest.version}, whose database is newer than this "
            f"version knows ({'.'.join(unknown[0])}). Upgrade this one first."
        )
    return backup


def has_other_key(backup: Backup) -> bool:
    return backup.manifest.key_fingerprint != archive.fingerprint(settings.SECRET_KEY)


def restore(backup: Backup, *, moving: bool = False, lose_secrets: bool = False) -> None:
    """Restore into an empty database. If interrupted, no server starts on it until this is run again."""
    manifest = backup.manifest
    if moving:
        _require_fresh_and_final(manifest)
    if has_other_key(backup) and not backup.secret_key and not lose_secrets:
        raise SetupError(
            "This backup does not hold its secret key, and this installation has another. Set "
            "LOOSE_ENDS_SECRET_KEY to the old one. If that is lost, pass --lose-secrets, and enter the "
            "queues' chat and pager addresses, and the connections' secrets, again."
        )
    bypass_pooler()
    with connect() as database:
        database.execute("SET statement_timeout = 0")
        if next(database.execute("SELECT pg_try_advisory_lock(%s)", [_LOCK])) != (True,):
            raise SetupError("Another restore into this database is running.")
        began_at = _load(database, backup)
        call_command("migrate", verbosity=0, restoring=True)
        database.execute("ANALYZE")
        if not moving:
            put_in_doubt(manifest.taken_at, began_at)
        with atomic(), connection.cursor() as cursor:
            if has_other_key(backup) and backup.secret_key:
                _reencrypt_secrets(backup.secret_key)
            cursor.execute(f"DROP TABLE {RESTORING}")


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
            ZipFile(backup.path) as file,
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


def _reencrypt_secrets(old_key: str) -> None:
    """Re-encrypt secrets under this installation's key, which another database may also depend on."""
    for model in apps.get_models():
        for name in (field.name for field in model._meta.fields if field.name.startswith("sealed_")):
            for pk, sealed in model._base_manager.exclude(**{name: ""}).values_list("pk", name):
                if (text := unseal(sealed, old_key)) is not None:
                    model._base_manager.filter(pk=pk).update(**{name: seal(text)})
    renew_first_password(old_key)
