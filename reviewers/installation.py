"""What a new installation starts with: an administrator, and the default queue, `triage`."""

from dataclasses import dataclass

from django.db import transaction
from django.utils.crypto import salted_hmac

from reviewers.models import TRIAGE, Queue, Reviewer
from reviewers.queues import add_queue

FIRST_ADMINISTRATOR = "admin@loose-ends.localhost"


@dataclass(frozen=True)
class SignIn:
    email: str
    password: str


@transaction.atomic
def ensure_installed() -> None:
    if Queue.objects.filter(slug=TRIAGE).exists():
        return
    administrator, _ = Reviewer.objects.get_or_create(email=FIRST_ADMINISTRATOR, is_superuser=True)
    administrator.set_password(_first_password(administrator))
    administrator.save()
    add_queue(TRIAGE, owner=administrator)


def first_sign_in() -> SignIn | None:
    """Return the first administrator's credentials, until anyone signs in or that password is changed."""
    if Reviewer.objects.filter(last_login__isnull=False).exists():
        return None
    administrator = Reviewer.objects.filter(email=FIRST_ADMINISTRATOR, is_active=True).first()
    if administrator is None or not administrator.check_password(password := _first_password(administrator)):
        return None
    return SignIn(administrator.email, password)


def renew_first_password(old_secret_key: str, new_secret_key: str) -> None:
    """Derive an unchanged first password again from the new secret key, so that it can still be printed."""
    administrator = Reviewer.objects.filter(email=FIRST_ADMINISTRATOR, last_login=None).first()
    if administrator and administrator.check_password(_first_password(administrator, old_secret_key)):
        administrator.set_password(_first_password(administrator, new_secret_key))
        administrator.save()


def _first_password(administrator: Reviewer, secret_key: str | None = None) -> str:
    # Derived from the secret key, so that any later process can print it although only its hash is stored.
    created = f"{administrator.created_at.timestamp():.6f}"
    return salted_hmac("first password", created, secret_key, algorithm="sha256").hexdigest()[:20]
