"""Who has access to a queue: the queue's own page of grants, and the same on a person's or team's page."""

from typing import Any

from django import forms
from django.contrib.auth.models import Group
from django.http import HttpResponse
from django.urls import reverse

from escalations.domain.labels import ACTIONS, label
from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import MANAGER
from escalations.pages.forms import CheckboxesField, PageForm, RowField, TextField, int_or_zero
from escalations.pages.settings.form_actions import Action, Checked, Done, respond
from escalations.pages.settings.pickers import active_people, ask_about_new_owner
from loose_ends.core.refusals import Conflict
from loose_ends_client.rules import Kind
from reviewers.grant_changes import Grant, Holder, grants_in, grants_to, set_grant
from reviewers.grants import Role, has_role
from reviewers.models import Queue, Reviewer
from reviewers.queues import change_queue, get_queue

_ROLES = {
    Role.VIEWER: "Reads the cases.",
    Role.REVIEWER: "Also claims cases, records checks, decides and closes by hand.",
    Role.MANAGER: "Also changes the queue's settings and who has access.",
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

    def save(self, holder: Holder, queue: Queue, actor: Reviewer) -> str:
        """Give the grant, and return the message to show."""
        if isinstance(holder, Reviewer) and not holder.is_active:
            raise Conflict("deactivated", f"{holder} is deactivated. Reactivate them first.")
        role, kinds = self.value("role"), [kind for kind in Kind if kind in self.value("kinds")]
        set_grant(holder, queue, role, kinds, actor=actor)
        return f"{holder} now has access to {queue} as a {label(role, 'role').text.lower()}."

    def options(self, editing: Grant | None = None) -> dict[str, Any]:
        """Return the context of `settings/grant_fields.html`. A refused form keeps what was chosen."""
        is_refused = "role" in self.data
        role = self["role"].data if is_refused else str(editing.role if editing else Role.REVIEWER)
        ticked = self.value("kinds") if is_refused else (editing and editing.kinds) or list(Kind)
        return {
            "roles": [(each, means, str(each) == role) for each, means in _ROLES.items()],
            "kinds": [(kind, ACTIONS[kind], kind in ticked) for kind in Kind],
        }


class OwnerForm(PageForm):
    person = RowField("person", Reviewer.objects.filter(is_active=True))


class QueueForm(PageForm):
    queue = RowField("queue", Queue.with_deleted.all())


class LiveQueueForm(PageForm):
    queue = RowField("queue", Queue.objects.all())


@page("GET POST", MANAGER)
def grants(request: Visit, slug: str) -> HttpResponse:
    actor = request.user
    queue = get_queue(slug, actor=actor, role=Role.MANAGER)
    form = GrantForm(request.POST)

    def context() -> dict[str, Any]:
        held = {_key(each.holder): each for each in grants_in(queue)}
        chosen = form["holder"].data if "role" in request.POST else request.GET.get("holder")
        editing, teams = held.get(chosen or ""), Group.objects.order_by("name")
        return form.options(editing) | {
            "queue": queue,
            "grants": held,
            "editing": editing,
            "chosen": chosen,
            "choices": {
                heading: {_key(each): each for each in holders if _key(each) not in held}
                for heading, holders in (("Teams", teams), ("People", active_people()))
            },
        }

    def state() -> object:
        queue.refresh_from_db(fields=["owner"])
        return queue.owner_id, _state(grants_in(queue))

    def changed(message: str) -> Done:
        return Done(message, "" if has_role(actor, queue, Role.MANAGER) else reverse("account"))

    def save() -> Done:
        return changed(form.save(form.value("holder"), queue, actor))

    def remove() -> Done:
        set_grant(holder := form.value("holder"), queue, None, actor=actor)
        return changed(_removed(holder, queue))

    def make_owner() -> Done:
        owner = OwnerForm(request.POST).value("person")
        ask_about_new_owner(request, owner.email, [queue])
        change_queue(queue.slug, {"owner": owner.email}, actor=actor)
        return Done(f"{owner} now owns {queue}.")

    actions = {"save": save, "remove": remove, "make_owner": make_owner}
    checked = {do: Checked(action, relies_on=state) for do, action in actions.items()}
    return respond(request, "settings/grants.html", context, checked)


def holder_context(request: Visit, holder: Holder) -> dict[str, Any]:
    """Return the context of `settings/holder_grants.html`, for an administrator."""
    held = grants_to(holder)
    own = [each.queue.pk for each in held if each.holder == holder]
    return GrantForm(request.POST).options() | {
        "grants": held,
        "grantable": Queue.objects.exclude(pk__in=own).order_by("slug"),
    }


def holder_actions(request: Visit, holder: Holder) -> dict[str, Action]:
    """Return the actions of a person's or team's page. Only there can a deleted queue's grant be removed."""

    def give() -> Done:
        queue = LiveQueueForm(request.POST).value("queue")
        return Done(GrantForm(request.POST).save(holder, queue, request.user))

    def remove() -> Done:
        set_grant(holder, queue := QueueForm(request.POST).value("queue"), None, actor=request.user)
        return Done(_removed(holder, queue))

    def state() -> object:
        return _state(grants_to(holder))

    return {"give_grant": Checked(give, relies_on=state), "remove_grant": Checked(remove, relies_on=state)}


def _removed(holder: Holder, queue: Queue) -> str:
    if isinstance(holder, Reviewer) and has_role(holder, queue, Role.VIEWER):
        how = "as an administrator" if holder.is_superuser else "through a team"
        return f"Removed their own access, but {holder} can still open {queue} {how}."
    return f"{holder} no longer has access to {queue}."


def _state(held: list[Grant]) -> object:
    return [(_key(each.holder), each.queue.pk, each.role.value, each.kinds) for each in held]


def _key(holder: Holder) -> str:
    return f"{'team' if isinstance(holder, Group) else 'person'}-{holder.pk}"
