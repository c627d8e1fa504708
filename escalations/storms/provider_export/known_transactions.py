"""Find the transactions that an export's references belong to.

References have no index, so only the transactions that could have written around the same time are read.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime

from django.db.models import JSONField, Q
from django.db.models.fields.json import KeyTextTransform
from django.db.models.functions import Cast

from escalations.domain.situation import Situation
from escalations.models import OPEN, Escalation
from escalations.storms.provider_export.references import BY_KEY, comparable, is_too_long_for_a_spreadsheet
from escalations.storms.provider_export.timing import expected_from
from transactions.models import Attempt, Start, Step, Transaction

MOST_NEIGHBOURS = 50_000
_MOST_OF_EACH_STATE = 10_000
# How many leading digits of a long number are likely to survive a spreadsheet's truncation or rounding.
_LEADING_DIGITS = 12


class KnownTransactions:
    """Transactions in any queue or state with one of `references`, or a long number that starts like one."""

    def __init__(self, match_by: str, references: Iterable[str], situations: Sequence[Situation]) -> None:
        wanted = set(map(comparable, references))
        starts = {each[:_LEADING_DIGITS] for each in wanted if is_too_long_for_a_spreadsheet(each)}
        self.by_reference: dict[str, set[int]] = defaultdict(set)
        self._agents: dict[str, set[int]] = defaultdict(set)
        spans = _spans_around(sorted({each.transaction.pk for each in situations}))
        active = _active_since(min(map(expected_from, situations)))
        for value, transaction, agent in _references(match_by, spans, active):
            reference = comparable(value or "")
            if reference and (reference in wanted or reference[:_LEADING_DIGITS] in starts):
                self.by_reference[reference].add(transaction)
                self._agents[reference].add(agent)

    def has(self, reference: str, agents: Collection[int]) -> bool:
        return not self._agents.get(comparable(reference), set()).isdisjoint(agents)

    def sharing(self, references: Iterable[str]) -> set[int]:
        return {pk for each in references for pk in self.by_reference.get(comparable(each), ())}


def _spans_around(ids: Sequence[int]) -> list[tuple[int, int]]:
    """Return ranges of ids around `ids` that hold at most `MOST_NEIGHBOURS` ids in total."""
    reach = MOST_NEIGHBOURS // 2
    while True:
        spans: list[tuple[int, int]] = []
        for each in ids:
            first = spans.pop()[0] if spans and each - reach <= spans[-1][1] else max(each - reach, 0)
            spans.append((first, each + reach))
        if sum(last - first for first, last in spans) <= MOST_NEIGHBOURS:
            return spans
        reach = reach * 3 // 4


def _active_since(start: datetime) -> set[int]:
    """Return the ids of transactions of any age that may have written since `start`. Filters are indexed."""
    escalated = Escalation.objects.values_list("transaction", flat=True)
    watched = Transaction.objects.filter(silent_at__isnull=False).values_list("pk", flat=True)
    states = (
        escalated.filter(OPEN).order_by("queue", "cause"),
        escalated.filter(closed_at__gte=start).order_by("closed_at"),
        watched.order_by("silent_at"),
    )
    return {pk for each in states for pk in each[:_MOST_OF_EACH_STATE]}


def _references(
    match_by: str, spans: Sequence[tuple[int, int]], ids: Collection[int]
) -> Iterator[tuple[str | None, int, int]]:
    """Yield (reference, transaction id, agent id). `match_by` is one of the keys from `references_of`."""

    def among(field: str) -> Q:
        ranges = (Q(**{f"{field}__range": span}) for span in spans)
        return Q(*ranges, Q(**{f"{field}__in": ids}), _connector=Q.OR)

    if match_by == BY_KEY:
        steps = Step.objects.filter(among("transaction__id"))
        yield from steps.values_list("idempotency_key", "transaction", "transaction__agent")
        for model in (Start, Attempt):
            records = model.objects.filter(among("step__transaction__id"))
            yield from records.values_list("idempotency_key", "step__transaction", "step__transaction__agent")
    elif match_by == "Escalation key":
        yield from Escalation.objects.filter(among("transaction__id")).values_list(
            "key", "transaction", "agent"
        )
    elif match_by == "Transaction id":
        yield from Transaction.objects.filter(among("pk")).values_list("external_id", "pk", "agent")
    else:
        name = match_by.removeprefix("Reference “").removesuffix("”")
        value = KeyTextTransform(name, Cast("references", JSONField()))
        yield from Transaction.objects.filter(among("pk")).values_list(value, "pk", "agent")
