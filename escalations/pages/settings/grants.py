"""The page of a queue's grants: which people and teams may do what in it."""

from typing import Any

from django import forms
from django.contrib.auth.models import Group
from django.http import HttpResponse
from django.urls import reverse

from escalations.actions.ownership.lost_grants import release_orphans
from escalations.domain.labels import ACTIONS
from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import MANAGER
from escalations.pages.forms import CheckboxesField, PageForm, RowField, TextField, int_or_zero
from escalations.pages.settings.form_actions import Done, respond
from loose_ends_client.rules import Kind
from reviewers.grant_changes import Holder, grants_in, set_grant
from reviewers.grants import Role, has_role
from reviewers.models import Queue, Reviewer
from reviewers.queues import change_queue, get_queue

_ROLES = {
    Role.VIEWER: "Reads.",
    Role.REVIEWER: "Also claims, records checks, closes by hand and decides.",
    Role.MANAGER: "Also changes the settings and grants of this queue.",
}


class GrantForm(PageForm):
    holder = TextField()  # "team-ID" or "person-ID"
    role = TextField()
    kinds = CheckboxesField()

    def clean_holder(self) -> Holder:
        sort, _, pk = self.cleaned_data["holder"].partition("-")
        holder = (Group.objects if sort == "team" else Reviewer.objects).filter(pk=int_or_zero(pk)).first()
        if holder is None:
            raise forms.ValidationError("Choose a person or a team from the list.")
        return holder

    def clean_role(self) -> Role:
        role = Role.__members__.get(self.cleaned_data["role"].upper())
        if role is None:
            raise forms.ValidationError("Choose a role.")
        return role


class OwnerForm(PageForm):
    person = RowField("person", Reviewer.objects.filter(is_active=True))


class QueueForm(PageForm):
    queue = RowField("queue", Queue.with_deleted.all())


@page("GET POST", MANAGER)
def grants(request: Visit, slug: str) -> HttpResponse:
    actor = request.user
    queue = get_queue(slug, actor=actor, role=Role.MANAGER)
    people = Reviewer.objects.filter(is_active=True).order_by("email")
    form = GrantForm(request.POST)

    def context() -> dict[str, Any]:
        held = {_key(each.holder): each for each in grants_in(queue)}
        is_refused = request.method == "POST"
        chosen = form["holder"].data or "" if is_refused else request.GET.get("holder", "")
        editing = held.get(chosen)
        role = form["role"].data if is_refused else str(editing.role if editing else Role.REVIEWER)
        ticked = form.value("kinds") if is_refused else (editing and editing.kinds) or list(Kind)
        teams = Group.objects.order_by("name")
        return {
            "queue": queue,
            "grants": held,
            "editing": editing,
            "chosen": chosen,
            "choices": {
                label: {_key(each): each for each in holders if _key(each) not in held}
                for label, holders in (("Teams", teams), ("People", people))
            },
            "roles": [(str(each), means, str(each) == role) for each, means in _ROLES.items()],
            "kinds": [(kind, ACTIONS[kind], kind in ticked) for kind in Kind],
        }

    def changed(message: str) -> Done:
        release_orphans()
        return Done(message, "" if has_role(actor, queue, Role.MANAGER) else reverse("account"))

    def save() -> Done:
        role = form.value("role")
        kinds = [kind for kind in Kind if kind in form.value("kinds")]
        set_grant(holder := form.value("holder"), queue, role, kinds, actor=actor)
        return changed(f"Granted {holder} the {role} role in {queue}.")

    def remove() -> Done:
        set_grant(holder := form.value("holder"), queue, None, actor=actor)
        return changed(f"Removed the grant to {holder}.")

    def make_owner() -> Done:
        owner = OwnerForm(request.POST).value("person")
        change_queue(queue.slug, {"owner": owner.email}, actor=actor)
        return Done(f"{owner} now owns {queue}.")

    return respond(
        request, "settings/grants.html", context, {"save": save, "remove": remove, "make_owner": make_owner}
    )


def remove_grant(request: Visit, holder: Holder) -> Done:
    """Remove a grant from a person's or a team's page. Only there can a deleted queue's be removed."""
    set_grant(holder, queue := QueueForm(request.POST).value("queue"), None, actor=request.user)
    release_orphans()
    return Done(f"Removed the grant in {queue}.")


def _key(holder: Holder) -> str:
    return f"{'team' if isinstance(holder, Group) else 'person'}-{holder.pk}"
