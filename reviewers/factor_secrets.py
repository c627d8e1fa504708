"""Keeps two-factor secrets and the seeds of recovery codes sealed in django-allauth's table."""

from allauth.mfa.adapter import DefaultMFAAdapter
from allauth.mfa.models import Authenticator
from django.core.exceptions import ValidationError
from django.db.transaction import atomic

from loose_ends.core.encryption import SEALED_PREFIX, seal, unseal
from loose_ends.core.sealed_columns import SECOND_FACTORS
from reviewers.audit import record_change
from reviewers.models import Reviewer


class SealingAdapter(DefaultMFAAdapter):  # type: ignore[misc]
    def encrypt(self, text: str) -> str:
        return seal(text)

    def decrypt(self, encrypted_text: str) -> str:
        if (text := _opened(encrypted_text)) is None:
            raise ValidationError(
                "The code cannot be checked, because this server has the wrong secret key. "
                "Ask whoever runs it to run loose-ends doctor."
            )
        return text


@atomic
def turn_off_unreadable() -> list[Reviewer]:
    """Turn two-factor off for the people whose secrets were lost with a secret key, and return them."""
    lost = [pk for column in SECOND_FACTORS for pk, value in column.rows() if _opened(value) is None]
    owners = Authenticator.objects.filter(pk__in=lost).values("user")
    people = list(Reviewer.objects.filter(pk__in=owners).order_by("email"))
    Authenticator.objects.filter(user__in=people).delete()
    for person in people:
        record_change(actor=None, subject=f"person {person}", after={"two_factor": "off, its key lost"})
    return people


def _opened(stored: str) -> str | None:
    # A process of an earlier version that runs during an upgrade still stores them in clear.
    return unseal(stored) if stored.startswith(SEALED_PREFIX) else stored
