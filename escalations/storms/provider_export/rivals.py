"""The other steps that a row could belong to. A row settles one charge."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from django.contrib.postgres.aggregates import ArrayAgg
from django.db.models import Expression, F, Func, JSONField, Q, TextField, Value
from django.db.models.fields.json import KeyTextTransform
from django.db.models.functions import Cast, Left, Lower

from escalations.situation import Situation
from escalations.storms.provider_export.payments import Payment
from escalations.storms.provider_export.references import comparable, is_too_long_for_a_spreadsheet
from escalations.storms.provider_export.timing import BEFORE_THE_ATTEMPT
from loose_ends_client.rules import AttemptOutcome, CheckResult
from transactions.models import Attempt, Check, Transaction

# A reference that more transactions share, such as a shop's name, identifies nothing.
MOST_SHARING = 25
# The digits of a long number that neither cutting nor rounding it is likely to change.
_LEADING_DIGITS = 12
_PADDING = "#0"
_FIELDS = {
    "Transaction id": "external_id",
    "Idempotency key": "steps__idempotency_key",
    "Escalation key": "escalations__key",
}


@dataclass
class Rival:
    """A step that may have written. `ids` are the provider's, from its answers and checks."""

    transaction: int
    step: str
    system: str
    ids: set[str] = field(default_factory=set)
    tried_at: list[datetime] = field(default_factory=list)
    seen_at: list[datetime] = field(default_factory=list)

    def owns(self, payment: Payment) -> bool:
        return not self.ids.isdisjoint(payment.ids)

    def could_have_made(self, payment: Payment) -> bool:
        """By the row's date alone."""
        if (when := payment.when) is None:
            return True
        if self.tried_at and when.latest < min(self.tried_at) - BEFORE_THE_ATTEMPT:
            return False
        return not self.seen_at or when.earliest <= max(self.tried_at + self.seen_at) + BEFORE_THE_ATTEMPT


class KnownTransactions:
    """Those that have one of `references`, or a long number near one: open or closed, in any queue."""

    def __init__(self, match_by: str, references: Iterable[str]) -> None:
        spellings = {
            form.lstrip(_PADDING) for each in references for form in (each.lower(), comparable(each)) if form
        }
        starts = {each[:_LEADING_DIGITS] for each in spellings if is_too_long_for_a_spreadsheet(each)}
        found = (
            Transaction.objects.annotate(value=Lower(_reference(match_by)))
            .alias(bare=Func("value", Value(_PADDING), function="LTRIM", output_field=TextField()))
            .alias(start=Left("bare", _LEADING_DIGITS))
            .filter(Q(bare__in=spellings) | Q(start__in=starts))
            .values("value", "agent")
            .annotate(ids=ArrayAgg("pk", distinct=True))
        )
        self.by_reference: dict[str, set[int]] = defaultdict(set)
        self._agents: dict[str, set[int]] = defaultdict(set)
        for each in found:
            self.by_reference[comparable(each["value"])].update(each["ids"])
            self._agents[comparable(each["value"])].add(each["agent"])

    def has(self, reference: str, agents: Collection[int]) -> bool:
        return not self._agents.get(comparable(reference), set()).isdisjoint(agents)

    def sharing(self, reference: str) -> set[int]:
        return self.by_reference.get(comparable(reference), set())


@dataclass(frozen=True)
class Rivals:
    """The steps that may have written, in each of these transactions."""

    transactions: Collection[int]

    def of(self, situation: Situation, others: Iterable[int]) -> list[Rival]:
        """Those of its own transaction and of `others` that are not known to write to another system."""
        own, system = situation.transaction.pk, situation.failed.step.system.casefold()
        return [
            rival
            for transaction in sorted({own, *others})
            for rival in self._by_transaction.get(transaction, {}).values()
            if (transaction, rival.step) != (own, situation.escalation.failed_step)
            and (not system or rival.system.casefold() in ("", system))
        ]

    @cached_property
    def _by_transaction(self) -> dict[int, dict[str, Rival]]:
        found: dict[int, dict[str, Rival]] = defaultdict(dict)

        def rival(transaction: int, step: str, system: str) -> Rival:
            return found[transaction].setdefault(step, Rival(transaction, step, system))

        theirs = Q(step__transaction__in=self.transactions)
        step: Sequence[str] = [f"step__{name}" for name in ("transaction", "external_id", "system")]
        writes = [outcome for outcome in AttemptOutcome if outcome.may_have_written]
        attempts = Attempt.objects.filter(theirs, outcome__in=writes)
        for at, outcome, response, *names in attempts.values_list(
            "at", "outcome", "response", *step
        ).iterator():
            each = rival(*names)
            each.tried_at.append(at)
            if outcome == AttemptOutcome.SUCCEEDED:
                each.seen_at.append(at)
                if isinstance(response, dict) and isinstance(response.get("id"), str):
                    each.ids.add(response["id"])
        nothing = (CheckResult.ABSENT, CheckResult.INCONCLUSIVE)
        withdrawn = Check.objects.filter(theirs, withdraws__isnull=False).values("withdraws")
        checks = Check.objects.filter(theirs).exclude(result__in=nothing).exclude(pk__in=withdrawn)
        for at, reference, *names in checks.values_list("at", "reference", *step):
            each = rival(*names)
            each.seen_at.append(at)
            each.ids.update(filter(None, [reference.strip()]))
        return found


def _reference(match_by: str) -> Expression | F:
    """`match_by` is a name from `references_of`."""
    if match_by in _FIELDS:
        return F(_FIELDS[match_by])
    name = match_by.removeprefix("Reference “").removesuffix("”")
    return KeyTextTransform(name, Cast("references", JSONField()))
