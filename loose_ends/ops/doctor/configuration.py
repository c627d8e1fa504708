"""Checks of the environment variables, and of the broker, mail server and base URL that they name."""

import os
import ssl
from collections.abc import Iterator
from difflib import get_close_matches
from http import HTTPStatus
from http.client import HTTPException
from urllib.parse import urlsplit
from urllib.request import HTTPHandler, HTTPSHandler, OpenerDirector

from django.conf import settings

from escalations.notifications.mail import mail_server_problem
from loose_ends.core import environment
from loose_ends.core.celery import app
from loose_ends.ops.doctor.findings import Advice, Problem, first_line

_PREFIX = "LOOSE_ENDS_"
# Valid variables that the settings do not read: they are for the client, the tests or a few commands.
_READ_ELSEWHERE = {"URL", "TOKEN", "SIGNING_SECRET", "JOURNAL", "CLAIMS", "POSTGRES_BIN", "TEST_ALL"}
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def variables() -> Iterator[Problem]:
    known = {name.removeprefix(_PREFIX) for name in environment.asked_for} | _READ_ELSEWHERE
    given = {name for name, value in os.environ.items() if name.startswith(_PREFIX) and value.strip()}
    for name in sorted({name.removeprefix(_PREFIX) for name in given} - known):
        close = get_close_matches(name, known, n=1)
        yield Advice(
            f"{_PREFIX}{name} is set, and the server does not read it.",
            f"Did you mean {_PREFIX}{close[0]}?" if close else "Remove it.",
        )
    if not settings.EMBEDDED_DATABASE and not environment.text("LOOSE_ENDS_SECRET_KEY"):
        yield Advice(
            "The secret key is a file on this machine alone. Stored secrets cannot be read without it.",
            f"Put the contents of {settings.DATA_DIR / 'secret-key'} in LOOSE_ENDS_SECRET_KEY everywhere.",
        )


def broker() -> Iterator[Problem]:
    try:
        with app.connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)
    except Exception as error:  # Each transport has errors of its own.
        yield Problem(
            f"The broker cannot be used: {first_line(error)}.",
            "Start it, or correct LOOSE_ENDS_BROKER_URL. The work waits in the database meanwhile.",
        )


def email() -> Iterator[Problem]:
    if not settings.EMAIL_ENABLED:
        yield Advice(
            "No email is sent, so nobody is told of a handoff that way.", "Set LOOSE_ENDS_EMAIL_URL."
        )
        return
    if why := mail_server_problem():
        yield Problem(why, "Correct LOOSE_ENDS_EMAIL_URL, or the mail server.")
    is_encrypted = settings.EMAIL_USE_TLS or settings.EMAIL_USE_SSL
    if settings.EMAIL_HOST_PASSWORD and not is_encrypted and settings.EMAIL_HOST not in _LOOPBACK:
        yield Advice(
            "The mail server's password, and links to reset passwords, cross the network unencrypted.",
            "Start LOOSE_ENDS_EMAIL_URL with smtp+tls:// or smtp+ssl://.",
        )


def address() -> Iterator[Problem]:
    """Request the sign-in page at the base URL, through any reverse proxy, and report what goes wrong."""
    base = settings.BASE_URL
    if not environment.text("LOOSE_ENDS_BASE_URL"):
        if not settings.EMBEDDED_DATABASE:
            yield Advice(f"Links lead to {base}.", "Set LOOSE_ENDS_BASE_URL to the address that people use.")
        return
    if base.startswith("http://") and urlsplit(base).hostname not in _LOOPBACK:
        yield Advice(
            "Passwords and tokens cross the network unencrypted.",
            "Put a proxy with TLS in front, and give LOOSE_ENDS_BASE_URL its https address.",
        )
    # With only these handlers, the opener follows no redirect and raises for no status.
    opener = OpenerDirector()
    opener.add_handler(HTTPHandler())
    opener.add_handler(HTTPSHandler())
    page = f"{base}/accounts/login/"
    try:
        with opener.open(page, timeout=10) as answer:
            status, location, ours = answer.status, answer.headers["Location"], answer.headers["X-Request-ID"]
    except (OSError, HTTPException) as error:
        cause = getattr(error, "reason", error)
        if isinstance(cause, ssl.SSLCertVerificationError):
            yield Problem(
                f"The certificate of {base} is not accepted: {cause.verify_message.rstrip('.')}.",
                "Renew it. If a private authority signed it, set SSL_CERT_FILE here and for agents.",
            )
        else:
            yield Advice(
                f"{base} does not answer from this machine: {cause}.",
                "If it should, start the proxy or correct LOOSE_ENDS_BASE_URL.",
            )
        return
    if location == page:
        yield Problem(f"{base} redirects to itself.", "Have the proxy set X-Forwarded-Proto to https.")
    elif ours and status == HTTPStatus.BAD_REQUEST:
        yield Problem(f"{base} refuses its own name.", "Have the proxy pass on the Host header.")
    elif status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        yield Problem(f"{base} answers {status}.", "Start `loose-ends web` where the proxy looks for it.")
    elif not ours:
        yield Advice(
            f"Something other than Loose Ends answers {status} at {base}.",
            "Unless that is a gateway of yours, correct the proxy or LOOSE_ENDS_BASE_URL.",
        )
