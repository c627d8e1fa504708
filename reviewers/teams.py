"""Teams: people who are granted queues together. Each is one of Django's groups."""

from django.contrib.auth.models import Group

from loose_ends.core.refusals import Conflict
from reviewers.audit import record_change
from reviewers.grant_changes import grants_to, set_grant
from reviewers.grants import changing_access
from reviewers.models import Reviewer, TeamSource
from reviewers.names import clean_name


def save_team(team: Group, name: str, provider_group: str, *, actor: Reviewer) -> Group:
    """Add or change a team. With a `provider_group`, its members are updated at each OIDC sign-in."""
    name, provider_group = clean_name(name, "name"), provider_group.strip()
    if provider_group:
        clean_name(provider_group, "provider_group", longest=500)
    with changing_access(actor, as_administrator=True):
        if Group.objects.filter(name__iexact=name).exclude(pk=team.pk).exists():
            raise Conflict("team_exists", f"There is already a team called {name}.")
        before = _audit_fields(team) if team.pk else {}
        team.name = name
        team.save()
        TeamSource.objects.filter(team=team).delete()
        if provider_group:
            TeamSource.objects.create(team=team, provider_group=provider_group)
        record_change(actor=actor, subject=f"team {name}", before=before, after=_audit_fields(team))
    return team


def delete_team(team: Group, *, actor: Reviewer) -> None:
    with changing_access(actor, as_administrator=True):
        # One by one, so that each queue's managers find it in their audit.
        for held in grants_to(team):
            set_grant(team, held.queue, None, actor=actor)
        members = list(Reviewer.objects.filter(groups=team).order_by("email"))
        record_change(actor=actor, subject=f"team {team}", before=_audit_fields(team) | {"members": members})
        Group.objects.filter(pk=team.pk).delete()


def set_member(team: Group, person: Reviewer, is_member: bool, *, actor: Reviewer) -> None:
    with changing_access(actor, as_administrator=True):
        move_member(team, person, is_member, actor=actor)


def move_member(team: Group, person: Reviewer, is_member: bool, *, actor: Reviewer, why: str = "") -> None:
    """Add or remove a member, with no permission check. Call it inside `changing_access`."""
    if person.groups.filter(pk=team.pk).exists() != is_member:
        (person.groups.add if is_member else person.groups.remove)(team)
        before, after = ({}, {"member": person}) if is_member else ({"member": person}, {})
        record_change(actor=actor, subject=f"team {team}{why}", before=before, after=after)


def _audit_fields(team: Group) -> dict[str, object]:
    return {"name": team.name, "provider_group": TeamSource.objects.filter(team=team).first()}
