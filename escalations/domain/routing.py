"""Choosing a handoff's queue: its transaction's, else the first matching rule's, its agent's or `triage`."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from escalations.models.choices import RoutedBy
from loose_ends.core.db.fast import prepared
from loose_ends.core.db.fast.compiled import compiled
from reviewers.models import TRIAGE, Queue
from transactions.models import Agent, Transaction

CONDITIONS = ("agent", "workflow", "system", "reason", "severity")
_RULES = "SELECT name, queue_id, match::json FROM escalations_routingrule ORDER BY position"


@dataclass(frozen=True)
class Facts:
    """The facts about a handoff that a routing rule can match. `system` is the failed step's system."""

    agent: str
    workflow: str
    system: str
    reason: str
    severity: str
    amount: Decimal | None
    currency: str


@dataclass(frozen=True)
class Route:
    queue: Queue
    by: RoutedBy
    rule: str = ""


def values_of(match: Mapping[str, Any], condition: str) -> list[str]:
    wanted = match.get(condition, [])
    return [wanted] if isinstance(wanted, str) else list(wanted)


def matches(match: Mapping[str, Any], facts: Facts) -> bool:
    """Return whether the facts meet all of a rule's conditions. Any one value meets a condition."""
    for condition in CONDITIONS:
        wanted = {value.casefold() for value in values_of(match, condition)}
        if wanted and getattr(facts, condition).strip().casefold() not in wanted:
            return False
    if "from_amount" not in match:
        return True
    least = match["from_amount"].get(facts.currency)
    # Some agents give a refund as a negative amount.
    return least is not None and facts.amount is not None and facts.amount.copy_abs() >= Decimal(least)


def shared_route(transaction: Transaction) -> Route | None:
    """Return the queue of the transaction's earlier escalations, if it has any.

    They must share a queue because they share evidence, and have one remediation in flight between them.
    """
    if not transaction.arrivals:  # Then it cannot have had an escalation.
        return None
    shared = Queue.with_deleted.select_related("owner").filter(escalations__transaction=transaction).first()
    return Route(shared, RoutedBy.TRANSACTION) if shared else None


def first_route(facts: Facts, agent: Agent) -> Route:
    for name, queue_id, match in prepared.run(_RULES):
        if matches(match, facts):
            return Route(_queue_by_id(queue_id)[0], RoutedBy.RULE, name)
    if agent.queue_id:
        return Route(_queue_by_id(agent.queue_id)[0], RoutedBy.AGENT)
    return Route(_triage_queue()[0], RoutedBy.FALLBACK)


_QUEUES = Queue.with_deleted.select_related("owner")
_queue_by_id = compiled(lambda pk: _QUEUES.filter(pk=pk))
_triage_queue = compiled(lambda: _QUEUES.filter(slug=TRIAGE))


def explain(routed_by: str, rule: str) -> str:
    return {
        RoutedBy.RULE: f"by the rule “{rule}”",
        RoutedBy.AGENT: "as the agent's queue",
        RoutedBy.FALLBACK: "because no rule matched and the agent has no queue",
        RoutedBy.TRANSACTION: "with the transaction's earlier escalations",
        RoutedBy.TRANSFER: "by a transfer",
    }[RoutedBy(routed_by)]
