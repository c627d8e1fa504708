"""Writing and reading a file in age's format, with no plaintext on disk and little in memory.

pyrage copies a whole stream in one call, so it runs in a thread at the other end of a pipe.
"""

import io
import os
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import pyrage

from loose_ends.core.errors import SetupError
from loose_ends.ops.backups.age_keys import AGE_HEADERS, Identity, Recipient

_CHUNK = 2**18
_WITH_PASSPHRASE = b"age-encryption.org/v1\n-> scrypt "


class _WatchedFile:
    """Remembers a failed write, because pyrage ignores the failure of its last one."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.error: OSError | None = None

    def write(self, data: bytes) -> int:
        try:
            return self._file.write(data)
        except OSError as error:
            self.error = error
            raise

    def flush(self) -> None:
        """Leave flushing to the file's owner, who sees its errors."""


@contextmanager
def encrypting(file: BinaryIO, recipients: Sequence[Recipient]) -> Iterator[BinaryIO]:
    """Yield a stream whose bytes reach `file` encrypted."""
    (read_end, write_end), watched = os.pipe(), _WatchedFile(file)

    def encrypt() -> None:
        with os.fdopen(read_end, "rb") as plaintext:
            pyrage.encrypt_io(plaintext, watched, list(recipients))

    try:
        with ThreadPoolExecutor(1) as thread, os.fdopen(write_end, "wb") as pipe:
            encrypted = thread.submit(encrypt)
            yield pipe
    finally:
        # This is the cause of the broken pipe that the caller saw.
        if watched.error:
            raise watched.error
    encrypted.result()


def is_encrypted(path: Path) -> bool:
    return _start_of(path).startswith(AGE_HEADERS)


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(64)


def open_decrypted(path: Path, identities: Sequence[Identity]) -> BinaryIO:
    """Verify the whole file, and return its plaintext as a file in which one can seek."""
    if _start_of(path).startswith(_WITH_PASSPHRASE):
        raise SetupError(f"{path} is encrypted with a passphrase. Decrypt it first with `age --decrypt`.")
    if not identities:
        raise SetupError(f"{path} is encrypted. Give the file of a recipient's private key with --identity.")
    return io.BufferedReader(_Plaintext(path, identities))


class _Plaintext(io.RawIOBase):
    """Seeks back by decrypting again from the start. It keeps the end, where a zip has its index."""

    def __init__(self, path: Path, identities: Sequence[Identity]) -> None:
        self._source = (path, identities)
        self._chunks = _decrypt(*self._source)
        self._chunk, self._chunk_start = b"", 0
        self._size, self._tail, self._position = 0, b"", 0
        for chunk in _decrypt(*self._source):
            self._size, self._tail = self._size + len(chunk), (self._tail + chunk)[-_CHUNK:]

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        if position < 0:
            raise OSError("Cannot seek to before the start.")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        start, chunk = self._size - len(self._tail), self._tail
        if self._position < start:
            start, chunk = self._chunk_at(self._position)
        data = memoryview(chunk)[self._position - start :][: len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        self._chunks.close()
        super().close()

    def _chunk_at(self, position: int) -> tuple[int, bytes]:
        if position < self._chunk_start:
            self._chunks.close()
            self._chunks, self._chunk, self._chunk_start = _decrypt(*self._source), b"", 0
        while position >= self._chunk_start + len(self._chunk):
            self._chunk_start += len(self._chunk)
            self._chunk = next(self._chunks, b"")
            if not self._chunk:
                raise SetupError(f"{self._source[0]} changed while it was being read.")
        return self._chunk_start, self._chunk


def _decrypt(path: Path, identities: Sequence[Identity]) -> Generator[bytes, None, None]:
    read_end, write_end = os.pipe()

    def decrypt() -> None:
        with os.fdopen(write_end, "wb") as pipe, path.open("rb") as file:
            pyrage.decrypt_io(file, pipe, list(identities))

    with ThreadPoolExecutor(1) as thread, os.fdopen(read_end, "rb") as plaintext:
        decrypted = thread.submit(decrypt)
        while chunk := plaintext.read(_CHUNK):
            yield chunk
    try:
        decrypted.result()
    except (pyrage.DecryptError, OSError) as error:
        if "No matching keys" in str(error):
            raise SetupError(f"{path} was not encrypted to any key that --identity gave.") from None
        raise SetupError(f"{path} is damaged or cut short, so it cannot be decrypted.") from error
