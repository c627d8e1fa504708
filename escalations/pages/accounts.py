"""The django-allauth pages for signing in, passwords and two-factor. There is no sign-up."""

import logging
from collections.abc import Callable
from datetime import timedelta
from http import HTTPStatus
from typing import Any

from allauth.account import views
from allauth.account.utils import get_next_redirect_url
from allauth.mfa.base import views as two_factor
from allauth.mfa.models import Authenticator
from allauth.mfa.recovery_codes import views as recovery_codes
from allauth.mfa.totp import views as totp
from allauth.socialaccount.providers.openid_connect import views as provider
from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import path, reverse
from requests import RequestException

from escalations.http.allauth_adapters import from_address, not_signed_in
from escalations.http.page_decorator import View, Visit, page, to_confirmation
from escalations.http.permissions import PUBLIC, VIEWER
from escalations.notifications.account_mail import mail_change
from escalations.pages.settings.kept_forms import KEPT
from loose_ends.core.oidc import PROVIDER_ID
from reviewers import recent_sign_in
from reviewers.audit import record_change
from reviewers.grants import changing_access
from reviewers.models import Reviewer
from reviewers.sessions import end_other_sessions
from reviewers.two_factor import has_two_factor, is_required, mark_session, people_without

logger = logging.getLogger(__name__)


# Opening a form needs a newer sign-in than sending it does, which leaves five minutes to fill it in.
_TO_OPEN_A_FORM = recent_sign_in.LASTS - timedelta(minutes=5)
# What the audit records, and what the person is told.
_TURNED_ON = {"two_factor": "on"}, "Two-factor was turned on"
_TURNED_OFF = {"two_factor": "off"}, "Two-factor was turned off"
_NEW_CODES = {"recovery_codes": "replaced"}, "Your recovery codes were replaced"


def _factor_view(
    view: View, applies: Callable[[Reviewer], bool], change: tuple[dict[str, str], str], **options: bool
) -> View:
    """Wrap an allauth view that changes the user's factors. Redirect to the account page unless `applies`."""
    audited, told = change

    @page("GET POST", VIEWER, **options)
    def handle(request: Visit) -> HttpResponseBase:
        person = request.user
        if not applies(person):
            return redirect("account")
        if request.method != "POST":
            return _unless_recent(request) or view(request)
        with changing_access(person):
            before = _authenticators(person)
            response = _unless_recent(request) or view(request)
            if _authenticators(person) != before:
                record_change(actor=person, subject=f"person {person}", after=audited)
                mail_change(person, told, how=f"under Your account{from_address(request)}")
                end_other_sessions(request, person)
                mark_session(request, person)
                # New recovery codes are shown next, and the old ones can no longer be used to confirm.
                recent_sign_in.record_proof(request)
        return response

    return handle


def _unless_recent(request: Visit) -> HttpResponseBase | None:
    """Return the redirect to the confirmation page, unless the user has signed in or confirmed lately."""
    is_sent = request.method == "POST"
    if recent_sign_in.is_recent(request, request.user, recent_sign_in.LASTS if is_sent else _TO_OPEN_A_FORM):
        return None
    if is_sent:
        messages.error(request, "Nothing was changed, because that form was open for too long.")
    return to_confirmation(request.path)


def _authenticators(person: Reviewer) -> set[int]:
    return set(Authenticator.objects.filter(user=person).values_list("pk", flat=True))


def _may_turn_on(person: Reviewer) -> bool:
    return people_without().filter(pk=person.pk).exists()


def _turn_off(request: HttpRequest) -> HttpResponseBase:
    view: View = totp.DeactivateTOTPView.as_view(extra_context={"is_required": is_required()})
    return view(request)


@page("GET POST", VIEWER)
def change_password(request: Visit) -> HttpResponseBase:
    if not request.user.has_usable_password():
        return redirect("account")
    view: View = views.password_change
    # The form asks for the old password, which is enough only from someone who has no second factor.
    return (_unless_recent(request) if has_two_factor(request.user) else None) or view(request)


@page("GET POST", VIEWER)
def show_recovery_codes(request: Visit) -> HttpResponseBase:
    if not has_two_factor(request.user):
        return redirect("account")
    view: View = recovery_codes.view_recovery_codes
    return _unless_recent(request) or view(request)


@page("GET POST", VIEWER, during_set_up=True)
def confirm(request: Visit) -> HttpResponseBase:
    """Ask for the user's code or, if they have no second factor, for their password or the provider."""
    person, context = request.user, _confirmation_context(request)
    if has_two_factor(person):
        return redirect(reverse("mfa_reauthenticate", query={"next": context["next"]}))
    context["provider"] = settings.OIDC if person.identities.exists() else None
    if not person.has_usable_password():
        return render(request, "account/reauthenticate.html", context)
    view: View = views.ReauthenticateView.as_view(extra_context=context)
    return view(request)


@page("GET POST", VIEWER)
def confirm_with_code(request: Visit) -> HttpResponseBase:
    if not has_two_factor(request.user):
        return redirect("account")
    view: View = two_factor.ReauthenticateView.as_view(extra_context=_confirmation_context(request))
    return view(request)


def _confirmation_context(request: Visit) -> dict[str, Any]:
    then = get_next_redirect_url(request) or reverse("account")
    has_kept_form = f"?{KEPT}=" in then
    # Any other page that asked for the confirmation would ask again, so Cancel must not lead back to it.
    return {"next": then, "has_kept_form": has_kept_form, "cancel": then if has_kept_form else ""}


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


_provider = {"provider_id": PROVIDER_ID}

urlpatterns = [
    path("login/", login, name="account_login"),
    path("logout/", page("GET POST", PUBLIC)(views.logout), name="account_logout"),
    path("inactive/", page("GET", PUBLIC)(views.account_inactive), name="account_inactive"),
    path("reauthenticate/", confirm, name="account_reauthenticate"),
    path("password/", change_password, name="account_change_password"),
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
    path("two-factor/again/", confirm_with_code, name="mfa_reauthenticate"),
    path(
        "two-factor/on/",
        _factor_view(totp.activate_totp, _may_turn_on, _TURNED_ON, during_set_up=True),
        name="mfa_activate_totp",
    ),
    path("two-factor/off/", _factor_view(_turn_off, has_two_factor, _TURNED_OFF), name="mfa_deactivate_totp"),
    path("two-factor/codes/", show_recovery_codes, name="mfa_view_recovery_codes"),
    path(
        "two-factor/codes/new/",
        _factor_view(recovery_codes.generate_recovery_codes, has_two_factor, _NEW_CODES),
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
