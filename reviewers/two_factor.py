"""Who has two-factor, and requiring it of everyone who can sign in with a password.

Whether a person must set it up is worked out at sign-in and kept in their session, so that other people's
pages make no query for it. Whatever else can leave a person without a required factor ends their sessions.
"""

from typing import Any

from allauth.mfa.models import Authenticator
from django.conf import settings
from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.contrib.auth.signals import user_logged_in
from django.db.models import QuerySet
from django.dispatch import receiver
from django.http import HttpRequest

from loose_ends.core.refusals import Conflict
from reviewers.audit import record_change
from reviewers.grants import changing_access
from reviewers.models import Reviewer, SignInPolicy
from reviewers.sessions import end_all_sessions
from reviewers.tokens import revoke_all

_MUST_SET_UP = "must_set_up_two_factor"


def has_two_factor(person: Reviewer) -> bool:
    return bool(Authenticator.objects.filter(user=person).exists())


def is_required() -> bool:
    return SignInPolicy.objects.filter(requires_two_factor=True).exists()


def people_without() -> QuerySet[Reviewer]:
    """Return the active people with no second factor, except those who sign in only through the provider."""
    people = Reviewer.objects.filter(is_active=True).exclude(pk__in=Authenticator.objects.values("user"))
    if not settings.OIDC:
        return people
    return people.exclude(identities__isnull=False, password__startswith=UNUSABLE_PASSWORD_PREFIX)


def require(*, revoke_tokens: bool, actor: Reviewer) -> None:
    """Require two-factor, and sign out everyone who lacks it. `revoke_tokens` also revokes their tokens."""
    with changing_access(actor, as_administrator=True):
        lacking = list(people_without())
        if actor in lacking:
            raise Conflict("own_two_factor", "Turn on two-factor for yourself first, under Your account.")
        _set_required(True, actor)
        for person in lacking:
            end_all_sessions(person)
            if revoke_tokens and (count := revoke_all(person)):
                record_change(actor=actor, subject=f"person {person}", after={"tokens": f"{count} revoked"})


def make_optional(*, actor: Reviewer) -> None:
    with changing_access(actor, as_administrator=True):
        _set_required(False, actor)


def must_set_up(request: HttpRequest, person: Reviewer) -> bool:
    """Return whether this session may do nothing but set up two-factor."""
    return bool(request.session.get(_MUST_SET_UP)) and _lacks_required_factor(person)


@receiver(user_logged_in)
def mark_session(request: HttpRequest, user: Reviewer, **_: Any) -> None:
    request.session[_MUST_SET_UP] = _lacks_required_factor(user)


def _lacks_required_factor(person: Reviewer) -> bool:
    return is_required() and people_without().filter(pk=person.pk).exists()


def _set_required(required: bool, actor: Reviewer) -> None:
    before = {"two_factor": "required" if is_required() else "optional"}
    SignInPolicy.objects.update_or_create(pk=1, defaults={"requires_two_factor": required})
    after = {"two_factor": "required" if required else "optional"}
    record_change(actor=actor, subject="signing in", before=before, after=after)
