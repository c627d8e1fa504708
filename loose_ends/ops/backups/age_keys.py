"""Reading the keys of encrypted backups: public recipients and private identities, of age or of SSH.

No message repeats what was given, since that may be a private key.
"""

import json
import re
import sys
from collections.abc import Iterable
from getpass import getpass
from pathlib import Path
from typing import Any, TypeAlias

import pyrage

from loose_ends.core.errors import SetupError

# pyrage has a class for each kind of key, and no types.
Recipient: TypeAlias = Any
Identity: TypeAlias = Any

_LARGEST_FILE = 2**20
_PRIVATE = re.compile(r"AGE-SECRET-KEY-|PRIVATE KEY", re.IGNORECASE)
_PUBLIC = re.compile(r"age1|ssh-|ecdsa-|sk-", re.IGNORECASE)
AGE_HEADERS = (b"age-encryption.org/", b"-----BEGIN AGE ENCRYPTED FILE-----")


def read_recipients(keys: Iterable[str], files: Iterable[Path]) -> list[Recipient]:
    recipients = [_recipient(key.strip(), "A --recipient") for key in keys]
    for path in files:
        lines = _lines(path, _read(path))
        if not lines:
            raise SetupError(f"{path} has no recipients. Put one public key on each line.")
        recipients += [_recipient(line, f"Line {number} of {path}") for number, line in lines.items()]
    return recipients


def _recipient(key: str, where: str) -> Recipient:
    if _PRIVATE.search(key):
        raise SetupError(
            f"{where} is a private key, which should not be on this machine. Give its public key: "
            "`age-keygen -y FILE` prints it, and an SSH key's is in its .pub file."
        )
    try:
        if key.lower().startswith("age1"):
            return pyrage.x25519.Recipient.from_str(key)
        return pyrage.ssh.Recipient.from_str(" ".join(key.split()))
    except pyrage.RecipientError:
        raise SetupError(
            f"{where} is not a public key that can be used. Give a whole age1… key from age-keygen, or an "
            "ssh-ed25519 key, or an ssh-rsa key of 2048 to 4096 bits. For a file, use --recipients-file."
        ) from None


def read_identities(files: Iterable[Path]) -> list[Identity]:
    return [identity for path in files for identity in _identities(path)]


def _identities(path: Path) -> list[Identity]:
    content = _read(path)
    if content.startswith(AGE_HEADERS):
        content = _unlocked(path, content)
    lines = list(_lines(path, content).values())
    if lines and all(map(_PUBLIC.match, lines)):
        raise SetupError(f"{path} holds a public key. --identity needs the file with the private key.")
    try:
        if lines and lines[0].startswith("-----BEGIN"):
            return [pyrage.ssh.Identity.from_buffer("\n".join([*lines, ""]).encode())]
        if lines:
            return [pyrage.x25519.Identity.from_str(line) for line in lines]
    except pyrage.IdentityError as error:
        if "decrypted first" in str(error):
            raise SetupError(
                f"{path} is an SSH key with a passphrase, which cannot be asked for here. Remove it from a "
                "copy with `ssh-keygen -p -f COPY`, or decrypt the backup with `age --decrypt`."
            ) from None
    raise SetupError(f"{path} is not a key file from age-keygen, or an ed25519 or RSA key from ssh-keygen.")


def _unlocked(path: Path, content: bytes) -> bytes:
    """Decrypt a key file that `age --passphrase` protects."""
    if not sys.stdin.isatty():
        raise SetupError(f"{path} is itself encrypted. Run this in a terminal, to be asked its passphrase.")
    try:
        return bytes(pyrage.passphrase.decrypt(content, getpass(f"Passphrase of {path}: ")))
    except (pyrage.DecryptError, EOFError):
        raise SetupError(f"That passphrase does not open {path}.") from None


def _read(path: Path) -> bytes:
    if re.search(r"AGE-SECRET-KEY-1|-----BEGIN", str(path), re.IGNORECASE):
        raise SetupError("Give the name of a key file. A private key does not belong on the command line.")
    try:
        with path.expanduser().open("rb") as file:
            content = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from error
    if len(content) > _LARGEST_FILE:
        raise SetupError(f"{path} is over 1 MiB, so it is not a key file.")
    return content


def _lines(path: Path, content: bytes) -> dict[int, str]:
    """Return the lines that are neither blank nor comments, by number."""
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not text in UTF-8, so it is not a key file.") from None
    lines = enumerate(map(str.strip, text.splitlines()), 1)
    return {number: line for number, line in lines if line and not line.startswith("#")}
