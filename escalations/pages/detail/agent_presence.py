"""Whether the agent is likely to collect a decision, judged by its polls and its callbacks."""

from datetime import datetime

from escalations.domain.situation import Situation
from escalations.models import Delivery
from escalations.models.choices import DeliveryState, Origin, RemediationState
from transactions.agents import POLLING_WITHIN


def expected_until(situation: Situation) -> datetime | None:
    """Return until when the agent's last sign of life counts, or None if it has given none."""
    escalation, latest = situation.escalation, situation.remediation
    handed_over_at = escalation.created_at if escalation.origin == Origin.HANDOFF else None
    signs = (escalation.agent.polled_at, handed_over_at, latest.started_at if latest else None)
    last = max(filter(None, signs), default=None)
    return last + POLLING_WITHIN if last else None


def why_agent_is_away(situation: Situation) -> str:
    """Return why no agent is likely to collect a decision, or "" if one is."""
    escalation, latest, until = situation.escalation, situation.remediation, expected_until(situation)
    if escalation.agent.retired_at:
        return "An administrator has retired it."
    if escalation.agent.retired_at:
        return "An administrator has retired it."
    if until and situation.now < until:
        return ""
    if not escalation.agent.callback_url:
        return "It is not asking for decisions, and Loose Ends has no way to call it."
    delivery: Delivery | None = getattr(latest, "delivery", None)
    if latest is None or delivery is None:
        went_quiet = escalation.origin == Origin.SILENCE
        return "It went quiet, and nothing has been heard from it since." if went_quiet else ""
    if delivery.last_error and delivery.state != DeliveryState.DELIVERED:
        return "The last call to it failed."
    return "It did not start the last decision." if latest.state == RemediationState.EXPIRED else ""
