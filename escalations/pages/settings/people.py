"""The list of people, inviting one, and one person's page."""

from collections.abc import Callable
from typing import Any

from allauth.mfa.models import Authenticator
from django.conf import settings
from django.contrib.auth.models import Group
from django.db.models import Exists, OuterRef, QuerySet
from django.db.transaction import atomic
from django.http import HttpResponse
from django.urls import reverse

from escalations.actions.ownership.lost_grants import release_orphans
from escalations.http.allauth_adapters import mail_password_link
from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import ADMINISTRATOR
from escalations.models import OPEN, Escalation
from escalations.pages.settings.form_actions import Action, Done, ShownOnce, found, respond, typed
from escalations.pages.settings.grants import remove_grant
from escalations.pages.settings.tokens import token_actions, token_context
from reviewers import accounts
from reviewers.grant_changes import grants_to
from reviewers.models import Identity, Queue, Reviewer


@page("GET POST", ADMINISTRATOR)
def people(request: Visit) -> HttpResponse:
    def context() -> dict[str, Any]:
        everyone = _people().prefetch_related("groups").order_by("-is_active", "email")
        return {"people": everyone, "has_mail": settings.EMAIL_ENABLED, "provider": settings.OIDC}

    @atomic
    def invite() -> ShownOnce:
        administrator = "administrator" in request.POST
        invited = accounts.invite(typed(request, "email"), administrator=administrator, actor=request.user)
        return _pass_on(f"Invited {invited}.", invited, accounts.password_link(invited), request.user)

    return respond(request, "settings/people.html", context, {"invite": invite})


@page("GET POST", ADMINISTRATOR)
def person(request: Visit, person_id: int) -> HttpResponse:
    actor, person = request.user, found(_people(), person_id)

    def context() -> dict[str, Any]:
        return token_context(person) | {
            "person": found(_people(), person_id),
            "grants": grants_to(person),
            "teams": Group.objects.filter(user=person).order_by("name"),
            "owned": Queue.objects.filter(owner=person).order_by("slug"),
            "held": Escalation.objects.filter(OPEN, assignee=person).count(),
            "successors": Reviewer.objects.filter(is_active=True).exclude(pk=person.pk).order_by("email"),
            "may_use_password": accounts.may_use_password(person),
        }

    @atomic
    def reset_password() -> ShownOnce:
        return _pass_on(
            f"Made a new link for {person}.", person, accounts.reset_password(person, actor=actor), actor
        )

    def doing(change: Callable[[], None], message: str) -> Action:
        def action() -> Done:
            change()
            release_orphans()
            is_shut_out = person == actor and not (person.is_active and person.is_superuser)
            return Done(f"{person} {message}", reverse("inbox") if is_shut_out else "")

        return action

    actions: dict[str, Action] = {
        "reset_password": reset_password,
        "remove_two_factor": doing(
            lambda: accounts.remove_two_factor(person, actor=actor), "no longer has two-factor."
        ),
        "unlink": doing(lambda: accounts.unlink(person, actor=actor), "is unlinked from the provider."),
        "promote": doing(
            lambda: accounts.set_administrator(person, True, actor=actor), "is now an administrator."
        ),
        "demote": doing(
            lambda: accounts.set_administrator(person, False, actor=actor), "is no longer an administrator."
        ),
        "deactivate": doing(
            lambda: accounts.deactivate(person, successor=typed(request, "successor"), actor=actor),
            "is deactivated.",
        ),
        "reactivate": doing(lambda: accounts.reactivate(person, actor=actor), "is active again."),
        "remove_grant": lambda: remove_grant(request, person),
        # Never issuing or rotating: whoever holds a person's token can decide in their name.
        "revoke_token": token_actions(request, person)["revoke_token"],
    }
    return respond(request, "settings/person.html", context, actions)


def _people() -> QuerySet[Reviewer]:
    return Reviewer.objects.annotate(
        has_two_factor=Exists(Authenticator.objects.filter(user=OuterRef("pk"))),
        is_linked=Exists(Identity.objects.filter(reviewer=OuterRef("pk"))),
    )


def _pass_on(heading: str, person: Reviewer, link: str, sender: Reviewer) -> ShownOnce:
    mail_password_link(person, link, sender=sender)
    how = (
        "It is also on its way by email."
        if settings.EMAIL_ENABLED
        else "No mail is set up, so pass it on yourself."
    )
    return ShownOnce(
        heading, {"Link": link}, f"The link lets them choose a password, once, within three days. {how}"
    )
