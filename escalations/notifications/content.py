"""The text of a message: a title, a verdict and a link for each escalation, and never its evidence.

An event's own summary is not used, because it may name a step, or the queue that a transfer came from.
"""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from urllib.parse import urlencode

from django.conf import settings
from django.utils import timezone

from escalations.domain import labels
from escalations.domain.headlines import stored_headline
from escalations.models import Event, Notification
from escalations.models.choices import EventKind, RemediationState, Severity, Topic
from escalations.notifications import escaping
from loose_ends_client.rules import Kind
from loose_ends_client.rules.phrases import sentence, span


class Content(NamedTuple):
    subject: str
    body: str
    is_urgent: bool = False
    severity: str = Severity.NORMAL


# For each topic: the prefix for one escalation's title, and the text that follows a count of several.
HEADINGS = {
    Topic.ARRIVAL: ("New", "cases arrived"),
    Topic.ASSIGNMENT: ("Assigned", "cases were assigned"),
    Topic.RETURN: ("Back with you", "cases are back with you"),
    Topic.PROPOSAL: ("Needs a second person", "decisions need a second person"),
    Topic.LAPSE_WARNING: ("Time is running out", "cases are running out of time for a safe retry"),
    Topic.CLAIM_LAPSED: ("Unclaimed again", "cases are unclaimed again"),
    Topic.WOKEN: ("Off hold", "cases came off hold"),
    Topic.DEADLINE: ("Deadline missed", "cases missed a deadline"),
    Topic.MENTION: ("You were mentioned", "cases have notes that mention you"),
    Topic.OTHER: ("", "things need you"),
}
_ENDINGS = {
    RemediationState.SUCCEEDED: "was carried out, but the checks do not show that all is well",
    RemediationState.FAILED: "failed",
    RemediationState.UNKNOWN: "has no clear result",
    RemediationState.CANCELLED: "was cancelled",
    RemediationState.EXPIRED: "expired before it started",
}
_EXPIRIES = {
    "key": "Duplicate protection runs out",
    "authority": "The agent's permission expires",
}
_MOST_LISTED = 20
# Pagers cut or refuse a message of over a thousand characters, subject and last line included.
_LONGEST_LIST_IN_CHAT = 750
_SEVERITIES = list(Severity)


def compose(notifications: Sequence[Notification], *, for_chat: bool) -> Content:
    """Write one message for notifications that share a topic and are each about something different."""
    escape = escaping.for_chat if for_chat else escaping.for_mail
    ordered = sorted(notifications, key=_severity_rank)
    first, topic = ordered[0], Topic(ordered[0].topic)
    queues = {each.queue.slug for each in ordered}
    one, many = HEADINGS[topic]
    about = (
        f"{len(ordered):,} {many}" if ordered[1:] else f"{one}: {escape(_title(first))}".removeprefix(": ")
    )
    subject = f"[{first.queue.slug if len(queues) == 1 else 'Loose Ends'}] {about}"
    if topic == Topic.DEADLINE:
        subject += f" ({_reminder_in_brief([each.event for each in ordered if each.event])})"

    parts = [_paragraph(each, escape(_title(each))) for each in ordered[:_MOST_LISTED]]
    while for_chat and parts[1:] and sum(map(len, parts)) > _LONGEST_LIST_IN_CHAT:
        parts.pop()
    if left_out := len(ordered) - len(parts):
        query = f"?{urlencode({'queue': first.queue.slug})}" if len(queues) == 1 else ""
        parts.append(f"And {left_out:,} more: {settings.BASE_URL}/{query}")
    if not for_chat:
        parts.append(f"-- \nChoose what reaches you: {settings.BASE_URL}/settings/notifications")
    severity = severity_to_send(_SEVERITIES[_severity_rank(first)], topic)
    is_urgent = topic == Topic.DEADLINE or severity == Severity.CRITICAL
    return Content(subject, "\n\n".join(parts), is_urgent, severity)


def severity_to_send(severity: str, topic: str) -> Severity:
    """Return the severity to give a pager: the escalation's, but at least high for a missed deadline."""
    is_raised = topic == Topic.DEADLINE and severity != Severity.CRITICAL
    return Severity.HIGH if is_raised else Severity(severity)


def missed_due_at(reminder: Event) -> datetime | None:
    """Return the present due date of the deadline that a reminder is about."""
    escalation = reminder.escalation
    return escalation.claim_due_at if reminder.data["deadline"] == "claim" else escalation.close_due_at


def _lateness(reminders: Sequence[Event]) -> str:
    seconds = int((timezone.now() - min(filter(None, map(missed_due_at, reminders)))).total_seconds())
    rounded = seconds - seconds % 60 if seconds >= 60 else max(seconds, 1)
    return f"{span(timedelta(seconds=rounded))} late"


def _reminder_in_brief(reminders: Sequence[Event]) -> str:
    steps = sorted(each.data["step"] for each in reminders)
    which = f"reminder {steps[0]}" if steps[0] == steps[-1] else f"reminders {steps[0]} to {steps[-1]}"
    return f"{which}, {'up to ' * (len(reminders) > 1)}{_lateness(reminders)}"


def _severity_rank(notification: Notification) -> int:
    severity = notification.event.escalation.severity if notification.event else Severity.NORMAL
    return _SEVERITIES.index(Severity(severity))


def _title(notification: Notification) -> str:
    return notification.event.escalation.title if notification.event else notification.title


def _paragraph(notification: Notification, title: str) -> str:
    # Start each line with our own text. A title there could be parsed as a heading, a list or a command.
    if notification.event is None:
        return f"In {notification.queue.slug}: {title}\n{notification.link}"
    escalation = notification.event.escalation
    lines = (
        f"{labels.label(escalation.severity, 'severity')} in {escalation.queue.slug}: {title}",
        _what_happened(notification.event, Topic(notification.topic)),
        f"{stored_headline(escalation)}.",
        escalation.url,
    )
    return "\n".join(filter(None, lines))


def _what_happened(event: Event, topic: Topic) -> str:
    who, remediation, assignee = event.reviewer or "Loose Ends", event.remediation, event.escalation.assignee
    match topic:
        case Topic.ARRIVAL if event.kind == EventKind.TRANSFERRED:
            return "It was transferred here."
        case Topic.ASSIGNMENT if assignee:
            return f"It was assigned to {assignee}."
        case Topic.RETURN if remediation:
            state = RemediationState(remediation.state)
            if remediation.kind == Kind.VERIFY and state == RemediationState.SUCCEEDED:
                return "The agent checked again."
            return f"{sentence(labels.decision(remediation.kind))} {_ENDINGS[state]}."
        case Topic.PROPOSAL if remediation:
            return (
                f"{who} proposed to {labels.label(remediation.kind, 'to_do')}. It waits for a second person."
            )
        case Topic.LAPSE_WARNING:
            at = datetime.fromisoformat(event.data["at"]).astimezone(UTC)
            return f"{_EXPIRIES[event.data['lapses']]} at {at:%H:%M} UTC on {at.day} {at:%B}."
        case Topic.CLAIM_LAPSED:
            return "Its claim has ended, and nobody holds it."
        case Topic.WOKEN:
            return "Its hold has ended."
        case Topic.DEADLINE:
            missed = "Nobody claimed it" if event.data["deadline"] == "claim" else "It was not closed"
            return f"Reminder {event.data['step']}. {missed} in time. It is {_lateness([event])}."
        case Topic.MENTION:
            return f"{who} mentioned you in a note."
    return ""
