"""Encryption of secrets that must be read back, so that a copy of the database does not reveal them.

Start the name of a column that holds one with `sealed_`. A restore under another secret key finds the columns
by that prefix.
"""

from base64 import urlsafe_b64encode

from cryptography.fernet import Fernet, InvalidToken
from django.utils.crypto import salted_hmac


def seal(text: str, secret_key: str | None = None) -> str:
    return _cipher(secret_key).encrypt(text.encode()).decode()


def unseal(sealed: str, secret_key: str | None = None) -> str | None:
    """Decrypt with `secret_key`, or with the installation's. Return None if it is the wrong key."""
    try:
        return _cipher(secret_key).decrypt(sealed).decode()
    except InvalidToken:
        return None


def _cipher(secret_key: str | None = None) -> Fernet:
    derived = salted_hmac("notifications", "sealing", secret_key, algorithm="sha256")
    return Fernet(urlsafe_b64encode(derived.digest()))
