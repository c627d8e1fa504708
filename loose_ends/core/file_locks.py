"""File locks. The kernel drops them when their holders die, so unlike pid files they are never stale."""

import fcntl
import os
import time
from pathlib import Path
from typing import BinaryIO


def open_lock(path: Path) -> BinaryIO:
    return os.fdopen(os.open(path, os.O_RDONLY | os.O_CREAT, 0o600), "rb")


def lock(path: Path, *, shared: bool = False) -> BinaryIO:
    """Wait for the lock. It is held until the file is closed, here and in every process that inherited it."""
    file = open_lock(path)
    fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
    return file


def try_lock(path: Path, *, seconds: float = 0) -> BinaryIO | None:
    """Take the lock if it comes free within `seconds`."""
    file = open_lock(path)
    deadline = time.monotonic() + seconds
    while True:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                file.close()
                return None
            time.sleep(0.02)
        else:
            return file


def is_free(path: Path, *, seconds: float = 0) -> bool:
    file = try_lock(path, seconds=seconds)
    if file:
        file.close()
    return file is not None
