"""Finding PostgreSQL's programs on this machine."""

import glob
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

OLDEST_MAJOR = 15

# Packages keep the server's programs off PATH.
PACKAGE_FOLDERS = (
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/usr/libexec/postgresql*",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
    "/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
    "/Applications/Postgres.app/Contents/Versions/*/bin",
)


def major_of(folder: Path) -> int | None:
    """Return the major version of the PostgreSQL in this folder, or None if there is no working one."""
    if not (os.access(folder / "postgres", os.X_OK) and os.access(folder / "initdb", os.X_OK)):
        return None
    answer = subprocess.run([folder / "postgres", "--version"], capture_output=True, text=True, check=False)
    version = re.search(r"\(PostgreSQL\) (\d+)", answer.stdout)
    return int(version[1]) if version else None


def suits(folder: Path, major: int | None) -> bool:
    """Return whether the folder has this major version or, if `major` is None, any supported version."""
    found = major_of(folder)
    return found is not None and (found == major if major else found >= OLDEST_MAJOR)


def on_machine() -> Iterator[Path]:
    if initdb := shutil.which("initdb"):
        yield Path(initdb).resolve().parent
    for pattern in PACKAGE_FOLDERS:
        yield from map(Path, sorted(glob.glob(pattern), reverse=True))  # noqa: PTH207


def conda() -> str | None:
    return shutil.which("micromamba") or shutil.which("conda")


def install_command(major: int | None = None) -> str:
    """Return the shell command that installs the PostgreSQL server on this machine."""
    sudo = "" if os.geteuid() == 0 else "sudo "
    if shutil.which("apt-get"):
        return f"{sudo}apt-get update && {sudo}apt-get install -y postgresql" + (f"-{major}" if major else "")
    if shutil.which("dnf"):
        return f"{sudo}dnf install -y postgresql{major or ''}-server"
    if shutil.which("apk"):
        return f"{sudo}apk add postgresql{major or ''}"
    if shutil.which("pacman"):
        return f"{sudo}pacman -S --noconfirm postgresql"
    return f"brew install postgresql@{major or 17}"
