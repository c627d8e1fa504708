"""Erases what agents and people wrote about transactions. Callers hold the transactions' locks.

Fields that the rules read are kept, so every step keeps its state. So are the digests that detect repeats.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.db.models import Case, Value, When

from loose_ends_client import rules
from loose_ends_client.exact_json import dumps
from loose_ends_client.rules.expectations import values_match
from transactions.evidence import load_evidence
from transactions.models import Attempt, Check, Expectation, Observation, Start, Step, Transaction

# The triggers on permanent rows let a column change to these, or to nothing, and to no other value.
ERASED = "[erased]"
ERASED_OTHER = "[erased: another value]"


def erased_text(column: str) -> Case:
    """Return an expression that replaces a column's text with ERASED, but leaves an empty one empty."""
    return Case(When(**{column: ""}, then=Value("")), default=Value(ERASED))


def erased_json(column: str) -> Case:
    return Case(When(**{f"{column}__isnull": False}, then=Value(dumps(ERASED))), default=None)


def erase_evidence(ids: Sequence[int], now: datetime) -> None:
    _erase_expectations(ids)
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
    Check.objects.filter(step__in=steps).update(
        reference="", link="", detail=erased_text("detail"), found=erased_json("found")
    )


def _erase_expectations(ids: Sequence[int]) -> None:
    """Erase expected and observed values, while preserving whether each observation matched."""
    expectations = Expectation.objects.filter(transaction__in=ids, erased=False)
    observations = Observation.objects.filter(expectation__in=list(expectations.values_list("pk", flat=True)))
    edited = _expected_after_edits(ids)
    values = observations.values_list("pk", "expectation", "expectation__expected", "value")
    matched = [
        pk
        for pk, expectation, expected, value in values.iterator(chunk_size=100)
        if values_match(edited.get(expectation, expected), value)
    ]
    observations.update(
        value=Case(When(pk__in=matched, then=Value(dumps(ERASED))), default=Value(dumps(ERASED_OTHER)))
    )
    expectations.update(description="", expected=ERASED, erased=True)


def _expected_after_edits(ids: Sequence[int]) -> dict[int, Any]:
    """Return expected values by expectation id, for transactions in which a reviewer edited a step."""
    edited = Start.objects.filter(step__transaction__in=ids).exclude(edits={}).values("step__transaction")
    expected = {}
    for transaction in Transaction.objects.filter(pk__in=edited).iterator():
        evidence = load_evidence(transaction)
        steps = evidence.step_records()
        case = rules.Case(steps, "", frozenset(evidence.steps), evidence.expectation_records())
        for each in rules.read_expectations(case):
            expected[evidence.expectations[each.expectation.id].row.pk] = each.expectation.expected
    return expected
