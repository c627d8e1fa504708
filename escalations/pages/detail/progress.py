"""The stages of a remediation's progress bar: decided, approved, sent, started and result."""

from dataclasses import dataclass
from datetime import datetime

from escalations.models import Delivery, Event, Remediation
from escalations.models.choices import DeliveryState, EventKind, RemediationState
from escalations.models.remediation import BY_CONNECTION
from escalations.pages.detail.timeline import events_to_show
from loose_ends_client.rules import Kind
from transactions.agents import is_polling

_RESULTS = {
    RemediationState.SUCCEEDED: ("good", "The agent carried it out"),
    RemediationState.FAILED: ("bad", "It failed"),
    RemediationState.UNKNOWN: ("doubt", "Nobody knows how it ended"),
    RemediationState.CANCELLED: ("plain", "Cancelled"),
    RemediationState.EXPIRED: ("warn", "Expired before it started"),
}


@dataclass(frozen=True)
class Stage:
    name: str
    tone: str = "plain"
    text: str = ""
    at: datetime | None = None


def stages(remediation: Remediation, now: datetime) -> list[Stage]:
    if remediation.kind == Kind.VERIFY and remediation.state == RemediationState.SUCCEEDED:
        # The verdict says what the check found. A row of ticks under it would read as "it happened".
        return []
    proposed = remediation.state == RemediationState.PROPOSED
    who = f"{'Standing order of ' * remediation.by_standing_order}{remediation.decided_by or 'Loose Ends'}"
    found = [Stage("Decided", "good", who, remediation.created_at)]
    if remediation.approved_by:
        found.append(Stage("Approved", "good", remediation.approved_by.email))
    elif proposed:
        found.append(Stage("Approval", "info", "Waiting for a second person, until", remediation.expires_at))
    found.append(Stage("Agent told") if proposed else _sent(remediation, now))

    if remediation.is_unsent:
        found.append(Stage("Started", text="Not yet" if remediation.in_flight else "Never: nothing ran"))
    elif remediation.started_at:
        found.append(Stage("Started", "good", at=remediation.started_at))
    elif remediation.state == RemediationState.PENDING:
        found.append(Stage("Started", "plain", "Not yet. It expires at", remediation.expires_at))
    else:
        found.append(Stage("Started", text="" if proposed else "Never: nothing ran"))

    if remediation.state == RemediationState.STARTED:
        return [*found, Stage("Result", "info", "Waiting, until", remediation.result_due_at)]
    if remediation.in_flight:
        return [*found, Stage("Result")]
    return [*found, Stage("Result", *_RESULTS[RemediationState(remediation.state)], remediation.ended_at)]


def why_not_started(remediation: Remediation) -> Event | None:
    """Return the event that cancelled the remediation, or let it expire, before it started."""
    if remediation.in_flight or remediation.started_at:
        return None
    endings = (EventKind.CANCELLED, EventKind.EXPIRED)
    return events_to_show(remediation.escalation_id).filter(remediation=remediation, kind__in=endings).first()


def _sent(remediation: Remediation, now: datetime) -> Stage:
    delivery: Delivery | None = getattr(remediation, "delivery", None)
    agent = remediation.escalation.agent
    if remediation.runner == BY_CONNECTION:
        return Stage("Connection asked", "good")
    notes = Event.objects.filter(escalation=remediation.escalation_id, kind=EventKind.CANNOT_START)
    if remediation.state == RemediationState.PENDING and notes.filter(remediation=remediation).exists():
        return Stage("Agent told", "warn", "It could not start on this. The timeline says why.")
    if (delivery and delivery.state == DeliveryState.DELIVERED) or (
        remediation.started_at and not agent.push
    ):
        return Stage("Agent told", "good")
    if delivery and delivery.last_error:
        again = " Trying again." if delivery.state == DeliveryState.PENDING and remediation.in_flight else ""
        return Stage("Agent told", "warn", delivery.last_error + again)
    if not remediation.in_flight:
        return Stage("Agent told")
    if delivery:
        return Stage("Agent told", "info", "Calling the agent")
    if is_polling(agent, now):
        return Stage("Agent told", "info", "Waiting for the agent to collect it")
    return Stage("Agent told", "warn", "The agent has not asked for decisions lately, and cannot be called")
