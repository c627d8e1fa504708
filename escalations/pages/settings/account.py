"""The page of the user's own account: password, two-factor, tokens and grants."""

from typing import Any

from allauth.mfa.models import Authenticator
from django.conf import settings
from django.http import HttpResponse

from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import VIEWER
from escalations.pages.settings.form_actions import respond
from escalations.pages.settings.tokens import token_actions, token_context
from reviewers.grant_changes import grants_to


@page("GET POST", VIEWER)
def account(request: Visit) -> HttpResponse:
    person = request.user

    def context() -> dict[str, Any]:
        codes = Authenticator.objects.filter(user=person, type=Authenticator.Type.RECOVERY_CODES).first()
        return token_context(person) | {
            "has_two_factor": Authenticator.objects.filter(user=person).exists(),
            "codes_left": len(codes.wrap().get_unused_codes()) if codes else 0,
            "provider": settings.OIDC if person.identities.exists() else None,
            "grants": grants_to(person),
        }

    return respond(request, "settings/account.html", context, token_actions(request, person))
