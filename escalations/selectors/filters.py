"""Filtering escalations by a URL's query parameters. The inbox, the API and exports share this."""

import re
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import Self

from django.db.models import Q, QuerySet
from django.utils import timezone
from pydantic import BaseModel, ConfigDict, Field

from escalations.domain.periods import end_of, start_of
from escalations.models import OPEN, Escalation
from escalations.models.batch_choices import Part
from escalations.models.choices import IN_FLIGHT, STANDING_ORDER, RemediationState, Severity, State
from escalations.models.copies import NONE, normalised_name
from escalations.models.escalation import IN_QUESTION, NEEDS_SIGN_OFF, QUESTIONED, UNRECONCILED
from escalations.selectors.recurring import FAILURES
from escalations.selectors.search import by_ids_if_few, containing
from loose_ends.core.refusals import Invalid
from loose_ends_client.exact_json import storable
from loose_ends_client.rules import Kind, Outcome, Pattern, Retry, VerdictReason
from reviewers.models import Queue, Reviewer
from transactions.agents import agents_called
from transactions.schemas.values import plain_word, read_amount

NOBODY = "nobody"
ENDINGS = [state.value for state in RemediationState if state not in IN_FLIGHT]
_DURATION = re.compile(r"(\d{1,5})\s*(m|min|minutes?|h|hours?|d|days?|w|weeks?)", re.ASCII)
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


class Filters(BaseModel):
    """The filters as typed. Empty ones are ignored. A name hidden from the reader matches nothing."""

    model_config = ConfigDict(frozen=True)

    q: str = Field(
        default="", description="All these words, in a key, title, reference, destination or error."
    )
    queue: str = ""
    state: str = Field(default="", description="One or more, comma-separated, as for the next three.")
    verdict: str = Field(default="", description="A verdict's `retry` or its `reason`.")
    severity: str = ""
    outcome: str = ""
    workflow: str = ""
    agent: str = ""
    assignee: str = Field(default="", description=f"An email address, or `{NOBODY}`.")
    cause: str = Field(default="", description="The digest of a likely cause.")
    group: str = Field(default="", description="A group's `id`: the open ones with that cause.")
    part: str = Field(default="", description="`confirm`, `retry`, `differs` or `unknown`.")
    currency: str = ""
    min_amount: str = ""
    max_amount: str = ""
    older_than: str = Field(default="", description="An age, such as `30m`, `4h` or `2d`.")
    newer_than: str = ""
    from_: str = Field(default="", alias="from", description="Arrived at or after this time, or date in UTC.")
    to: str = Field(default="", description="Arrived before this time, or on or before this date.")
    closed_from: str = ""
    closed_to: str = ""
    open_on: str = Field(default="", description="Open at the end of this date, or just before this time.")
    system: str = Field(default="", description=f"That of the failed step, or `{NONE}`.")
    pattern: str = ""
    remediation: str = Field(default="", description="A kind and how it ended, such as `retry:failed`.")
    late: str = Field(default="", description="Open and past a deadline now: `claim`, `close` or both.")
    missed: str = Field(default="", description="Ever past a deadline: `claim`, `close` or both.")
    closed: str = Field(default="", description="`yes` or `no`, as for all that follow.")
    claimed: str = ""
    ever_claimed: str = ""
    failure: str = ""
    unreconciled: str = ""
    retry_unneeded: str = ""
    needs_sign_off: str = ""
    questioned: str = ""
    in_question: str = ""
    sample: str = ""

    @classmethod
    def of(cls, query: Mapping[str, object]) -> Self:
        return cls.model_validate({name: query[name] for name in _CONDITIONS if name in query})

    @property
    def given(self) -> dict[str, str]:
        typed = self.model_dump(by_alias=True, exclude_unset=True)
        return {name: storable(text.strip()) for name, text in typed.items() if text.strip()}

    def narrow(self, rows: QuerySet[Escalation], *, only_open: bool = False) -> QuerySet[Escalation]:
        """Apply the filters. If the result can hold no closed escalation, `only_open` spares a join."""
        return rows.filter(self.condition(only_open=only_open))

    def condition(self, *, only_open: bool = False) -> Q:
        together, conditions = Q(), _CONDITIONS_OF_OPEN if only_open else _CONDITIONS
        for name, text in self.given.items():
            try:
                together &= conditions[name](text)
            except ValueError as error:
                raise Invalid(name, str(error)) from None
        return together


def _chosen(text: str, known: Iterable[str]) -> set[str]:
    """Return the names in a comma-separated text. Raise ValueError if one is not known."""
    wanted = {plain_word(name) for name in text.split(",")} - {""}
    if not wanted <= set(known):
        raise ValueError(f"Give one or more of: {', '.join(known)}.")
    return wanted


def _any_of(known: Iterable[str], *columns: str) -> Callable[[str], Q]:
    def condition(text: str) -> Q:
        wanted = _chosen(text, known)
        return Q(*((f"{column}__in", wanted) for column in columns if wanted), _connector=Q.OR)

    return condition


def _one_of(conditions: Callable[[], Mapping[str, Q]]) -> Callable[[str], Q]:
    """Build a filter that matches any of the named conditions in a comma-separated text.

    `conditions` is called on each use, because some conditions depend on the current time.
    """

    def condition(text: str) -> Q:
        known = conditions()
        return Q(*(known[name] for name in sorted(_chosen(text, known))), _connector=Q.OR)

    return condition


def _whether(condition: Q) -> Callable[[str], Q]:
    return _one_of(lambda: {"yes": condition, "no": ~condition, "true": condition, "false": ~condition})


def _ending(text: str) -> Q:
    kind, _, state = (plain_word(part) for part in text.partition(":"))
    if kind not in (*Kind, STANDING_ORDER) or state not in ("", *ENDINGS):
        raise ValueError(f"Give a kind, such as retry. After a colon, add one of: {', '.join(ENDINGS)}.")
    return Q(endings__overlap=[f"{kind}:{ending}" for ending in ([state] if state else ENDINGS)])


def _open_on(text: str) -> Q:
    moment = end_of(text)
    return Q(created_at__lt=moment) & (Q(closed_at=None) | Q(closed_at__gte=moment))


def _in_part(text: str) -> Q:
    if plain_word(text) not in list(Part):
        raise ValueError(f"Give one of: {', '.join(Part)}.")
    return Q(verdict_reason__in=Part(plain_word(text)).verdict_reasons)


def _duration(text: str) -> timedelta:
    found = _DURATION.fullmatch(text.lower())
    if not found:
        raise ValueError("Give an age such as 30m, 4h or 2d.")
    return timedelta(**{_UNITS[found[2][0]]: int(found[1])})


def _in_queue(slug: str) -> Q:
    """Filter by the queue's id and not by a join, so that PostgreSQL reads only its part of an index."""
    return Q(queue=Queue.with_deleted.filter(slug=slug.lower()).values_list("pk", flat=True).first() or 0)


def _assigned_to(email: str) -> Q:
    """Filter by the person's id, for the same reason as in `_in_queue`."""
    if email.lower() == NOBODY:
        return Q(assignee=None)
    return Q(assignee=Reviewer.objects.filter(email=email.lower()).values_list("pk", flat=True).first() or 0)


def _of_amount(through: str) -> dict[str, Callable[[str], Q]]:
    return {
        "currency": lambda text: Q((f"{through}amount_currency", "" if text == NONE else text.upper())),
        "min_amount": lambda text: Q((f"{through}amount_value__gte", read_amount(text))),
        "max_amount": lambda text: Q((f"{through}amount_value__lte", read_amount(text))),
    }


_CONDITIONS: dict[str, Callable[[str], Q]] = {
    "q": lambda text: by_ids_if_few(containing(text)),
    "queue": _in_queue,
    "state": _any_of(State, "state"),
    "verdict": _any_of([*Retry, *VerdictReason], "verdict_retry", "verdict_reason"),
    "severity": _any_of(Severity, "severity"),
    "outcome": _any_of(Outcome, "outcome"),
    "workflow": lambda text: Q(workflow=normalised_name(text)),
    # Django writes no SQL for an empty list, and reports need the SQL.
    "agent": lambda text: Q(agent__in=agents_called(text) or [0]),
    "assignee": _assigned_to,
    "cause": lambda text: Q(cause=text),
    "group": lambda text: OPEN & Q(cause=text.lower()),
    "part": _in_part,
    **_of_amount("transaction__"),
    "older_than": lambda text: Q(created_at__lte=timezone.now() - _duration(text)),
    "newer_than": lambda text: Q(created_at__gt=timezone.now() - _duration(text)),
    "from": lambda text: Q(created_at__gte=start_of(text)),
    "to": lambda text: Q(created_at__lt=end_of(text)),
    "closed_from": lambda text: Q(closed_at__gte=start_of(text)),
    "closed_to": lambda text: Q(closed_at__lt=end_of(text)),
    "open_on": _open_on,
    "system": lambda text: Q(system=normalised_name(text)),
    "pattern": _one_of(lambda: {name: Q(patterns__contains=[name.value]) for name in Pattern}),
    "remediation": _ending,
    "late": _one_of(
        lambda: {name: OPEN & Q((f"{name}_due_at__lte", timezone.now())) for name in ("claim", "close")}
    ),
    "missed": _one_of(lambda: {"claim": Q(claim_missed=True), "close": Q(close_missed=True)}),
    "closed": _whether(~OPEN),
    "claimed": _whether(Q(claimed_at__isnull=False)),
    "ever_claimed": _whether(Q(first_claimed_at__isnull=False)),
    "failure": _whether(FAILURES),
    "unreconciled": _whether(UNRECONCILED),
    "retry_unneeded": _whether(Q(retry_unneeded=True)),
    "needs_sign_off": _whether(NEEDS_SIGN_OFF),
    "questioned": _whether(QUESTIONED),
    "in_question": _whether(IN_QUESTION),
    "sample": _whether(Q(sample=True)),
}
_CONDITIONS_OF_OPEN = _CONDITIONS | _of_amount("")
