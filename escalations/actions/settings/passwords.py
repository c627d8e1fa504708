"""Setting a password, which the account page, a mailed link and the command line all do."""

from django.contrib.auth.hashers import make_password

from escalations.notifications.account_mail import mail_change
from reviewers.accounts import settle_tokens
from reviewers.audit import record_change
from reviewers.grants import changing_access
from reviewers.models import Reviewer


def set_password(
    person: Reviewer, password: str, *, revoke_tokens: bool, how: str, actor: Reviewer | None
) -> None:
    """Set the password, which ends the person's sessions, and tell them `how` it was done."""
    person.password = make_password(password)  # This is slow, so it comes before the lock.
    with changing_access(None):
        # Saving every field could undo a deactivation made while the password was being hashed.
        person.save(update_fields=["password"])
        after = {"password": "changed"} | settle_tokens(person, revoke=revoke_tokens)
        record_change(actor=actor, subject=f"person {person}", after=after)
        mail_change(person, "Your password was changed", how=how)
