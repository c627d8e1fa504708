"""django-allauth adapters. They close sign-up, so that people join only by invitation or through OIDC."""

import logging
from datetime import timedelta
from http import HTTPStatus
from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.account.utils import perform_login
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured, PermissionDenied
from django.db.transaction import atomic
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string
from django.urls import reverse

from escalations.actions.ownership.lost_grants import release_orphans
from escalations.notifications.mail import queue_email
from loose_ends.core.refusals import Forbidden
from reviewers.accounts import may_use_password, password_link
from reviewers.audit import record_change
from reviewers.models import Reviewer
from reviewers.oidc import Claims, admit

logger = logging.getLogger(__name__)

# Groups are read only at sign-in, so this bounds how long a session outlasts a change at the provider.
_PROVIDER_SESSION = timedelta(hours=12)


def mail_password_link(person: Reviewer, link: str, *, sender: Reviewer | None) -> None:
    """Mail an invitation or a password-reset link. `sender` is None when the person asked for it."""
    is_invitation = sender is not None and person.last_login is None
    context = {"link": link, "sender": sender, "is_invitation": is_invitation}
    subject = "You are invited to Loose Ends" if is_invitation else "Choose a new password for Loose Ends"
    queue_email(to=person.email, subject=subject, body=render_to_string("account/link_mail.txt", context))


def not_signed_in(request: HttpRequest, why: str, status: int) -> HttpResponse:
    return render(request, "account/not_signed_in.html", {"why": why}, status=status)


def client_address(request: HttpRequest) -> str:
    return AccountAdapter(request).get_client_ip(request)


class AccountAdapter(DefaultAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def get_client_ip(self, request: HttpRequest) -> str:
        try:
            return str(super().get_client_ip(request))
        except (ImproperlyConfigured, PermissionDenied):
            # The request did not come through the proxies, so its X-Forwarded-For cannot be trusted.
            # A server on a Unix socket may give no address at all.
            return str(request.META.get("REMOTE_ADDR", ""))

    def _get_login_attempts_cache_key(self, request: HttpRequest, **credentials: Any) -> str:
        # allauth's own includes the Host header, so each name or port would get a fresh count.
        return str(credentials.get("email", "")).lower()

    def login(self, request: HttpRequest, user: Reviewer) -> None:
        super().login(request, user)
        if settings.OIDC and user.identities.exists():
            request.session.set_expiry(_PROVIDER_SESSION)

    @atomic
    def set_password(self, user: Reviewer, password: str) -> None:
        user.set_password(password)
        # Saving every field could undo a deactivation made while the password was being hashed.
        user.save(update_fields=["password"])
        record_change(actor=user, subject=f"person {user}", after={"password": "changed"})

    def get_password_change_redirect_url(self, request: HttpRequest) -> str:
        return reverse("account")

    def send_password_reset_mail(self, user: Reviewer, email: str, context: dict[str, Any]) -> None:
        if may_use_password(user):
            mail_password_link(user, password_link(user), sender=None)


class ProviderAdapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    """Signs people in through OpenID Connect. `admit` replaces allauth's rules on who is let in."""

    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> None:
        claims, provider = sociallogin.account.extra_data, settings.OIDC
        assert provider
        try:
            id_token, userinfo = claims.get("id_token", {}), claims.get("userinfo", {})
            person = admit(Claims.read(id_token, userinfo, provider.groups_claim, provider.trusts_email))
        except Forbidden as refusal:
            raise ImmediateHttpResponse(not_signed_in(request, refusal.detail, refusal.status)) from None
        release_orphans()
        raise ImmediateHttpResponse(
            perform_login(request, person, redirect_url=sociallogin.get_redirect_url(request))
        )

    def on_authentication_error(
        self,
        request: HttpRequest,
        provider: Any,
        error: Any = None,
        exception: Any = None,
        extra_context: Any = None,
    ) -> None:
        logger.warning(
            "Signing in through the provider failed: %r", exception or request.GET.get("error", error)
        )
        why = "The provider refused, or it took too long. If it keeps failing, the server's log says why."
        raise ImmediateHttpResponse(not_signed_in(request, why, HTTPStatus.BAD_REQUEST))
