"""Reads the LOOSE_ENDS_ variables. A bad value is a SetupError that names the variable.

Messages never repeat a URL, which may hold a password.
"""

import ipaddress
import os
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import platformdirs
import psycopg
from environ import Env
from psycopg.conninfo import conninfo_to_dict

from loose_ends.core import key_files
from loose_ends.core.errors import SetupError

HOST_NAME = re.compile(r"[\w-]+(\.[\w-]+)*\.?")


# Every variable that the program has read, so that `doctor` can spot a misspelt one.
asked_for: set[str] = set()


def text(name: str) -> str:
    """Return a variable's value. Blank counts as unset, as compose and unit files pass blanks for that."""
    asked_for.add(name)
    return os.environ.get(name, "").strip()


def items(name: str) -> list[str]:
    return [item.strip() for item in text(name).split(",") if item.strip()]


def number(name: str, default: int, least: int = 1) -> int:
    value = text(name) or str(default)
    with suppress(ValueError):
        if least <= int(value) <= 1_000_000_000:
            return int(value)
    raise SetupError(f"{name} must be a whole number from {least} to 1000000000, not {value!r}.")


def choice(name: str, *allowed: str) -> str:
    """Return the variable, which must be one of `allowed`, or blank if it is unset."""
    value = text(name).lower()
    if value and value not in allowed:
        raise SetupError(f"{name} must be {', '.join(allowed[:-1])} or {allowed[-1]}, not {text(name)!r}.")
    return value


def metrics_token() -> str:
    value = text("LOOSE_ENDS_METRICS_TOKEN")
    if value and not re.fullmatch(r"[!-~]{16,}", value):
        raise SetupError(
            "LOOSE_ENDS_METRICS_TOKEN must be at least 16 random ASCII characters, with no spaces."
        )
    return value


def proxy_count(default: int) -> int:
    value = text("LOOSE_ENDS_PROXY_COUNT") or str(default)
    if not re.fullmatch("[0-9]", value):
        raise SetupError(f"LOOSE_ENDS_PROXY_COUNT must be a whole number from 0 to 9, not {value!r}.")
    return int(value)


def retention_days() -> int:
    """Return how many days evidence is kept. 0 means for ever."""
    value = text("LOOSE_ENDS_RETENTION_DAYS") or "0"
    if not re.fullmatch("[0-9]{1,5}", value) or int(value) > 36_500:
        raise SetupError(f"LOOSE_ENDS_RETENTION_DAYS must be a whole number from 0 to 36500, not {value!r}.")
    return int(value)


def folder(name: str) -> Path | None:
    return Path(text(name)).expanduser().resolve() if text(name) else None


def data_dir() -> Path:
    return folder("LOOSE_ENDS_DATA_DIR") or platformdirs.user_data_path("loose-ends").resolve()


@dataclass(frozen=True, repr=False)
class SecretKeys:
    """The secret key and, while it is being changed, either the next one or the last."""

    current: str
    new: str
    old: str

    @property
    def others(self) -> list[str]:
        return [key for key in (self.new, self.old) if key]


def secret_keys(directory: Path) -> SecretKeys:
    current, new, old = (_key(f"LOOSE_ENDS_{which}SECRET_KEY") for which in ("", "NEW_", "OLD_"))
    if new and not current:
        raise SetupError("LOOSE_ENDS_NEW_SECRET_KEY needs the present key in LOOSE_ENDS_SECRET_KEY.")
    if not current:
        path = directory / key_files.CURRENT
        try:
            key_files.generate(path)
            # In this order, a process that starts during `switch_to_new_key` still gets both keys.
            new, current = key_files.read(directory / key_files.NEW), key_files.read(path)
            old = old or key_files.read(directory / key_files.OLD)
        except OSError as error:
            raise unusable_data_dir(directory, error) from error
        if not current:
            raise SetupError(f"{path} is empty. Restore it, or delete it to get a new key.")
    new, old = ("" if key == current else key for key in (new, old))
    if new and old:
        raise SetupError(
            "There is both a new and an old secret key. Finish one change of key, and drop its old key, "
            "before you begin another."
        )
    return SecretKeys(current, new, old)


def _key(name: str) -> str:
    if 0 < len(given := text(name)) < 32:
        raise SetupError(f"{name} must be at least 32 random characters.")
    return given


def unusable_data_dir(directory: Path, error: OSError) -> SetupError:
    return SetupError(
        f"Cannot use {directory} as the data directory: {error.strerror}. "
        "Set LOOSE_ENDS_DATA_DIR to a folder that you can write to."
    )


def base_url() -> str:
    """Return the origin as a browser sends it: in lower case, and without the scheme's default port."""
    value = text("LOOSE_ENDS_BASE_URL") or "http://127.0.0.1:8000"
    with suppress(ValueError):
        url = urlsplit(value)
        extras = url.path.strip("/") or url.query or url.fragment or "@" in url.netloc
        if url.scheme in ("http", "https") and url.hostname and not extras:
            host = url.hostname.encode("idna").decode()
            if ":" in host or HOST_NAME.fullmatch(host):
                default_port = url.port in (None, 443 if url.scheme == "https" else 80)
                return f"{url.scheme}://{bracketed(host)}" + ("" if default_port else f":{url.port}")
    raise SetupError(
        "LOOSE_ENDS_BASE_URL must be an address with no path, such as https://loose-ends.example.com."
    )


def bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def allowed_hosts(address: str) -> list[str]:
    """Return ALLOWED_HOSTS. It includes loopback names, for health checks made on the machine itself."""
    return [bracketed(urlsplit(address).hostname or ""), "127.0.0.1", "localhost", "[::1]"]


def callback_allow() -> list[str]:
    entries = [entry.lower().strip("[]") for entry in items("LOOSE_ENDS_CALLBACK_ALLOW")]
    for entry in entries:
        try:
            ipaddress.ip_network(entry, strict=False)
        except ValueError:
            if not HOST_NAME.fullmatch(entry):
                raise SetupError(
                    "LOOSE_ENDS_CALLBACK_ALLOW takes hosts and networks with no scheme or port, "
                    "separated by commas, such as agent.internal,10.0.0.0/8."
                ) from None
    return entries


def database(name: str = "LOOSE_ENDS_DATABASE_URL") -> dict[str, Any] | None:
    """Return Django's settings for a PostgreSQL URL. libpq parses it, so that psql would agree."""
    url = text(name)
    if not url:
        return None
    options: dict[str, Any] = {}
    if url.startswith(("postgres://", "postgresql://")):
        with suppress(psycopg.Error):
            options = conninfo_to_dict(url)
    if not options.get("dbname") or not re.fullmatch(r"[\d,]*", options.get("port", "")):
        raise SetupError(
            f"{name} must look like postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
            "with punctuation in the password percent-encoded."
        )
    names = {"NAME": "dbname", "USER": "user", "PASSWORD": "password", "HOST": "host", "PORT": "port"}
    return {setting: options.pop(key, "") for setting, key in names.items()} | {"OPTIONS": options}


def broker_url() -> str:
    value = text("LOOSE_ENDS_BROKER_URL")
    with suppress(ValueError):
        url = urlsplit(value)
        if not value or (url.scheme in ("redis", "rediss", "amqp", "amqps") and url.port != 0):
            return value
    raise SetupError("LOOSE_ENDS_BROKER_URL must look like redis://HOST:PORT/0 or amqp://USER:PASSWORD@HOST.")


def email() -> dict[str, Any]:
    """Return Django's EMAIL_ settings, or an empty dict when mail is not set up."""
    url = text("LOOSE_ENDS_EMAIL_URL")
    if not url:
        return {}
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):
        parts = urlsplit(url)
        # A /, ? or # in the password ends the host early, and part of the password would be taken for it.
        before_options = re.split(r"\?\w+=", url)[0]
        is_cut_short = parts.scheme.startswith("smtp") and before_options.count("@") != parts.netloc.count(
            "@"
        )
        if parts.scheme in Env.EMAIL_SCHEMES and not is_cut_short:
            config = dict(Env.email_url_config(url))
            if not f"{config['EMAIL_HOST_USER']}{config['EMAIL_HOST_PASSWORD']}".isascii():
                raise SetupError(
                    "LOOSE_ENDS_EMAIL_URL has a character outside ASCII in its user name or password, "
                    "which Loose Ends cannot send. Choose another password."
                )
            # django-environ reads smtps as STARTTLS, which port 465 never speaks.
            if parts.scheme == "smtps" and parts.port == 465:
                config |= {"EMAIL_USE_TLS": False, "EMAIL_USE_SSL": True}
            return config
    raise SetupError(
        "LOOSE_ENDS_EMAIL_URL must look like smtp+tls://USER:PASSWORD@HOST:587, "
        "with punctuation in the password percent-encoded."
    )
