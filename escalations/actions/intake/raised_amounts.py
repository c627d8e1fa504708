"""A transaction asks for more than it first did. The larger amount decides who must approve."""

from escalations.actions.intake.evidence import announce
from escalations.actions.intake.open_by_server import follow_routing
from escalations.actions.unit_of_work import Work
from transactions import merging
from transactions.models import Agent
from transactions.schemas.evidence import PostedAmount


def salvage_amount(work: Work, amount: PostedAmount | None, *, actor: Agent) -> None:
    """From a refused request. The agent now holds this amount, so a decision may well make it pay that."""
    arrival = merging.Arrival(work.evidence, work.now)
    merging.merge_amount(arrival, amount)
    if arrival.is_new_evidence:
        arrival.save()
        announce(work, arrival, work.open_escalations, actor=actor)
        follow_routing(work, work.open_escalations)
