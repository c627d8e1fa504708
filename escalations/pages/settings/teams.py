"""The list of teams, and one team's page."""

from typing import Any

from django.conf import settings
from django.contrib.auth.models import Group
from django.db.models import Count
from django.http import HttpResponse
from django.urls import reverse

from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import ADMINISTRATOR
from escalations.pages.forms import PageForm, RowField, StorableTextField
from escalations.pages.settings.form_actions import (
    Action,
    Checked,
    Done,
    get_or_not_found,
    respond,
    sensitive,
)
from escalations.pages.settings.grants import holder_actions, holder_context
from reviewers.models import Reviewer
from reviewers.teams import delete_team, save_team, set_member


class TeamForm(PageForm):
    name = StorableTextField(label="Name")
    provider_group = StorableTextField(label="Group at the provider")


class MemberForm(PageForm):
    person = RowField("person", Reviewer.objects.all())


@page("GET POST", ADMINISTRATOR)
def teams(request: Visit) -> HttpResponse:
    def context() -> dict[str, Any]:
        rows = Group.objects.select_related("source").annotate(size=Count("user")).order_by("name")
        return {"teams": rows, "provider": settings.OIDC}

    save = _guard_provider_group(request, lambda: _save(request, Group()))
    return respond(request, "settings/teams.html", context, {"save": save})


@page("GET POST", ADMINISTRATOR)
def team(request: Visit, team_id: int) -> HttpResponse:
    def stored() -> Group:
        return get_or_not_found(Group.objects.select_related("source"), team_id)

    actor, team, people = request.user, stored(), Reviewer.objects.order_by("email")

    def stored_fields() -> TeamForm:
        row = stored()
        return TeamForm(initial={"name": row.name, "provider_group": str(getattr(row, "source", ""))})

    def context() -> dict[str, Any]:
        return holder_context(request, team) | {
            "team": stored(),
            "members": people.filter(groups=team),
            "others": people.filter(is_active=True).exclude(groups=team),
            "provider": settings.OIDC,
        }

    def set_membership(is_member: bool) -> Done:
        set_member(team, person := MemberForm(request.POST).value("person"), is_member, actor=actor)
        return Done(f"{person} has {'joined' if is_member else 'left'} {team}.")

    def delete() -> Done:
        delete_team(team, actor=actor)
        return Done(f"Deleted {team}.", reverse("teams"))

    actions: dict[str, Action] = {
        "save": _guard_provider_group(
            request, Checked(lambda: _save(request, stored()), edits=stored_fields)
        ),
        "add_member": lambda: set_membership(True),
        "remove_member": lambda: set_membership(False),
        "delete": Checked(delete, relies_on=lambda: list(people.filter(groups=team))),
    }
    return respond(request, "settings/team.html", context, actions | holder_actions(request, team))


def _guard_provider_group(request: Visit, save: Action) -> Action:
    """Naming a group at the provider invites everyone in it, so it needs what an invitation needs."""
    return sensitive("Save the team", save) if request.POST.get("provider_group") else save


def _save(request: Visit, team: Group) -> Done:
    form = TeamForm(request.POST)
    save_team(team, form.value("name"), form.value("provider_group"), actor=request.user)
    return Done(f"Saved {team}.", reverse("team", args=[team.pk]))
