"""The page on which a queue's managers connect its on-call rotas, and see how they stand."""

from functools import cache
from typing import Any

from django.conf import settings
from django.http import HttpResponse

from escalations.actions.rotas.refresh import refresh
from escalations.actions.settings import rotas
from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import MANAGER
from escalations.models import Rota
from escalations.notifications.rota_status import RotaStatus, rota_statuses, status_of
from escalations.pages.forms import CheckboxesField, PageForm, StorableTextField
from escalations.pages.settings.form_actions import Action, Checked, Done, respond
from escalations.pages.settings.pickers import person_choices
from escalations.schemas.queue_timing import time_zones
from escalations.schemas.rotas import RotaSettings
from loose_ends.core.refusals import Invalid
from reviewers.grants import Role, people_with
from reviewers.queues import get_queue
from transactions.schemas.parsing import read

_MOST_UNKNOWN_SHOWN = 50


class RotaForm(PageForm):
    name = StorableTextField()
    url = StorableTextField()
    time_zone = StorableTextField()
    # The names in the feed, and the person chosen for each.
    names = CheckboxesField()
    emails = CheckboxesField()


@page("GET POST", MANAGER)
def queue_on_call(request: Visit, slug: str) -> HttpResponse:
    actor, form = request.user, RotaForm(request.POST)
    queue = get_queue(slug, actor=actor, role=Role.MANAGER)

    def context() -> dict[str, Any]:
        return {
            "queue": queue,
            "has_mail": settings.EMAIL_ENABLED,
            "rotas": [(status, _names_to_match(status)) for status in rota_statuses(queue)],
            "people": dict(person_choices(people_with(queue, Role.VIEWER).order_by("email"))),
            "time_zones": time_zones().values(),
        }

    def stored() -> Rota:
        return rotas.get_rota(slug, form.value("name"), actor=actor)

    def posted() -> RotaSettings:
        return read(RotaSettings, {name: form.value(name) for name in ("url", "time_zone")})

    @cache
    def feed() -> dict[str, Any]:
        return rotas.try_feed(slug, form.value("name"), posted(), actor=actor)

    def add() -> Done:
        if queue.rotas.filter(name=rotas.clean_name(form.value("name"))).exists():
            raise Invalid("name", "This queue already has a rota of that name. Choose another.")
        return change()

    def change() -> Done:
        rota = rotas.save_rota(slug, form.value("name"), posted(), feed(), actor=actor)
        return Done(f"Saved. {_who_is_on_call(rota)}" if feed() else "There were no changes to save.")

    def match() -> Done:
        chosen = zip(form.value("names"), form.value("emails"), strict=False)
        people = read(RotaSettings, {"people": {name: email for name, email in chosen if email}})
        rota = rotas.save_rota(slug, form.value("name"), people, {}, actor=actor)
        return Done(f"Saved. {_who_is_on_call(rota)}")

    def report_reading() -> Done:
        if (rota := stored()).last_error:
            raise Invalid("", f"The feed could not be read. {rota.last_error}")
        return Done(f"The feed was read. {_who_is_on_call(rota)}")

    def remove() -> Done:
        rotas.remove_rota(slug, form.value("name"), actor=actor)
        return Done("The rota was removed.")

    actions: dict[str, Action] = {
        "add": Checked(add, prepare=feed),
        "change": Checked(change, prepare=feed),
        "match": Checked(match, relies_on=lambda: list(queue.rotas.order_by("pk").values_list("people"))),
        "read": Checked(report_reading, prepare=lambda: refresh(stored())),
        "remove": remove,
    }
    return respond(request, "settings/queue_on_call.html", context, actions)


def _names_to_match(status: RotaStatus) -> list[tuple[str, str]]:
    """Return each name that is unknown or that a manager has matched, with the email chosen for it."""
    rota = status.rota
    spelt = {name.casefold(): name for *_, names in rota.stored_shifts for name in names}
    unknown = dict.fromkeys((name.casefold() for name in status.unknown[:_MOST_UNKNOWN_SHOWN]), "")
    return [(spelt.get(name, name), email) for name, email in (unknown | rota.people).items()]


def _who_is_on_call(rota: Rota) -> str:
    status = status_of(rota)
    if status.on_call:
        return f"On call now: {', '.join(status.on_call)}."
    return (
        "The name on call now is unknown. Say below who it is."
        if status.unknown_now
        else "Nobody is on call now."
    )
