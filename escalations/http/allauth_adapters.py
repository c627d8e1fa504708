"""django-allauth adapters. They close sign-up, so that people join only by invitation or through OIDC."""

import logging
from datetime import timedelta
from http import HTTPStatus
from ipaddress import ip_address
from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.account.utils import perform_login
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured, PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from escalations.actions.ownership.lost_grants import release_orphans
from escalations.notifications.account_mail import mail_password_link
from loose_ends.core.refusals import Forbidden
from reviewers.accounts import may_use_password, password_link
from reviewers.models import Reviewer
from reviewers.oidc import Claims, admit
from reviewers.recent_sign_in import record_proof
from reviewers.sessions import UNKNOWN_ADDRESS
from reviewers.two_factor import has_two_factor

logger = logging.getLogger(__name__)

# Groups are read only at sign-in, so this bounds how long a session outlasts a change at the provider.
_PROVIDER_SESSION = timedelta(hours=12)


def not_signed_in(request: HttpRequest, why: str, status: int) -> HttpResponse:
    return render(request, "account/not_signed_in.html", {"why": why}, status=status)


def client_address(request: HttpRequest) -> str:
    """Return the client's IP address, or "" if it is not known."""
    address = AccountAdapter(request).get_client_ip(request)
    return "" if address == UNKNOWN_ADDRESS else address


def from_address(request: HttpRequest) -> str:
    """Return the end of a sentence that says where a change came from."""
    return f", from the address {address}" if (address := client_address(request)) else ""


class AccountAdapter(DefaultAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def get_client_ip(self, request: HttpRequest) -> str:
        try:
            return str(super().get_client_ip(request))
        except (ImproperlyConfigured, PermissionDenied):
            # The request did not come through the proxies, so its X-Forwarded-For cannot be trusted.
            try:
                return str(ip_address(request.META.get("REMOTE_ADDR", "")))
            except ValueError:
                return UNKNOWN_ADDRESS

    def _get_login_attempts_cache_key(self, request: HttpRequest, **credentials: Any) -> str:
        # allauth's own includes the Host header, so each name or port would get a fresh count.
        return str(credentials.get("email", "")).lower()

    def login(self, request: HttpRequest, user: Reviewer) -> None:
        super().login(request, user)
        if settings.OIDC and user.identities.exists():
            request.session.set_expiry(_PROVIDER_SESSION)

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
        response = perform_login(request, person, redirect_url=sociallogin.get_redirect_url(request))
        # The provider may have asked for nothing, because the person signed in there long ago.
        if isinstance(at := id_token.get("auth_time"), int | float) and not has_two_factor(person):
            record_proof(request, at)
        raise ImmediateHttpResponse(response)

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
