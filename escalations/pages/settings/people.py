"""The list of people, inviting one, and one person's page."""

from collections.abc import Callable, Iterable
from typing import Any

from allauth.mfa.models import Authenticator
from django import forms
from django.conf import settings
from django.contrib.auth.models import Group
from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpResponse
from django.urls import reverse

from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import ADMINISTRATOR
from escalations.models import OPEN, Escalation, Message
from escalations.notifications.account_mail import LINK_SUBJECTS, mail_change, mail_password_link
from escalations.pages.forms import PageForm, StorableTextField
from escalations.pages.settings.form_actions import (
    Action,
    Checked,
    Done,
    ShownOnce,
    get_or_not_found,
    respond,
    sensitive,
)
from escalations.pages.settings.grants import holder_actions, holder_context
from escalations.pages.settings.pickers import active_people, ask_about_new_owner, person_choices
from escalations.pages.settings.tokens import token_actions, token_context
from reviewers import accounts, two_factor
from reviewers.models import Identity, Queue, Reviewer

# What would let someone into a person's account, or make it an administrator's.
_SENSITIVE = {
    "reset_password": "Make the password link",
    "remove_two_factor": "Remove their two-factor",
    "unlink": "Unlink single sign-on",
    "promote": "Make them an administrator",
    "reactivate": "Reactivate them",
}


class InvitationForm(PageForm):
    email = StorableTextField()
    administrator = forms.BooleanField(required=False)


class RevocationForm(PageForm):
    revoke_tokens = forms.BooleanField(required=False)


class DeactivationForm(PageForm):
    successor = StorableTextField()


@page("GET POST", ADMINISTRATOR)
def people(request: Visit) -> HttpResponse:
    def context() -> dict[str, Any]:
        everyone = _people().prefetch_related("groups").order_by("-is_active", "email")
        mails = _link_mails(everyone)
        invited = next(
            (each for each in everyone if each.email == request.POST.get("email", "").strip().lower()), None
        )
        return {
            "people": [(each, mails.get(each.email)) for each in everyone],
            "invited": invited,
            "mail": invited and mails.get(invited.email),
            "has_mail": settings.EMAIL_ENABLED,
            "provider": settings.OIDC,
            "is_required": two_factor.is_required(),
            "lacking": [each for each in everyone if each.lacks_two_factor],  # type: ignore[attr-defined]
        }

    def invite() -> ShownOnce:
        invited = accounts.invite(**InvitationForm(request.POST).values(), actor=request.user)
        return _send_link(f"Invited {invited}.", invited, accounts.password_link(invited), request.user)

    def require_two_factor() -> Done:
        two_factor.require(**RevocationForm(request.POST).values(), actor=request.user)
        return Done("Two-factor is now required.")

    def make_optional() -> Done:
        two_factor.make_optional(actor=request.user)
        return Done("Two-factor is now optional.")

    actions = {
        "invite": sensitive("Invite them", invite),
        "require_two_factor": sensitive("Require two-factor", require_two_factor),
        "make_two_factor_optional": sensitive("Make two-factor optional", make_optional),
    }
    return respond(request, "settings/people.html", context, actions)


@page("GET POST", ADMINISTRATOR)
def person(request: Visit, person_id: int) -> HttpResponse:
    actor, person = request.user, get_or_not_found(_people(), person_id)

    def owned() -> list[Queue]:
        return list(Queue.objects.filter(owner=person).order_by("slug"))

    def context() -> dict[str, Any]:
        current = get_or_not_found(_people(), person_id)
        sections = token_context(person) | holder_context(request, person)
        return sections | {
            "person": current,
            "mail": _link_mails([current]).get(person.email),
            "teams": Group.objects.filter(user=person).order_by("name"),
            "owned": owned(),
            "held": Escalation.objects.filter(OPEN, assignee=person).count(),
            "successors": person_choices(active_people().exclude(pk=person.pk)),
            "may_use_password": accounts.may_use_password(person),
            "is_required": two_factor.is_required(),
        }

    def reset_password() -> ShownOnce:
        link = accounts.reset_password(person, **RevocationForm(request.POST).values(), actor=actor)
        return _send_link(f"Made a new link for {person}.", person, link, actor)

    def remove_two_factor() -> None:
        accounts.remove_two_factor(person, actor=actor)
        mail_change(person, "Two-factor was removed", how=f"by the administrator {actor}")

    def deactivate() -> None:
        successor = DeactivationForm(request.POST).value("successor")
        ask_about_new_owner(request, successor, owned())
        accounts.deactivate(person, successor=successor, actor=actor)

    def account_state() -> object:
        row = get_or_not_found(_people(), person_id)
        return row.is_active, row.is_superuser, row.password, owned()

    def as_action(change: Callable[[], None], message: str) -> Action:
        def action() -> Done:
            change()
            lost_access = person == actor and not (person.is_active and person.is_superuser)
            return Done(f"{person} {message}", reverse("inbox") if lost_access else "")

        return action

    actions: dict[str, Action] = {
        "reset_password": reset_password,
        "remove_two_factor": as_action(remove_two_factor, "no longer has two-factor."),
        "unlink": as_action(lambda: accounts.unlink(person, actor=actor), "is unlinked from the provider."),
        "promote": as_action(
            lambda: accounts.set_administrator(person, True, actor=actor), "is now an administrator."
        ),
        "demote": as_action(
            lambda: accounts.set_administrator(person, False, actor=actor), "is no longer an administrator."
        ),
        "deactivate": as_action(deactivate, "is deactivated."),
        "reactivate": as_action(lambda: accounts.reactivate(person, actor=actor), "is active again."),
    }
    actions = {do: Checked(action, relies_on=account_state) for do, action in actions.items()}
    actions |= {do: sensitive(button, actions[do]) for do, button in _SENSITIVE.items()}
    actions |= holder_actions(request, person)
    # An administrator cannot issue or rotate a person's token: it would let them decide as that person.
    actions["revoke_token"] = token_actions(request, person)["revoke_token"]
    return respond(request, "settings/person.html", context, actions)


def _people() -> QuerySet[Reviewer]:
    return Reviewer.objects.annotate(
        has_two_factor=Exists(Authenticator.objects.filter(user=OuterRef("pk"))),
        lacks_two_factor=Exists(two_factor.people_without().filter(pk=OuterRef("pk"))),
        is_linked=Exists(Identity.objects.filter(reviewer=OuterRef("pk"))),
    )


def _link_mails(people: Iterable[Reviewer]) -> dict[str, Message]:
    """Return the latest mail with a password link, by address, for those who have not signed in since."""
    signed_in = {each.email: each.last_login for each in people if each.is_active}
    mails = Message.objects.filter(email__in=signed_in, subject__in=LINK_SUBJECTS)
    latest = mails.order_by("email", "-planned_at", "-pk").distinct("email")
    return {each.email: each for each in latest if not (at := signed_in[each.email]) or at < each.planned_at}


def _send_link(heading: str, person: Reviewer, link: str, sender: Reviewer) -> ShownOnce:
    mail_password_link(person, link, sender=sender)
    how = (
        "It is also being sent by email."
        if settings.EMAIL_ENABLED
        else "No mail is set up, so pass it on yourself."
    )
    return ShownOnce(
        heading, {"Link": link}, f"The link lets them choose a password, once, within three days. {how}"
    )
