"""Queue messages that have a fixed text, and send any email through the mail server."""

import smtplib
import ssl
from urllib.parse import urlsplit

from django.conf import settings
from django.core.mail import EmailMessage, get_connection
from django.core.mail.backends import smtp
from django.core.mail.backends.base import BaseEmailBackend
from django.utils import timezone

from escalations.models import Message
from escalations.notifications.failures import Failure
from escalations.notifications.wake_worker import wake_worker
from loose_ends.core.encryption import seal
from loose_ends.core.outbound import tls_context


def queue_email(*, to: str, subject: str, body: str) -> None:
    """Queue an email, or do nothing if mail is not set up."""
    if settings.EMAIL_ENABLED:
        queue_message(" ".join(subject.split()) or "Loose Ends", body, email=to)


def queue_message(subject: str, body: str, **fields: object) -> None:
    """Queue a message to be sent after the current transaction commits.

    The body may hold a secret: it is stored encrypted, and erased once the message is sent or abandoned.
    """
    now = timezone.now()
    Message.objects.create(subject=subject, sealed_body=seal(body), planned_at=now, due_at=now, **fields)
    wake_worker()


def send_email(to: str, subject: str, body: str, *, identity: str) -> Failure | None:
    """Send an email now and return any failure. It is plain text, so untrusted text cannot become markup."""
    if not settings.EMAIL_ENABLED:
        return Failure("No mail server is configured. Set LOOSE_ENDS_EMAIL_URL.")
    headers = {
        # The same on each try, so that a mailbox can drop the copy sent after a crash.
        "Message-ID": f"<{identity}@{urlsplit(settings.BASE_URL).hostname}>",
        "Auto-Submitted": "auto-generated",
    }
    try:
        EmailMessage(subject, body, to=[to], headers=headers, connection=_connection()).send()
    except smtplib.SMTPRecipientsRefused as error:
        [(code, _)] = error.recipients.values()
        return Failure(f"The mail server refused {to} with code {code}.", is_final=code >= 500)
    except OSError as error:
        return Failure(_why(error))
    except ValueError:
        return Failure(f"Mail cannot be addressed to {to} from {settings.DEFAULT_FROM_EMAIL}.", is_final=True)
    return None


def mail_server_problem() -> str | None:
    """Connect and sign in as sending would, and return what went wrong. Nothing is sent."""
    try:
        with _connection():
            return None
    except OSError as error:
        return _why(error)


def _connection() -> BaseEmailBackend:
    connection: BaseEmailBackend = get_connection()
    if isinstance(connection, smtp.EmailBackend):
        # Trust the authorities that callbacks trust. Naming a private one must not drop the public ones.
        connection.ssl_context = tls_context()
    return connection


def _why(error: OSError) -> str:
    """Put an error of smtplib, TLS or the network into words. The server's own text may quote a secret."""
    is_plain = not (settings.EMAIL_USE_TLS or settings.EMAIL_USE_SSL)
    match error:
        case smtplib.SMTPAuthenticationError():
            return "The mail server refused the user name or password in LOOSE_ENDS_EMAIL_URL."
        case smtplib.SMTPResponseException():
            return f"The mail server answered with code {error.smtp_code}."
        case smtplib.SMTPNotSupportedError() if is_plain:
            return "The mail server offers no sign-in without TLS. In LOOSE_ENDS_EMAIL_URL, use smtp+tls://."
        case smtplib.SMTPNotSupportedError():
            return "The mail server lacks the TLS or sign-in that LOOSE_ENDS_EMAIL_URL asks for."
        case smtplib.SMTPServerDisconnected():
            hint = (
                "" if settings.EMAIL_USE_SSL else " If its port expects TLS from the start, try smtp+ssl://."
            )
            return f"The mail server could not be reached: it did not answer.{hint}"
        case smtplib.SMTPException():
            return "The mail server offers no way to sign in with a password."
        case ssl.SSLCertVerificationError():
            return (
                f"The mail server's certificate was not accepted: {error.verify_message.rstrip('.')}. "
                "If a private authority signed it, set SSL_CERT_FILE to that authority's certificate."
            )
        case ssl.SSLError():
            hint = " If its port expects STARTTLS, try smtp+tls://." if settings.EMAIL_USE_SSL else ""
            return f"The TLS handshake with the mail server failed.{hint}"
    return f"The mail server could not be reached: {error.strerror or 'it did not answer'}."
