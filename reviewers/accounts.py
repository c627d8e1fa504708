"""An administrator's actions on a person's account: invite, reset, promote and deactivate."""

from collections.abc import Iterator
from contextlib import contextmanager

from allauth.account.forms import default_token_generator
from allauth.account.utils import user_pk_to_url_str
from allauth.mfa.models import Authenticator
from django.conf import settings
from django.urls import reverse

from loose_ends.core.refusals import Conflict, Invalid
from reviewers.audit import record_change
from reviewers.grants import changing_access
from reviewers.models import Queue, Reviewer
from reviewers.people import clean_email
from reviewers.queues import change_queue
from reviewers.sessions import end_all_sessions
from reviewers.tokens import revoke_all


def invite(email: str, *, administrator: bool = False, actor: Reviewer) -> Reviewer:
    """Create an account with no password. The person signs in by a `password_link` or through OIDC."""
    with changing_access(actor, as_administrator=True):
        person = Reviewer(email=clean_email(email), is_superuser=administrator)
        if Reviewer.objects.filter(email=person.email).exists():
            raise Conflict(
                "person_exists", f"{person} already has an account. Make a new link on their page."
            )
        person.set_unusable_password()
        person.save()
        after = {"invited": True, "administrator": administrator}
        record_change(actor=actor, subject=f"person {person}", after=after)
    return person


def password_link(person: Reviewer) -> str:
    """Return a link for choosing a password. It expires once the password changes or the person signs in."""
    arguments = {"uidb36": user_pk_to_url_str(person), "key": default_token_generator.make_token(person)}
    return f"{settings.BASE_URL}{reverse('account_reset_password_from_key', kwargs=arguments)}"


def reset_password(person: Reviewer, *, revoke_tokens: bool, actor: Reviewer) -> str:
    """Invalidate the person's password, sessions and earlier links, and return a new password link."""
    with _audited_change(person, actor, password="reset") as audited:
        if person == actor:
            raise Conflict("own_password", "Change your own password under Your account.")
        require_password_allowed(person)
        person.set_unusable_password()
        audited |= settle_tokens(person, revoke=revoke_tokens)
    return password_link(person)


def settle_tokens(person: Reviewer, *, revoke: bool) -> dict[str, str]:
    """Revoke or keep the tokens of someone whose password is changing. Return what to put in the audit."""
    count = revoke_all(person) if revoke else person.working_tokens().count()
    return {"tokens": f"{count} {'revoked' if revoke else 'kept'}"} if count else {}


def require_password_allowed(person: Reviewer) -> None:
    if not person.is_active:
        raise Conflict("deactivated", f"{person} is deactivated. Reactivate them first.")
    if not may_use_password(person):
        raise Conflict("uses_provider", f"{person} signs in through the provider. Unlink them first.")


def may_use_password(person: Reviewer) -> bool:
    """Return whether the person may sign in with a password.

    Someone linked to the OIDC provider may not, as the password would still work after their removal there.
    Administrators may, because they must get in when the provider is down.
    """
    return person.is_superuser or not settings.OIDC or not person.identities.exists()


def remove_two_factor(person: Reviewer, *, actor: Reviewer) -> None:
    with _audited_change(person, actor, two_factor="removed"):
        if person == actor:
            raise Conflict("own_two_factor", "Turn your own off under Your account.")
        if not Authenticator.objects.filter(user=person).delete()[0]:
            raise Conflict("no_two_factor", f"{person} has no two-factor.")
        end_all_sessions(person)


def unlink(person: Reviewer, *, actor: Reviewer) -> None:
    """Unlink the person from the OIDC provider, and sign them out in case the link was to someone else."""
    with _audited_change(person, actor, provider="unlinked"):
        person.identities.all().delete()
        end_all_sessions(person)


def set_administrator(person: Reviewer, is_administrator: bool, *, actor: Reviewer) -> None:
    """Give or remove the administrator role. A queue's owner stays its manager through their own grant."""
    with _audited_change(person, actor):
        if not is_administrator:
            _require_another_administrator(person)
        person.is_superuser = is_administrator
        if not may_use_password(person):
            # Do this even if they have no password, because it also invalidates their password links.
            person.set_unusable_password()


def deactivate(person: Reviewer, *, successor: str = "", actor: Reviewer) -> None:
    """Deactivate the person. `successor` is the email address of whoever takes over their queues."""
    with _audited_change(person, actor):
        _require_another_administrator(person)
        owned = list(Queue.objects.filter(owner=person).order_by("slug").values_list("slug", flat=True))
        if owned and successor.strip().lower() in ("", person.email):
            raise Invalid("successor", f"{person} owns {', '.join(owned)}. Choose who takes over.")
        for slug in owned:
            change_queue(slug, {"owner": successor}, actor=actor)
        person.is_active = False
        # Old sessions, links and tokens must stay invalid if the person is reactivated.
        person.set_unusable_password()
        revoke_all(person)


def reactivate(person: Reviewer, *, actor: Reviewer) -> None:
    with _audited_change(person, actor):
        person.is_active = True


@contextmanager
def _audited_change(person: Reviewer, actor: Reviewer, **also: str) -> Iterator[dict[str, str]]:
    """Lock, save and audit the person. The block may add to `also`, which is yielded."""
    with changing_access(actor, as_administrator=True):
        person.refresh_from_db(from_queryset=Reviewer.objects.select_for_update(no_key=True))
        before = {"active": person.is_active, "administrator": person.is_superuser}
        yield also
        person.save()
        after = {"active": person.is_active, "administrator": person.is_superuser, **also}
        record_change(actor=actor, subject=f"person {person}", before=before, after=after)


def _require_another_administrator(leaving: Reviewer) -> None:
    others = Reviewer.objects.filter(is_superuser=True, is_active=True).exclude(pk=leaving.pk)
    # An administrator who has not accepted their invitation does not count.
    can_sign_in = (
        other.has_usable_password() or (settings.OIDC and other.identities.exists()) for other in others
    )
    if leaving.is_superuser and leaving.is_active and not any(can_sign_in):
        detail = f"{leaving} is the last administrator who can sign in. Make another one first."
        raise Conflict("last_administrator", detail)
