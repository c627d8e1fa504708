"""Mail about a person's own account: password links, and word that a password or a factor has changed.

It is only queued here, so a mail server that is down cannot fail or delay the change.
"""

from django.conf import settings
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone

from escalations.notifications.mail import queue_email
from reviewers.models import Reviewer
from reviewers.tokens import moment

_INVITATION, _RESET = LINK_SUBJECTS = (
    "You are invited to Loose Ends",
    "Choose a new password for Loose Ends",
)


def mail_password_link(person: Reviewer, link: str, *, sender: Reviewer | None) -> None:
    """Mail an invitation or a password-reset link. `sender` is None when the person asked for it."""
    is_invitation = sender is not None and person.last_login is None
    context = {"link": link, "sender": sender, "is_invitation": is_invitation} | _tokens(person)
    body = render_to_string("account/link_mail.txt", context)
    queue_email(to=person.email, subject=_INVITATION if is_invitation else _RESET, body=body)


def mail_change(person: Reviewer, what: str, *, how: str) -> None:
    """Tell the person `what` happened, such as "Your password was changed", and `how`, such as "by ..."."""
    context = {
        "person": person,
        "what": what,
        "how": how,
        "at": moment(timezone.now()),
        "link": f"{settings.BASE_URL}{reverse('account')}",
    }
    body = render_to_string("account/change_mail.txt", context | _tokens(person))
    queue_email(to=person.email, subject=f"{what} in Loose Ends", body=body)


def _tokens(person: Reviewer) -> dict[str, int]:
    return {"tokens": person.working_tokens().count()}
