"""Running pg_dump and pg_restore on the installation's database, and counting what it holds."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg
from django.conf import settings
from django.db import connection
from psycopg import sql
from psycopg.conninfo import make_conninfo

from loose_ends.core import environment
from loose_ends.core.db.embedded import programs
from loose_ends.core.db.serving_guard import RESTORING
from loose_ends.core.errors import SetupError


@dataclass(frozen=True)
class Program:
    path: Path
    major: int


def major_of(database: psycopg.Connection[Any]) -> int:
    return database.info.server_version // 10_000


def find(name: str, oldest: int) -> Program:
    """Return the oldest suitable version of a program. A newer one's dump may not load in an old server."""
    folders = [environment.folder("LOOSE_ENDS_POSTGRES_BIN"), *programs.on_machine()]
    if settings.EMBEDDED_DATABASE:
        folders.insert(0, settings.EMBEDDED_DATABASE.programs())
    found = []
    for path in filter(
        None, [*(shutil.which(name, path=each) for each in folders if each), shutil.which(name)]
    ):
        answer = subprocess.run([path, "--version"], capture_output=True, text=True, check=False)
        if (version := re.search(r"\(PostgreSQL\) (\d+)", answer.stdout)) and int(version[1]) >= oldest:
            found.append(Program(Path(path), int(version[1])))
    if not found:
        raise SetupError(
            f"Could not find {name} of PostgreSQL {oldest} or later. Set LOOSE_ENDS_POSTGRES_BIN to its "
            f"folder, or install it with: {programs.install_command(oldest)}"
        )
    return min(found, key=lambda program: program.major)


@contextmanager
def running(program: Program, *arguments: str, **pipes: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Run a program on Django's database. The password is not an argument, which any user could read."""
    known = {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()}
    parameters = {name: value for name, value in connection.get_connection_params().items() if name in known}
    password = {"PGPASSWORD": parameters.pop("password")} if "password" in parameters else {}
    command = [str(program.path), "--no-password", f"--dbname={make_conninfo(**parameters)}", *arguments]
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(command, stderr=errors, env=os.environ | password, **pipes)
        try:
            # A broken pipe means that the program failed. Its own error is raised below.
            with suppress(BrokenPipeError), process:
                try:
                    yield process
                except BaseException:
                    process.kill()
                    raise
        finally:
            process.wait()
        if process.returncode:
            errors.seek(0)
            # Report only the first line, because later ones can quote stored data.
            cause = errors.readline().decode(errors="replace").strip()
            raise SetupError(cause or f"{program.path.name} ended with status {process.returncode}.")


def schema_of(database: psycopg.Connection[Any]) -> str:
    return str(next(database.execute("SELECT current_schema()"))[0])


def tables(database: psycopg.Connection[Any]) -> list[str]:
    names = database.execute("SELECT tablename FROM pg_tables WHERE schemaname = current_schema() ORDER BY 1")
    return [name for (name,) in names if name != RESTORING]


def count_rows(database: psycopg.Connection[Any]) -> dict[str, int]:
    counting = sql.SQL("SELECT count(*) FROM {}")
    return {
        name: next(database.execute(counting.format(sql.Identifier(name))))[0] for name in tables(database)
    }
