"""Loose Ends opens an escalation that no agent asked for. From then on it is like any other."""

from collections.abc import Sequence

from escalations.actions.work import Work
from escalations.models import Escalation, PausedAction
from escalations.routing.matching import Facts, explain, first_route, shared_route
from escalations.vocabulary import EventKind

_KEY_PREFIX = 200


def open_unasked(work: Work, escalation: Escalation, paused: Sequence[PausedAction], why: str) -> None:
    """`escalation` has its origin and what a handoff would have said. This gives it a key and a queue."""
    transaction = work.transaction
    facts = Facts(
        agent=transaction.agent.name,
        workflow=transaction.workflow,
        system=work.evidence.steps[escalation.failed_step].row.system,
        reason=escalation.reason,
        severity=escalation.severity,
        amount=transaction.amount_value,
        currency=transaction.amount_currency,
    )
    route = shared_route(transaction) or first_route(facts, transaction.agent)
    escalation.agent, escalation.transaction, escalation.created_at = transaction.agent, transaction, work.now
    escalation.queue, escalation.routed_by, escalation.rule = route.queue, route.by, route.rule
    # Keys are the agent's to choose, so this one must be none that it would use for a later handoff.
    escalation.key = f"{transaction.external_id[:_KEY_PREFIX]}:{escalation.origin}:{escalation.pk.hex[-12:]}"
    for action in paused:
        action.escalation = escalation
    work.create(escalation, list(paused))
    work.record(
        escalation,
        EventKind.HANDED_OVER,
        f"Opened this escalation: {why}.",
        actor=None,
        text=escalation.summary,
        data={"reason": escalation.reason, "origin": escalation.origin},
        asides=[[route.queue.pk, f"It went to {route.queue} {explain(route.by, route.rule)}."]],
    )
