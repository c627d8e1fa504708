"""Detect two transactions for one purchase, as when a customer presses Pay again during an outage.

Each can be safe to retry by its own evidence, and retrying both still charges twice.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from escalations.domain.situation import Situation
from escalations.models import OPEN, Escalation
from transactions.models import Transaction

_CLOSED_WITHIN = timedelta(hours=24)


def find_duplicates(situations: Sequence[Situation], rows: QuerySet[Escalation]) -> set[int]:
    """Return the ids of transactions that share their references and amount with another.

    Only the open or recently closed escalations in `rows` with the causes and references of `situations` are
    compared.
    """
    ours = {each.transaction.pk: each.transaction for each in situations if each.transaction.references}
    cases = rows.filter(cause__in={each.escalation.cause for each in situations})
    amounts = {each.amount_value for each in ours.values()}
    same_amount = Q(amount_value__in=amounts) | (Q(amount_value=None) if None in amounts else Q())
    # These ids are fetched first. Given a join, PostgreSQL would search every transaction for the references.
    ids = {
        *cases.filter(OPEN, same_amount).values_list("transaction", flat=True),
        *cases.filter(closed_at__gt=timezone.now() - _CLOSED_WITHIN).values_list("transaction", flat=True),
    }
    others = Transaction.objects.filter(
        pk__in=ids - ours.keys(), references__in=[each.references for each in ours.values()]
    ).only("references", "amount_value", "amount_currency")
    found: dict[object, set[int]] = defaultdict(set)
    for each in (*others, *(ours[pk] for pk in ids & ours.keys())):
        found[frozenset(each.references.items()), each.amount_value, each.amount_currency].add(each.pk)
    return {pk for together in found.values() if len(together) > 1 for pk in together}
