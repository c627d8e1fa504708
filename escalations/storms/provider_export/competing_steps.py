"""Find other steps that an export row could belong to, since one row can confirm only one charge."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from django.db.models import Q

from escalations.domain.situation import Situation
from escalations.storms.provider_export.payments import Payment
from escalations.storms.provider_export.timing import BEFORE_THE_ATTEMPT, is_dated_late
from loose_ends_client.rules import AttemptOutcome, CheckResult
from transactions.models import Attempt, Check

# A reference shared by more transactions than this, such as a shop's name, identifies nothing.
MOST_SHARING = 25
_WORD = re.compile(r"[^\W_]+")


@dataclass
class Competitor:
    """Another step that may have written. `ids` are the provider ids in its responses and checks."""

    transaction: int
    step: str
    system: str
    ids: set[str] = field(default_factory=set)
    tried_at: list[datetime] = field(default_factory=list)
    seen_at: list[datetime] = field(default_factory=list)
    # True if an attempt was discovered after the fact and its start time is unknown.
    is_undated: bool = False

    def names_another_system(self, system: str) -> bool:
        """Return whether the names have no word in common. "Stripe Checkout" may well be "stripe"."""
        ours, theirs = (_WORD.findall(each.casefold()) for each in (system, self.system))
        return bool(ours and theirs) and not any(a in b or b in a for a in ours for b in theirs)

    def owns(self, payment: Payment) -> bool:
        return not self.ids.isdisjoint(payment.ids)

    def could_have_made(self, payment: Payment) -> bool:
        """Return whether the payment's date fits this step's attempts. Nothing else is compared."""
        if (when := payment.when) is None:
            return True
        if self.tried_at and not self.is_undated and when.latest < min(self.tried_at) - BEFORE_THE_ATTEMPT:
            return False
        return not self.seen_at or when.earliest <= max(self.tried_at + self.seen_at) + BEFORE_THE_ATTEMPT


@dataclass(frozen=True)
class Competitors:
    """Loads, once, the steps that may have written in any of `transactions`."""

    transactions: Collection[int]

    def of(self, situation: Situation, others: Iterable[int]) -> list[Competitor]:
        """Return the other steps, in any system, of the situation's transaction and of `others`."""
        own = situation.transaction.pk
        return [
            competitor
            for transaction in sorted({own, *others})
            for competitor in self._by_transaction.get(transaction, {}).values()
            if (transaction, competitor.step) != (own, situation.escalation.failed_step)
        ]

    @cached_property
    def _by_transaction(self) -> dict[int, dict[str, Competitor]]:
        found: dict[int, dict[str, Competitor]] = defaultdict(dict)

        def competitor(transaction: int, step: str, system: str) -> Competitor:
            return found[transaction].setdefault(step, Competitor(transaction, step, system))

        theirs = Q(step__transaction__in=self.transactions)
        step: Sequence[str] = [f"step__{name}" for name in ("transaction", "external_id", "system")]
        writes = [outcome for outcome in AttemptOutcome if outcome.may_have_written]
        attempts = Attempt.objects.filter(theirs, outcome__in=writes)
        rows = attempts.values_list(
            "at", "outcome", "response", "gained", "error", "start__at", "step__restored_at", *step
        )
        for at, outcome, response, gained, error, started_at, restored_at, *names in rows.iterator():
            each = competitor(*names)
            each.tried_at.append(at)
            if is_dated_late(gained, error):
                each.tried_at.append(started_at or at)
                each.is_undated |= not started_at or bool(restored_at)
            if outcome == AttemptOutcome.SUCCEEDED:
                each.seen_at.append(at)
                if isinstance(response, dict) and isinstance(response.get("id"), str):
                    each.ids.add(response["id"])
        nothing = (CheckResult.ABSENT, CheckResult.INCONCLUSIVE)
        withdrawn = Check.objects.filter(theirs, withdraws__isnull=False).values("withdraws")
        checks = Check.objects.filter(theirs).exclude(result__in=nothing).exclude(pk__in=withdrawn)
        for at, reference, *names in checks.values_list("at", "reference", *step):
            each = competitor(*names)
            each.seen_at.append(at)
            each.ids.update(filter(None, [reference.strip()]))
        return found
