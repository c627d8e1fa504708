"""Detect two transactions for one purchase, as when a customer presses Pay again during an outage.

Each can be safe to retry by its own evidence, and retrying both still charges twice.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from django.db.models import BooleanField, Func, QuerySet
from django.utils import timezone

from escalations.domain.situation import Situation
from escalations.models import OPEN, Escalation
from loose_ends.core.db.fast.compiled import compiled
from transactions.models import Transaction

_CLOSED_WITHIN = timedelta(hours=24)


def find_duplicates(situations: Sequence[Situation], rows: QuerySet[Escalation]) -> set[int]:
    """Return the ids of the situations' transactions that share their references and amount with another.

    They are compared with the open or recently closed escalations in `rows` that have one of their causes.
    """
    ours = {each.transaction.pk: each.transaction for each in situations if each.transaction.references}
    if not ours:
        return set()
    cases = rows.filter(cause__in={each.escalation.cause for each in situations})
    amounts = {each.amount_value for each in ours.values()}
    still_open = cases.filter(OPEN).values_list("transaction", "amount_value")
    ids = {
        *(pk for pk, amount in still_open if amount in amounts),
        *cases.filter(closed_at__gt=timezone.now() - _CLOSED_WITHIN).values_list("transaction", flat=True),
    }
    found: dict[object, set[int]] = defaultdict(set)
    for pk in ids & ours.keys():
        each = ours[pk]
        found[frozenset(each.references.items()), each.amount_value, each.amount_currency].add(pk)
    wanted = json.dumps([each.references for each in ours.values()])
    for pk, references, amount, currency in _with_references(list(ids - ours.keys()), wanted):
        found[frozenset(references.items()), amount, currency].add(pk)
    return {pk for together in found.values() if len(together) > 1 for pk in together} & ours.keys()


class _IsInJSONArray(Func):
    """Compares as jsonb, which ignores the order of an object's fields."""

    template = "(%(expressions)s::jsonb)))"
    arg_joiner = "::jsonb IN (SELECT jsonb_array_elements("
    output_field = BooleanField()


@compiled
def _with_references(ids: list[int], wanted: str) -> QuerySet[Transaction, Any]:
    return Transaction.objects.filter(_IsInJSONArray("references", wanted), pk__in=ids).values_list(
        "pk", "references", "amount_value", "amount_currency"
    )
