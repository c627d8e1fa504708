"""The page of the user's own account: password, two-factor, sessions, tokens and grants."""

from typing import Any

from allauth.mfa.models import Authenticator
from django.conf import settings
from django.contrib.auth import logout
from django.http import HttpResponse
from django.urls import reverse

from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import VIEWER
from escalations.pages.forms import IdField, PageForm
from escalations.pages.settings.form_actions import Action, Done, respond
from escalations.pages.settings.tokens import token_actions, token_context
from reviewers import sessions, two_factor
from reviewers.grant_changes import grants_to


class SessionForm(PageForm):
    session = IdField()


@page("GET POST", VIEWER)
def account(request: Visit) -> HttpResponse:
    person = request.user

    def context() -> dict[str, Any]:
        codes = Authenticator.objects.filter(user=person, type=Authenticator.Type.RECOVERY_CODES).first()
        return token_context(person) | {
            "has_two_factor": two_factor.has_two_factor(person),
            "is_required": two_factor.is_required(),
            "sessions": sessions.open_sessions(person, request.session.session_key),
            "codes_left": len(codes.wrap().get_unused_codes()) if codes else 0,
            "provider": settings.OIDC if person.identities.exists() else None,
            "grants": grants_to(person),
        }

    def end_session() -> Done:
        sessions.end_session(person, SessionForm(request.POST).value("session"))
        return Done("That session is signed out.")

    def sign_out_everywhere() -> Done:
        sessions.sign_out_everywhere(person, actor=person)
        logout(request)
        return Done("You are signed out everywhere.", reverse("account_login"))

    actions: dict[str, Action] = {"end_session": end_session, "sign_out_everywhere": sign_out_everywhere}
    return respond(request, "settings/account.html", context, actions | token_actions(request, person))
