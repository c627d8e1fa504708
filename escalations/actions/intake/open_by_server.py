"""Opens an escalation without a handoff, for example when an agent is overdue."""

from collections.abc import Sequence

from escalations.actions.unit_of_work import Work
from escalations.domain.approvals import carry_routed_approvals
from escalations.domain.routing import Facts, explain, first_route, shared_route
from escalations.models import Escalation, PausedAction
from escalations.models.choices import EventKind

_KEY_PREFIX = 200


def open_without_handoff(
    work: Work, escalation: Escalation, paused: Sequence[PausedAction], why: str
) -> None:
    """Give the escalation a key and a queue, and save it. The caller has set its origin and content."""
    transaction = work.transaction
    escalation.agent, escalation.transaction, escalation.created_at = transaction.agent, transaction, work.now
    shared = shared_route(transaction)
    route = shared or first_route(routing_facts(work, escalation)[0], transaction.agent)
    escalation.queue, escalation.routed_by, escalation.rule = route.queue, route.by, route.rule
    # Agents choose their own keys, so this one must not collide with that of a later handoff.
    escalation.key = f"{transaction.external_id[:_KEY_PREFIX]}:{escalation.origin}:{escalation.pk.hex[-12:]}"
    for action in paused:
        action.escalation = escalation
    work.create(escalation, list(paused))
    if shared or transaction.other_amounts:
        follow_routing(work, [escalation])
    work.record(
        escalation,
        EventKind.HANDED_OVER,
        f"Opened this case: {why}.",
        actor=None,
        text=escalation.summary,
        data={"reason": escalation.reason, "origin": escalation.origin},
        asides=[[route.queue.pk, f"It went to {route.queue} {explain(route.by, route.rule)}."]],
    )


def routing_facts(work: Work, escalation: Escalation) -> list[Facts]:
    """Return the facts that routing rules test, once for each currency, starting with the main amount's."""
    transaction = work.transaction
    return [
        Facts(
            agent=escalation.agent.names,
            workflow=transaction.workflow,
            system=work.evidence.steps[escalation.failed_step].row.system,
            reason=escalation.reason,
            severity=escalation.severity,
            amount=transaction.amounts.get(currency),
            currency=currency,
        )
        for currency in transaction.amounts or [""]
    ]


def follow_routing(work: Work, escalations: Sequence[Escalation]) -> None:
    """Add the approval rules of each queue that routing would now choose, without moving the escalations.

    Otherwise a small first request would let a large later one escape a stricter queue's rules.
    """
    for escalation in escalations:
        for facts in routing_facts(work, escalation):
            route = first_route(facts, escalation.agent)
            if route.queue.pk != escalation.queue_id:
                carry_routed_approvals(route.queue, work.transaction)
