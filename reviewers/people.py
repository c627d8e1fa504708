"""Adding and finding people."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from django.core.exceptions import ValidationError
from django.core.validators import validate_email

from loose_ends.core.refusals import Conflict, Invalid
from reviewers import tokens
from reviewers.audit import record_change
from reviewers.grant_changes import widen_grant
from reviewers.grants import Role, changing_access
from reviewers.models import Queue, Reviewer, ReviewerToken

_LONGEST_EMAIL = 254


@dataclass(frozen=True)
class Credentials:
    reviewer: Reviewer
    password: str | None
    token: str


def clean_email(email: str, path: str = "email") -> str:
    email = email.strip().lower()
    try:
        validate_email(email)
        # An invalid byte in a command-line argument becomes a lone surrogate, which Django accepts.
        email.encode()
    except (ValidationError, UnicodeEncodeError):
        raise Invalid(path, "This is not an email address.") from None
    if len(email) > _LONGEST_EMAIL:
        raise Invalid(path, f"An email address has at most {_LONGEST_EMAIL} characters.")
    return email


def find_reviewer(email: str, path: str) -> Reviewer:
    reviewer = Reviewer.objects.filter(email=clean_email(email, path), is_active=True).first()
    if reviewer is None:
        raise Invalid(path, f"Nobody here has the address {email}. Add them with `loose-ends add-reviewer`.")
    return reviewer


@changing_access(None)
def add_reviewer(
    email: str,
    *,
    admin: bool = False,
    grants: Sequence[tuple[Queue, Role]] = (),
    read_only: bool = False,
    valid_until: datetime | None = None,
) -> Credentials:
    """Add a person and issue a token. An existing person keeps their password, and gains the grants."""
    reviewer, created = Reviewer.objects.select_for_update(no_key=True).get_or_create(
        email=clean_email(email)
    )
    if not reviewer.is_active:
        # The token would be refused now, but would start working if they were reactivated.
        raise Conflict("deactivated", f"{reviewer} is deactivated. Reactivate them under Settings, People.")
    password = secrets.token_urlsafe(15) if created else None
    if password:
        reviewer.set_password(password)
    before = {} if created else {"administrator": reviewer.is_superuser}
    reviewer.is_superuser |= admin
    reviewer.save()
    token = ReviewerToken(reviewer=reviewer, read_only=read_only, valid_until=valid_until)
    after = {"administrator": reviewer.is_superuser, "token": tokens.issued_in_words(token)}
    record_change(actor=None, subject=f"person {reviewer}", before=before, after=after)
    for queue, role in grants:
        widen_grant(reviewer, queue, role)
    return Credentials(reviewer, password, tokens.issue(token))
