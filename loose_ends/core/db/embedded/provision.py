"""Choosing the programs that run the embedded database, and fetching conda-forge's if there are none."""

import subprocess
import sys
from pathlib import Path

import platformdirs

from loose_ends.core import file_locks
from loose_ends.core.db.embedded import programs
from loose_ends.core.errors import SetupError


def find_programs(given: Path | None, major: int | None) -> Path:
    wanted = f"PostgreSQL {major}" if major else f"PostgreSQL {programs.OLDEST_MAJOR} or later"
    if major:
        wanted += ", which made this data directory"
    if given:
        if programs.suits(given, major):
            return given
        raise SetupError(f"LOOSE_ENDS_POSTGRES_BIN: {given} does not hold initdb and postgres of {wanted}.")
    found = next((folder for folder in programs.on_machine() if programs.suits(folder, major)), None)
    if folder := found or _from_conda_forge(major):
        return folder
    raise SetupError(
        f"Could not find {wanted}. Set LOOSE_ENDS_POSTGRES_BIN or LOOSE_ENDS_DATABASE_URL, "
        f"or install it with: {programs.install_command(major)}"
    )


def _from_conda_forge(major: int | None) -> Path | None:
    cache = platformdirs.user_cache_path("loose-ends", ensure_exists=True)
    with file_locks.lock(cache / "install.lock"):
        # The marker is written last, so an interrupted install is never mistaken for a complete one.
        for marker in sorted(cache.glob("postgresql-*/installed")):
            if programs.suits(marker.parent / "bin", major):
                return marker.parent / "bin"
        conda = programs.conda()
        if not conda:
            return None
        print(f"Installing PostgreSQL from conda-forge into {cache}.", file=sys.stderr)
        prefix = cache / f"postgresql-{major or 'default'}"
        package = f"postgresql={major}" if major else f"postgresql>={programs.OLDEST_MAJOR}"
        options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
        done = subprocess.run(
            [conda, "create", *options, "--prefix", prefix, package], capture_output=True, check=False
        )
        if done.returncode:
            return None
        (prefix / "installed").touch()
        return prefix / "bin"
