"""Whether the agent is likely to collect a decision, judged by its polls and its callbacks."""

from datetime import datetime

from escalations.domain.situation import Situation
from escalations.models import Delivery
from escalations.models.choices import DeliveryState, Origin, RemediationState
from loose_ends_client.rules.phrases import span
from transactions.agents import POLLING_WITHIN

_HAS_NOT_ASKED = f"has not asked for decisions in the last {span(POLLING_WITHIN)}"


def expected_until(situation: Situation) -> datetime | None:
    """Return until when the agent's last sign of life counts, or None if it has given none."""
    escalation, latest = situation.escalation, situation.remediation
    handed_over_at = escalation.created_at if escalation.origin == Origin.HANDOFF else None
    signs = (escalation.agent.polled_at, handed_over_at, latest.started_at if latest else None)
    last = max(filter(None, signs), default=None)
    return last + POLLING_WITHIN if last else None


def why_agent_is_away(situation: Situation) -> str:
    """Return why the agent may not collect a decision, or "". It may only be one that polls rarely."""
    escalation, latest, until = situation.escalation, situation.remediation, expected_until(situation)
    if escalation.agent.retired_at:
        return "An administrator has retired it."
    if until and situation.now < until:
        return ""
    if not escalation.agent.sealed_callback_url:
        return f"It {_HAS_NOT_ASKED}, and Loose Ends has no way to call it."
    delivery: Delivery | None = getattr(latest, "delivery", None)
    if latest is None or delivery is None:
        went_quiet = escalation.origin == Origin.SILENCE
        return f"It went quiet on this transaction, and {_HAS_NOT_ASKED}." if went_quiet else ""
    if delivery.last_error and delivery.state != DeliveryState.DELIVERED:
        return "The last call to it failed."
    return "It did not start the last decision." if latest.state == RemediationState.EXPIRED else ""
