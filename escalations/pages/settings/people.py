"""The list of people, inviting one, and one person's page."""

from collections.abc import Callable
from typing import Any

from allauth.mfa.models import Authenticator
from django import forms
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
from escalations.pages.forms import PageForm, StorableTextField
from escalations.pages.settings.form_actions import Action, Done, ShownOnce, get_or_not_found, respond
from escalations.pages.settings.grants import remove_grant
from escalations.pages.settings.tokens import token_actions, token_context
from reviewers import accounts
from reviewers.grant_changes import grants_to
from reviewers.models import Identity, Queue, Reviewer


class InvitationForm(PageForm):
    email = StorableTextField()
    administrator = forms.BooleanField(required=False)


class DeactivationForm(PageForm):
    successor = StorableTextField()


@page("GET POST", ADMINISTRATOR)
def people(request: Visit) -> HttpResponse:
    def context() -> dict[str, Any]:
        everyone = _people().prefetch_related("groups").order_by("-is_active", "email")
        return {"people": everyone, "has_mail": settings.EMAIL_ENABLED, "provider": settings.OIDC}

    @atomic
    def invite() -> ShownOnce:
        invited = accounts.invite(**InvitationForm(request.POST).values(), actor=request.user)
        return _send_link(f"Invited {invited}.", invited, accounts.password_link(invited), request.user)

    return respond(request, "settings/people.html", context, {"invite": invite})


@page("GET POST", ADMINISTRATOR)
def person(request: Visit, person_id: int) -> HttpResponse:
    actor, person = request.user, get_or_not_found(_people(), person_id)

    def context() -> dict[str, Any]:
        return token_context(person) | {
            "person": get_or_not_found(_people(), person_id),
            "grants": grants_to(person),
            "teams": Group.objects.filter(user=person).order_by("name"),
            "owned": Queue.objects.filter(owner=person).order_by("slug"),
            "held": Escalation.objects.filter(OPEN, assignee=person).count(),
            "successors": Reviewer.objects.filter(is_active=True).exclude(pk=person.pk).order_by("email"),
            "may_use_password": accounts.may_use_password(person),
        }

    @atomic
    def reset_password() -> ShownOnce:
        return _send_link(
            f"Made a new link for {person}.", person, accounts.reset_password(person, actor=actor), actor
        )

    def as_action(change: Callable[[], None], message: str) -> Action:
        def action() -> Done:
            change()
            release_orphans()
            lost_access = person == actor and not (person.is_active and person.is_superuser)
            return Done(f"{person} {message}", reverse("inbox") if lost_access else "")

        return action

    actions: dict[str, Action] = {
        "reset_password": reset_password,
        "remove_two_factor": as_action(
            lambda: accounts.remove_two_factor(person, actor=actor), "no longer has two-factor."
        ),
        "unlink": as_action(lambda: accounts.unlink(person, actor=actor), "is unlinked from the provider."),
        "promote": as_action(
            lambda: accounts.set_administrator(person, True, actor=actor), "is now an administrator."
        ),
        "demote": as_action(
            lambda: accounts.set_administrator(person, False, actor=actor), "is no longer an administrator."
        ),
        "deactivate": as_action(
            lambda: accounts.deactivate(person, **DeactivationForm(request.POST).values(), actor=actor),
            "is deactivated.",
        ),
        "reactivate": as_action(lambda: accounts.reactivate(person, actor=actor), "is active again."),
        "remove_grant": lambda: remove_grant(request, person),
        # An administrator cannot issue or rotate a person's token: it would let them decide as that person.
        "revoke_token": token_actions(request, person)["revoke_token"],
    }
    return respond(request, "settings/person.html", context, actions)


def _people() -> QuerySet[Reviewer]:
    return Reviewer.objects.annotate(
        has_two_factor=Exists(Authenticator.objects.filter(user=OuterRef("pk"))),
        is_linked=Exists(Identity.objects.filter(reviewer=OuterRef("pk"))),
    )


def _send_link(heading: str, person: Reviewer, link: str, sender: Reviewer) -> ShownOnce:
    mail_password_link(person, link, sender=sender)
    how = (
        "It is also on its way by email."
        if settings.EMAIL_ENABLED
        else "No mail is set up, so pass it on yourself."
    )
    return ShownOnce(
        heading, {"Link": link}, f"The link lets them choose a password, once, within three days. {how}"
    )
