"""Encryption of secrets that must be read back, so that a copy of the database does not reveal them.

Store the result of `seal` in a text column whose name starts with `sealed_`. A change of key and a restore
find the columns by that prefix, in `sealed_columns.py`.
"""

from base64 import urlsafe_b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings
from django.utils.crypto import salted_hmac

# Every Fernet token starts with its version and the high bytes of its timestamp.
SEALED_PREFIX = "gAAAA"

_keys_in_use: ContextVar[list[str] | None] = ContextVar("keys_in_use", default=None)


def secret_keys() -> list[str]:
    """Return the key that seals, followed by any that only open, as there are during a change of key."""
    return _keys_in_use.get() or [settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS]


@contextmanager
def using_keys(*keys: str) -> Iterator[None]:
    """Seal with the first of `keys` and open with any of them, in place of the installation's."""
    token = _keys_in_use.set(list(dict.fromkeys(keys)))
    try:
        yield
    finally:
        _keys_in_use.reset(token)


def seal(text: str, secret_key: str | None = None) -> str:
    return _cipher(secret_key or secret_keys()[0]).encrypt(text.encode()).decode()


def unseal(sealed: str, secret_key: str | None = None) -> str | None:
    """Decrypt with `secret_key`, or with the installation's keys. Return None if no key fits."""
    for key in [secret_key] if secret_key else secret_keys():
        with suppress(InvalidToken):
            return _cipher(key).decrypt(sealed.encode()).decode()
    return None


def in_clear(field: str) -> property:
    """Return a model property that reads and writes a sealed field. It reads as blank if no key fits."""

    def read(row: object) -> str:
        return (sealed := getattr(row, field)) and (unseal(sealed) or "")

    def write(row: object, text: str) -> None:
        setattr(row, field, text and seal(text))

    return property(read, write)


def _cipher(secret_key: str) -> Fernet:
    derived = salted_hmac("notifications", "sealing", secret_key, algorithm="sha256")
    return Fernet(urlsafe_b64encode(derived.digest()))
