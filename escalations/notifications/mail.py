"""Queue messages that have a fixed text, and send any email through the mail server."""

import smtplib
import ssl
from urllib.parse import urlsplit

from django.conf import settings
from django.core.mail import EmailMessage
from django.utils import timezone

from escalations.models import Message
from escalations.notifications.failures import Failure
from escalations.notifications.wake_worker import wake_worker
from loose_ends.core.encryption import seal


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
        EmailMessage(subject, body, to=[to], headers=headers).send()
    except smtplib.SMTPRecipientsRefused as error:
        [(code, _)] = error.recipients.values()
        return Failure(f"The mail server refused {to} with code {code}.", is_final=code >= 500)
    except smtplib.SMTPAuthenticationError:
        return Failure("The mail server refused the user name or password in LOOSE_ENDS_EMAIL_URL.")
    except smtplib.SMTPResponseException as error:
        return Failure(f"The mail server answered with code {error.smtp_code}.")
    except smtplib.SMTPNotSupportedError:
        return Failure("The mail server lacks the TLS or sign-in that LOOSE_ENDS_EMAIL_URL asks for.")
    except ssl.SSLError:
        return Failure("The TLS handshake with the mail server failed.")
    except OSError as error:
        return Failure(f"The mail server could not be reached: {error.strerror or 'it did not answer'}.")
    except ValueError:
        return Failure(f"Mail cannot be addressed to {to} from {settings.DEFAULT_FROM_EMAIL}.", is_final=True)
    return None
