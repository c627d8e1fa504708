"""Choosing people from a list, with a warning about anyone who has never signed in."""

from collections.abc import Iterable
from typing import Any

from django import forms
from django.db.models import QuerySet
from django.http import QueryDict

from escalations.http.page_decorator import Visit
from escalations.pages.settings.form_actions import ask_first
from reviewers.models import ON_CALL, Reviewer


class OrderedSelects(forms.SelectMultiple):
    """An ordered list, shown as one select for each item and some empty ones for more."""

    def value_from_datadict(self, data: Any, files: Any, name: str) -> list[str]:
        return [each for each in data.getlist(name) if each] if isinstance(data, QueryDict) else []


def active_people() -> QuerySet[Reviewer]:
    return Reviewer.objects.filter(is_active=True).order_by("email")


def person_label(person: Reviewer) -> str:
    return person.email if person.last_login else f"{person.email} (has never signed in)"


def contact_label(entry: str) -> str:
    """Return the words for an entry of a queue's escalation chain."""
    return f"Whoever is on call ({entry.removeprefix(ON_CALL)})" if entry.startswith(ON_CALL) else entry


def person_choices(people: Iterable[Reviewer]) -> list[tuple[str, str]]:
    return [(person.email, person_label(person)) for person in people]


def ask_about_new_owner(request: Visit, email: str, queues: Iterable[object]) -> None:
    """Ask before queues go to someone who may never see them."""
    names = ", ".join(map(str, queues))
    if names and active_people().filter(email=email, last_login=None).exists():
        consequence = (
            f"{email} has never signed in. Missed deadlines in {names} would end with an owner who may "
            "not be able to get in."
        )
        ask_first(request, f"owner {email}", consequence, "Make them the owner anyway")
