"""Stores a higher amount from a refused request, because the larger amount decides who must approve."""

from escalations.actions.intake.evidence import record_arrival
from escalations.actions.intake.open_by_server import follow_routing
from escalations.actions.unit_of_work import Work
from transactions import merging
from transactions.models import Agent
from transactions.schemas.evidence import PostedAmount


def salvage_amount(work: Work, amount: PostedAmount | None, *, actor: Agent) -> None:
    """Store the amount if it is higher. The agent now has it, so a decision may make the agent pay it."""
    arrival = merging.Arrival(work.evidence, work.now)
    merging.merge_amount(arrival, amount)
    if arrival.is_new_evidence:
        arrival.save()
        record_arrival(work, arrival, work.open_escalations, actor=actor)
        follow_routing(work, work.open_escalations)
