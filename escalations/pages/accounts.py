"""The django-allauth pages for signing in, passwords and two-factor. There is no sign-up."""

import logging
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from allauth.account import views
from allauth.mfa.base import views as two_factor
from allauth.mfa.models import Authenticator
from allauth.mfa.recovery_codes import views as recovery_codes
from allauth.mfa.totp import views as totp
from allauth.mfa.utils import is_mfa_enabled
from allauth.socialaccount.providers.openid_connect import views as provider
from django.conf import settings
from django.db.transaction import atomic
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import path
from requests import RequestException

from escalations.http.allauth_adapters import not_signed_in
from escalations.http.page_decorator import View, Visit, page
from escalations.http.permissions import PUBLIC, VIEWER
from loose_ends.core.oidc import PROVIDER_ID
from reviewers.audit import record_change
from reviewers.models import Reviewer

logger = logging.getLogger(__name__)


def _account_view(view: View, applies: Callable[[Reviewer], bool], **audited: str) -> View:
    """Wrap an allauth view that changes how the user signs in.

    Redirect to the account page unless `applies`. Log `audited` if the user's authenticators change.
    """

    @page("GET POST", VIEWER)
    def handle(request: Visit) -> HttpResponseBase:
        if not applies(request.user):
            return redirect("account")
        if not audited:
            return view(request)
        with atomic():
            before = _authenticators(request.user)
            response = view(request)
            if _authenticators(request.user) != before:
                record_change(actor=request.user, subject=f"person {request.user}", after=audited)
        return response

    return handle


def _authenticators(person: Reviewer) -> set[int]:
    return set(Authenticator.objects.filter(user=person).values_list("pk", flat=True))


def _can_reauthenticate(person: Reviewer) -> bool:
    return person.has_usable_password() or bool(is_mfa_enabled(person))


@page("GET POST", PUBLIC)
def login(request: HttpRequest) -> HttpResponseBase:
    view: View = views.LoginView.as_view(extra_context={"provider": settings.OIDC})
    return view(request)


@page("GET POST", PUBLIC)
def ask_for_reset(request: HttpRequest) -> HttpResponseBase:
    view: View = views.password_reset
    return view(request) if settings.EMAIL_ENABLED else render(request, "account/no_mail.html")


@page("GET POST", PUBLIC)
def second_factor(request: HttpRequest) -> HttpResponseBase:
    # allauth treats a POST without this field as a passkey sign-in, which we do not offer.
    if request.method == "POST" and "code" not in request.POST:
        return redirect("mfa_authenticate")
    view: View = two_factor.authenticate
    return view(request)


def _oidc_view(view: View) -> View:
    def handle(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        if not settings.OIDC:
            return redirect("account_login")
        try:
            return view(request, **arguments)
        except RequestException as error:
            logger.warning("The OpenID Connect provider did not answer: %s", error)
            return not_signed_in(
                request, "The provider is not answering. Try again shortly.", HTTPStatus.BAD_GATEWAY
            )

    return handle


_has_password = Reviewer.has_usable_password
_provider = {"provider_id": PROVIDER_ID}

urlpatterns = [
    path("login/", login, name="account_login"),
    path("logout/", page("GET POST", PUBLIC)(views.logout), name="account_logout"),
    path("inactive/", page("GET", PUBLIC)(views.account_inactive), name="account_inactive"),
    path(
        "reauthenticate/",
        _account_view(views.reauthenticate, _can_reauthenticate),
        name="account_reauthenticate",
    ),
    path("password/", _account_view(views.password_change, _has_password), name="account_change_password"),
    path("password/reset/", ask_for_reset, name="account_reset_password"),
    path(
        "password/reset/sent/",
        page("GET", PUBLIC)(views.password_reset_done),
        name="account_reset_password_done",
    ),
    path(
        "password/choose/<slug:uidb36>/<slug:key>/",
        page("GET POST", PUBLIC)(views.password_reset_from_key),
        name="account_reset_password_from_key",
    ),
    path("two-factor/", second_factor, name="mfa_authenticate"),
    path(
        "two-factor/again/",
        _account_view(two_factor.reauthenticate, is_mfa_enabled),
        name="mfa_reauthenticate",
    ),
    path(
        "two-factor/on/",
        _account_view(totp.activate_totp, _can_reauthenticate, two_factor="on"),
        name="mfa_activate_totp",
    ),
    path(
        "two-factor/off/",
        _account_view(totp.deactivate_totp, is_mfa_enabled, two_factor="off"),
        name="mfa_deactivate_totp",
    ),
    path(
        "two-factor/codes/",
        _account_view(recovery_codes.view_recovery_codes, is_mfa_enabled),
        name="mfa_view_recovery_codes",
    ),
    path(
        "two-factor/codes/new/",
        _account_view(recovery_codes.generate_recovery_codes, is_mfa_enabled, recovery_codes="replaced"),
        name="mfa_generate_recovery_codes",
    ),
    path("oidc/", page("POST", PUBLIC)(_oidc_view(provider.login)), _provider, "openid_connect_login"),
    path(
        "oidc/callback/",
        page("GET", PUBLIC)(_oidc_view(provider.callback)),
        _provider,
        "openid_connect_callback",
    ),
]
