"""Work out which items a batch would accept, and whether it needs a second person's approval.

The preview shows the same result. It is only advisory: each item is tested again, under its lock, when it is
sent.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone

from escalations.actions.remediation.decisions import require_decidable, require_granted
from escalations.domain.approvals import counts_as, second_approval_reason, second_approval_thresholds
from escalations.domain.situation import Situation, load_for_plans
from escalations.models import Batch, BatchItem, Escalation, Remediation
from escalations.models.batch_choices import ItemState
from escalations.models.choices import IN_FLIGHT
from escalations.schemas.batches import PostedItem
from escalations.schemas.escalations import Decision
from loose_ends.core.db.fast.compiled import compiled
from loose_ends.core.refusals import Conflict, Forbidden, Invalid, NotFound, Refusal
from loose_ends_client.rules import Kind, Plan
from reviewers.decision_rights import kinds_by_queue, not_granted
from reviewers.grants import roles_of
from reviewers.models import Queue, Reviewer
from transactions.models import Agent
from transactions.money import format_money

MOST_BYTES = 64 * 2**20
_COUNTED_TOGETHER = timedelta(hours=1)
# Columns that are slow to load, and that neither the rules nor a preview reads.
_NOT_READ = (
    *("resume", "terms", "state_snapshot", "checklist", "pattern_facts", "pattern_corrections"),
    "transaction__if_silent",
)


@dataclass(frozen=True)
class Taken:
    item: PostedItem
    situation: Situation
    plan: Plan


@dataclass(frozen=True)
class LeftOut:
    item: PostedItem
    escalation: Escalation | None
    refusal: Refusal


@dataclass(frozen=True)
class Screening:
    """The items that a batch would accept (`taken`) and refuse (`left_out`)."""

    kind: Kind
    actor: Reviewer
    taken: list[Taken]
    left_out: list[LeftOut]

    def within(self, queue_ids: Container[int]) -> "Screening":
        """Return a copy limited to these queues, to show to someone other than the actor."""
        taken = [each for each in self.taken if each.situation.escalation.queue_id in queue_ids]
        left_out = [
            each for each in self.left_out if each.escalation and each.escalation.queue_id in queue_ids
        ]
        return Screening(self.kind, self.actor, taken, left_out)

    @cached_property
    def queues(self) -> list[Queue]:
        return list(dict.fromkeys(each.situation.escalation.queue for each in self.taken))

    @cached_property
    def kinds(self) -> list[Kind]:
        """Return the batch's remediation kind, then any other kinds that its items count as."""
        counted = (kind for each in self.taken for kind in counts_as(each.situation, each.plan))
        return list(dict.fromkeys([self.kind, *counted]))

    @cached_property
    def amounts(self) -> dict[str, Decimal]:
        """Total the items that would write, by currency."""
        return add_up(each.situation.transaction.amounts for each in self.taken if each.plan.run)

    @cached_property
    def second_person(self) -> str | None:
        """Return why a second person must approve, because of one item or of the total, or None."""
        alone = (second_approval_reason(each.situation, each.plan) for each in self.taken)
        return next(filter(None, alone), None) or next(self._totals_reached(), None)

    def _totals_reached(self) -> Iterator[str]:
        earlier = self._recent_unapproved_totals()
        thresholds = {
            (currency, Decimal(amount))
            for each in self.taken
            for amounts in second_approval_thresholds(
                each.situation.escalation.queue, each.situation.transaction
            )
            for currency, amount in amounts.items()
        }
        for currency, threshold in sorted(thresholds):
            if currency in self.amounts and self.amounts[currency] + earlier.get(currency, 0) >= threshold:
                total, limit = (format_money(each, currency) for each in (self.amounts[currency], threshold))
                reason = f"It totals {total}, and a second person is needed from {limit}."
                if self.amounts[currency] < threshold:
                    reason += " The same person's other recent bulk decisions count towards that."
                yield reason

    def _recent_unapproved_totals(self) -> dict[str, Decimal]:
        """Total the actor's recent batches that needed no approval, so that splitting a batch avoids none."""
        recent = Batch.objects.filter(
            Q(ended_at=None) | Q(ended_at__gt=timezone.now() - _COUNTED_TOGETHER),
            decided_by=self.actor,
            approve_by=None,
        )
        # A transfer must not split a total either, so with a transferred item, batches in all queues count.
        if not any(each.situation.transaction.carried_approvals for each in self.taken):
            recent = recent.filter(queues__overlap=[queue.pk for queue in self.queues])
        return add_up(recent.values_list("amounts", flat=True))


def add_up(amounts: Iterable[Mapping[str, Decimal | str]]) -> dict[str, Decimal]:
    """Total amounts by currency. Refunds add to the total instead of reducing it."""
    totals: dict[str, Decimal] = defaultdict(Decimal)
    for each in amounts:
        for currency, amount in each.items():
            totals[currency] += Decimal(amount).copy_abs()
    return dict(sorted(totals.items()))


class Candidates:
    """Items with their evidence, loaded in a fixed number of queries, to screen for any kind."""

    def __init__(self, items: Sequence[PostedItem], actor: Reviewer) -> None:
        escalations = _load([pk for item in items if (pk := item.escalation_id)], actor)
        situations = load_for_plans(escalations, timezone.get_current_timezone())
        self._situations = {each.escalation.pk: each for each in situations}
        self._transactions = [each.transaction_id for each in escalations]
        self._in_flight = {each.transaction_id: each for each in _in_flight(self._transactions)}
        self.items, self.actor, self._kinds = items, actor, kinds_by_queue(actor)

    def screen(self, kind: Kind, *, again: bool = False) -> Screening:
        """Sort the items into accepted and refused.

        Pass `again` for items that are already in a batch, so that they are not refused for waiting in it.
        """
        actor, kinds = self.actor, self._kinds
        already_queued = set() if again else _waiting_in_batches(kind, self._transactions)
        screening = Screening(kind, actor, [], [])
        # The reason is asked for once, for the whole batch.
        decisions = {
            revision: Decision.model_construct(kind=kind, revision=revision, reason="given")
            for revision in {item.revision for item in self.items}
        }
        for item in self.items:
            situation = self._situations.get(item.escalation_id or UUID(int=0))
            if situation is None:
                screening.left_out.append(LeftOut(item, None, NotFound()))
                continue
            escalation = situation.escalation
            decision = decisions[item.revision]
            try:
                if escalation.queue_id not in kinds:
                    raise Forbidden(f"You can only view {escalation.queue}.")
                if kind not in kinds[escalation.queue_id]:
                    raise Forbidden(not_granted(escalation.queue), "kind_not_granted")
                plan = require_decidable(
                    situation, self._in_flight.get(escalation.transaction_id), decision, actor
                )
                require_granted(situation, plan, kinds[escalation.queue_id])
                if escalation.transaction_id in already_queued:
                    raise Conflict("in_flight", "This transaction is already waiting in a bulk decision.")
            except Refusal as refusal:
                screening.left_out.append(LeftOut(item, escalation, refusal))
            else:
                already_queued.add(escalation.transaction_id)
                screening.taken.append(Taken(item, situation, plan))
        return screening


def _load(ids: list[UUID], actor: Reviewer) -> list[Escalation]:
    """Load those of the escalations that the actor may see. They share their queues, agents and people."""
    readable = list(roles_of(actor))
    if sum(size for (size,) in _sizes(ids, readable)) > MOST_BYTES:
        detail = f"Their evidence is over the limit of {MOST_BYTES // 2**20} MiB. Send fewer at a time."
        raise Invalid("items", detail)
    escalations = _escalations(ids, readable)
    queues = Queue.with_deleted.select_related("owner").in_bulk({each.queue_id for each in escalations})
    agents = Agent.objects.in_bulk({each.agent_id for each in escalations})
    people = Reviewer.objects.in_bulk({each.assignee_id or actor.pk for each in escalations})
    for each in escalations:
        each.queue, each.agent = queues[each.queue_id], agents[each.agent_id]
        if each.assignee_id:
            each.assignee = people[each.assignee_id]
    return escalations


def _among(ids: list[UUID], queue_ids: list[int]) -> QuerySet[Escalation]:
    return Escalation.objects.filter(pk__in=ids, queue__in=queue_ids)


@compiled
def _escalations(ids: list[UUID], queue_ids: list[int]) -> QuerySet[Escalation]:
    return _among(ids, queue_ids).select_related("transaction").defer(*_NOT_READ)


_sizes = compiled(lambda ids, queue_ids: _among(ids, queue_ids).values_list("transaction__size"))
_in_flight = compiled(lambda ids: Remediation.objects.filter(transaction__in=ids, state__in=IN_FLIGHT))


@compiled
def _waiting_kinds(transactions: list[int]) -> QuerySet[BatchItem, tuple[int, str]]:
    waiting = BatchItem.objects.filter(state=ItemState.WAITING, escalation__transaction__in=transactions)
    return waiting.values_list("escalation__transaction", "batch__kind")


def _waiting_in_batches(kind: Kind, transactions: list[int]) -> set[int]:
    """Return the transactions that wait in a batch. A waiting check holds up only another check."""
    return {
        pk for pk, its_kind in _waiting_kinds(transactions) if its_kind != Kind.VERIFY or kind == Kind.VERIFY
    }
