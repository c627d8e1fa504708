"""Whether a session's owner has lately proved who they are, as they must to issue or change a credential.

allauth's own test takes the password from someone who has a second factor, and takes nothing from someone who
signs in through the provider. Here the session holds one time. Signing in sets it, which needs the factor if
there is one, and so does confirming. A new factor ends every other session, so no time from before it counts.
"""

from datetime import timedelta
from typing import Any

from allauth.account.signals import authentication_step_completed
from django.contrib.auth import HASH_SESSION_KEY
from django.contrib.auth.signals import user_logged_in
from django.dispatch import receiver
from django.http import HttpRequest
from django.utils import timezone

from reviewers.models import Reviewer
from reviewers.two_factor import has_two_factor

LASTS = timedelta(minutes=15)
_PROVED_AT = "proved_at"


def record_proof(request: HttpRequest, at: float | None = None) -> None:
    """Record that the user proved who they are now, or at the Unix time `at`."""
    now = timezone.now().timestamp()
    request.session[_PROVED_AT] = now if at is None else min(at, now)


def is_recent(request: HttpRequest, person: Reviewer, within: timedelta = LASTS) -> bool:
    """Return whether the proof is recent. Before a change, call it inside `changing_access`."""
    if request.session.get(_PROVED_AT, 0) < (timezone.now() - within).timestamp():
        return False
    # The session may have been ended while this request waited for the lock. It must not issue a token then,
    # just after the others were revoked.
    stored = Reviewer.objects.get(pk=person.pk)
    return bool(request.session.get(HASH_SESSION_KEY) == stored.get_session_auth_hash())


@receiver(user_logged_in)
def _signed_in(request: HttpRequest, **_: Any) -> None:
    record_proof(request)


@receiver(authentication_step_completed)
def _confirmed(
    request: HttpRequest, user: Reviewer, method: str, reauthenticated: bool = False, **_: Any
) -> None:
    if reauthenticated and (method == "mfa" or not has_two_factor(user)):
        record_proof(request)
