"""Erasing what agents and people wrote about transactions. Callers hold the transactions' locks.

What the rules read stays, so every step keeps its state. So do the digests by which a repeat is known.
"""

from collections.abc import Sequence
from datetime import datetime

from django.db.models import Case, Value, When

from loose_ends_client.exact_json import dumps
from loose_ends_client.rules.closing import values_match
from transactions.models import Attempt, Check, Expectation, Observation, Start, Step, Transaction

# The triggers on permanent rows let a column change to these, or to nothing, and to no other value.
ERASED = "[erased]"
ERASED_OTHER = "[erased: another value]"


def erased_text(column: str) -> Case:
    """What was never said stays empty."""
    return Case(When(**{column: ""}, then=Value("")), default=Value(ERASED))


def erased_json(column: str) -> Case:
    return Case(When(**{f"{column}__isnull": False}, then=Value(dumps(ERASED))), default=None)


def erase_evidence(ids: Sequence[int], now: datetime) -> None:
    texts = {name: erased_text(name) for name in ("intent", "authority_granted_by", "authority_scope")}
    Transaction.objects.filter(pk__in=ids).update(
        **texts, references={}, preconditions=[], if_silent={}, erased_at=now, kept_since=None
    )
    steps = list(Step.objects.filter(transaction__in=ids).values_list("pk", flat=True))
    Step.objects.filter(transaction__in=ids).update(
        name="",
        input=erased_json("input"),
        editable=None,
        compensation=erased_text("compensation"),
        erased=True,
    )
    Start.objects.filter(step__in=steps).update(edits={})
    Attempt.objects.filter(step__in=steps).update(
        input=erased_json("input"), error=erased_text("error"), response=erased_json("response")
    )
    Check.objects.filter(step__in=steps).update(reference="", detail=erased_text("detail"))
    _erase_expectations(ids)


def _erase_expectations(ids: Sequence[int]) -> None:
    """An observation that matched still does, and one that did not still does not."""
    expectations = Expectation.objects.filter(transaction__in=ids, erased=False)
    observations = Observation.objects.filter(expectation__in=list(expectations.values_list("pk", flat=True)))
    values = observations.values_list("pk", "expectation__expected", "value").iterator(chunk_size=100)
    matched = [pk for pk, expected, value in values if values_match(expected, value)]
    observations.update(
        value=Case(When(pk__in=matched, then=Value(dumps(ERASED))), default=Value(dumps(ERASED_OTHER)))
    )
    expectations.update(description="", expected=ERASED, erased=True)
