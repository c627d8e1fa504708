"""Secrets that must be read back are stored encrypted, so that a copy of the database does not hold them.

Name a column that holds one `sealed_…`: that is how a restore under another key finds it.
"""

from base64 import urlsafe_b64encode

from cryptography.fernet import Fernet, InvalidToken
from django.utils.crypto import salted_hmac


def seal(text: str) -> str:
    return _cipher().encrypt(text.encode()).decode()


def unseal(sealed: str, secret_key: str | None = None) -> str | None:
    """None if it was sealed under another secret key. The default is the installation's."""
    try:
        return _cipher(secret_key).decrypt(sealed).decode()
    except InvalidToken:
        return None


def _cipher(secret_key: str | None = None) -> Fernet:
    derived = salted_hmac("notifications", "sealing", secret_key, algorithm="sha256")
    return Fernet(urlsafe_b64encode(derived.digest()))
