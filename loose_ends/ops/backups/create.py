"""Taking a backup from one database snapshot, so the installation can keep working meanwhile."""

import shutil
import subprocess
from collections.abc import Sequence
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path
from uuid import uuid4
from zipfile import ZipFile

from django.conf import settings
from django.db import connection
from django.utils import timezone
from psycopg import sql

from escalations.models import Escalation
from loose_ends.core import environment
from loose_ends.core.db.pooler import bypass_pooler
from loose_ends.core.db.serving_guard import connect, is_being_restored
from loose_ends.core.errors import SetupError
from loose_ends.core.sealed_columns import is_wrong_key, keys_in_use
from loose_ends.ops.backups import archive, postgresql
from loose_ends.ops.backups.age_keys import Recipient
from loose_ends.ops.backups.archive import Manifest
from loose_ends.ops.backups.freeze import frozen


def back_up(
    path: Path, *, with_key: bool, final: bool = False, recipients: Sequence[Recipient] = ()
) -> Manifest:
    """Write a backup to `path`. This never migrates, so a new version can back up an old database."""
    bypass_pooler()
    _require_installation()
    key = "" if is_wrong_key() else settings.SECRET_KEY
    other_key = next((each for each in settings.SECRET_KEY_FALLBACKS if _seals_anything(each)), "")
    with frozen() if final else nullcontext(), archive.writing(path, recipients) as file:
        manifest = _dump(file, final, key, other_key)
        file.writestr(archive.member(archive.MANIFEST), manifest.model_dump_json(indent=2))
        for name, each in {archive.KEY: key, archive.OTHER_KEY: other_key}.items():
            if with_key and each not in ("", environment.text("LOOSE_ENDS_OLD_SECRET_KEY")):
                file.writestr(archive.member(name), each)
    return manifest


def _seals_anything(secret_key: str) -> bool:
    return any(key == secret_key for _, key in keys_in_use())


def _require_installation() -> None:
    """Refuse an empty or half-restored database, so that a misconfigured nightly backup fails."""
    cluster = settings.EMBEDDED_DATABASE
    if (cluster and not cluster.directory.exists()) or (
        Escalation._meta.db_table not in connection.introspection.table_names()
    ):
        raise SetupError(
            f"There is no installation in {cluster.data_dir if cluster else 'that database'}. "
            "Set LOOSE_ENDS_DATA_DIR or LOOSE_ENDS_DATABASE_URL as the server has them."
        )
    if is_being_restored():
        raise SetupError("A restore into this database has not finished, so it cannot be backed up.")


def _dump(file: ZipFile, final: bool, key: str, other_key: str) -> Manifest:
    with connect() as database:
        program = postgresql.find("pg_dump", postgresql.major_of(database))
        database.execute("SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0")
        database.execute("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        (snapshot,) = next(database.execute("SELECT pg_export_snapshot()"))
        manifest = Manifest(
            id=uuid4(),
            version=version("loose-ends"),
            taken_at=timezone.now(),
            final=final,
            postgresql=program.major,
            db_schema=postgresql.schema_of(database),
            migrations=database.execute("SELECT app, name FROM django_migrations ORDER BY id").fetchall(),
            rows=postgresql.count_rows(database),
            key_fingerprint=key and archive.fingerprint(key),
            other_key_fingerprint=other_key and archive.fingerprint(other_key),
        )
        # The broker's schema is left out. Its messages only point to work, which the sweep finds again.
        schema = sql.Identifier(manifest.db_schema).as_string(database)
        options = ("--format=custom", f"--snapshot={snapshot}", f"--schema={schema}")
        with (
            postgresql.running(program, *options, stdout=subprocess.PIPE) as dump,
            file.open(archive.member(archive.DUMP), "w", force_zip64=True) as stored,
        ):
            assert dump.stdout
            shutil.copyfileobj(dump.stdout, stored)
    return manifest
