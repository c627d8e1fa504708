"""The generated secret key, in the data directory. During a change of key a second file is beside it."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

CURRENT, NEW, OLD = "secret-key", "secret-key.new", "secret-key.old"


def generate(path: Path) -> None:
    """Write a new key to `path`, unless it has one."""
    if path.exists():
        return
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
        draft.write(secrets.token_urlsafe(50))
        draft.flush()
        os.fsync(draft.fileno())
        # link() is atomic and never overwrites, so racing processes end up with the same key.
        with suppress(FileExistsError):
            os.link(draft.name, path)
    sync_folder(path.parent)


def read(path: Path) -> str:
    """Return the key in a file, or blank if there is no such file."""
    try:
        return path.read_text("utf-8-sig").strip()
    except FileNotFoundError:
        return ""


def switch_to_new_key(directory: Path) -> None:
    """Make the new key the current one. Wherever this stops, both keys are still in the directory."""
    # It may be there from an interrupted run, or have been emptied instead of deleted.
    (directory / OLD).unlink(missing_ok=True)
    os.link(directory / CURRENT, directory / OLD)
    sync_folder(directory)
    (directory / NEW).replace(directory / CURRENT)
    sync_folder(directory)


def sync_folder(directory: Path) -> None:
    folder = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
