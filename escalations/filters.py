"""Narrowing a list of escalations by what a URL asks for. The inbox, the API and exports share it."""

import re
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import Self

from django.db.models import Q, QuerySet
from django.utils import timezone
from pydantic import BaseModel, ConfigDict, Field

from escalations.models import Escalation
from escalations.search import containing
from escalations.vocabulary import Severity, State
from loose_ends_client.exact_json import storable
from loose_ends_client.rules import Outcome, Retry, VerdictReason
from reviewers.refusals import Invalid
from transactions.wire.values import plain_word, read_amount

NOBODY = "nobody"
_DURATION = re.compile(r"(\d{1,5})\s*(m|min|minutes?|h|hours?|d|days?|w|weeks?)", re.ASCII)
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


class Filters(BaseModel):
    """Each as typed; an empty one does not apply. A name hidden from the reader matches nothing."""

    model_config = ConfigDict(frozen=True)

    q: str = Field(default="", description="All these words, in a key, title, reference or error.")
    queue: str = ""
    state: str = Field(default="", description="One or more, comma-separated, as for the next three.")
    verdict: str = Field(default="", description="A verdict's `retry` or its `reason`.")
    severity: str = ""
    outcome: str = ""
    workflow: str = ""
    agent: str = ""
    assignee: str = Field(default="", description=f"An email address, or `{NOBODY}`.")
    cause: str = Field(default="", description="The digest of a likely cause.")
    currency: str = ""
    min_amount: str = ""
    max_amount: str = ""
    older_than: str = Field(default="", description="An age, such as `30m`, `4h` or `2d`.")
    newer_than: str = ""

    @classmethod
    def of(cls, query: Mapping[str, object]) -> Self:
        return cls.model_validate({name: query[name] for name in cls.model_fields if name in query})

    @property
    def given(self) -> dict[str, str]:
        return {name: storable(text.strip()) for name, text in self.model_dump().items() if text.strip()}

    def narrow(self, rows: QuerySet[Escalation]) -> QuerySet[Escalation]:
        for name, text in self.given.items():
            try:
                rows = rows.filter(_CONDITIONS[name](text))
            except ValueError as error:
                raise Invalid(name, str(error)) from None
        return rows


def _any_of(known: Iterable[str], *columns: str) -> Callable[[str], Q]:
    choices = list(known)

    def condition(text: str) -> Q:
        wanted = {plain_word(name) for name in text.split(",")} - {""}
        if not wanted <= set(choices):
            raise ValueError(f"Give one or more of: {', '.join(choices)}.")
        return Q(*((f"{column}__in", wanted) for column in columns if wanted), _connector=Q.OR)

    return condition


def _duration(text: str) -> timedelta:
    found = _DURATION.fullmatch(text.lower())
    if not found:
        raise ValueError("Give an age such as 30m, 4h or 2d.")
    return timedelta(**{_UNITS[found[2][0]]: int(found[1])})


_CONDITIONS: dict[str, Callable[[str], Q]] = {
    "q": containing,
    "queue": lambda text: Q(queue__slug=text.lower()),
    "state": _any_of(State, "state"),
    "verdict": _any_of([*Retry, *VerdictReason], "verdict_retry", "verdict_reason"),
    "severity": _any_of(Severity, "severity"),
    "outcome": _any_of(Outcome, "outcome"),
    "workflow": lambda text: Q(transaction__workflow__iexact=text),
    "agent": lambda text: Q(agent__name__iexact=text),
    "assignee": lambda text: Q(assignee=None) if text.lower() == NOBODY else Q(assignee__email=text.lower()),
    "cause": lambda text: Q(cause=text),
    "currency": lambda text: Q(transaction__amount_currency=text.upper()),
    "min_amount": lambda text: Q(transaction__amount_value__gte=read_amount(text)),
    "max_amount": lambda text: Q(transaction__amount_value__lte=read_amount(text)),
    "older_than": lambda text: Q(created_at__lte=timezone.now() - _duration(text)),
    "newer_than": lambda text: Q(created_at__gt=timezone.now() - _duration(text)),
}
