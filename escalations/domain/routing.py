"""Choosing a handoff's queue: its transaction's, else the first matching rule's, its agent's or `triage`."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from django.db.models.expressions import RawSQL

from escalations.models.choices import RoutedBy
from loose_ends.core.db.fast.compiled import compiled
from reviewers.models import TRIAGE, Queue
from transactions.models import Agent, Transaction

CONDITIONS = ("agent", "workflow", "system", "reason", "severity")
_RULES = """
    SELECT json_agg(json_build_array(rule.name, rule.queue_id, rule.match::json) ORDER BY rule.position)
    FROM escalations_routingrule AS rule"""


@dataclass(frozen=True)
class Facts:
    """The facts about a handoff that a routing rule can match. `system` is the failed step's system."""

    agent: tuple[str, ...]  # Every name that it has had.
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
        actual = facts.agent if condition == "agent" else [getattr(facts, condition)]
        if wanted and wanted.isdisjoint(value.strip().casefold() for value in actual):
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
    default = (_queue_and_rules(agent.queue_id) if agent.queue_id else _triage_and_rules())[0]
    for name, queue_id, match in default.all_rules or ():
        if matches(match, facts):
            queue = default if queue_id == default.pk else _queue(queue_id)[0]
            return Route(queue, RoutedBy.RULE, name)
    return Route(default, RoutedBy.AGENT if agent.queue_id else RoutedBy.FALLBACK)


_QUEUES = Queue.with_deleted.select_related("owner")
# The rules are fetched with the default queue, which saves each handoff a query.
_WITH_RULES = _QUEUES.annotate(all_rules=RawSQL(_RULES, ()))
_queue = compiled(lambda pk: _QUEUES.filter(pk=pk))
_queue_and_rules = compiled(lambda pk: _WITH_RULES.filter(pk=pk))
_triage_and_rules = compiled(lambda: _WITH_RULES.filter(slug=TRIAGE))


def explain(routed_by: str, rule: str) -> str:
    return {
        RoutedBy.RULE: f"by the rule “{rule}”",
        RoutedBy.AGENT: "as the agent's queue",
        RoutedBy.FALLBACK: "because no rule matched and the agent has no queue",
        RoutedBy.TRANSACTION: "with the transaction's earlier cases",
        RoutedBy.TRANSFER: "by a transfer",
    }[RoutedBy(routed_by)]
