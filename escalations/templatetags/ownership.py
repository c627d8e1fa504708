"""Template filters for headings, deadlines, routing and event summaries."""

from dataclasses import dataclass
from datetime import datetime

from django import template
from django.utils import timezone

from escalations.domain.old_wording import our_words
from escalations.domain.routing import explain
from escalations.domain.situation import Situation
from escalations.domain.standing import Heading, heading, standing_of
from escalations.http.page_decorator import Visit, roles
from escalations.models import Escalation, Event
from escalations.models.choices import RoutedBy

register = template.Library()

_SOON_SECONDS = 15 * 60

register.filter(heading)


@dataclass(frozen=True)
class TimeLeft:
    """What parts/time_left.html shows. `deadline` is "claim" or "close"."""

    deadline: str
    due_at: datetime
    local_time: str
    seconds: int
    amount: str
    tone: str


@register.filter
def heading_now(situation: Situation) -> Heading:
    return heading(situation.escalation, standing_of(situation))


@register.filter
def summary(event: Event, request: Visit) -> str:
    """Return the event's summary without details of queues that the user cannot see."""
    return our_words(event.summary_for(roles(request)), event.at)


@register.filter
def how_routed(escalation: Escalation) -> str:
    """Explain why the escalation is in its queue, unless that is simply its agent's queue."""
    ordinary = escalation.routed_by == RoutedBy.AGENT
    return "" if ordinary else f", {explain(escalation.routed_by, escalation.rule)}"


@register.filter
def nearest_deadline(escalation: Escalation) -> TimeLeft | None:
    deadlines = [(escalation.claim_due_at, "claim"), (escalation.close_due_at, "close")]
    nearest = min(((due_at, name) for due_at, name in deadlines if due_at), default=None)
    return time_left(*nearest) if nearest else None


@register.filter
def time_left(due_at: datetime, deadline: str) -> TimeLeft:
    seconds = round((due_at - timezone.now()).total_seconds())
    # static/app.js counts down in the same units.
    size, unit = next(
        (s, u) for s, u in ((86400, "d"), (3600, "h"), (60, "min")) if abs(seconds) >= 2 * s or s == 60
    )
    tone = "overdue" if seconds <= 0 else "soon" if seconds <= _SOON_SECONDS else ""
    amount = f"{max(1, round(abs(seconds) / size))} {unit}"
    local_time = f"{timezone.localtime(due_at):%a %d %b, %H:%M %Z}"
    return TimeLeft(deadline, due_at, local_time, seconds, amount, tone)
