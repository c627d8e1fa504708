"""How templates show deadlines, routing, and what an event says about queues."""

from datetime import datetime
from html import escape

from django import template
from django.utils import timezone
from django.utils.safestring import SafeString

from escalations.domain.routing import explain
from escalations.http.page_decorator import Visit, roles
from escalations.models import Escalation, Event
from escalations.models.choices import RoutedBy
from escalations.selectors.queue_notes import summary_for

register = template.Library()

_SOON_SECONDS = 15 * 60


@register.filter
def summary(event: Event, request: Visit) -> str:
    return summary_for(event, roles(request))


@register.filter
def how_routed(escalation: Escalation) -> str:
    """Nothing in the ordinary case, where it is in its agent's queue."""
    ordinary = escalation.routed_by == RoutedBy.AGENT
    return "" if ordinary else f", {explain(escalation.routed_by, escalation.rule)}"


@register.filter
def time_left(escalation: Escalation) -> SafeString:
    """Until the nearer of its deadlines."""
    deadlines = [(escalation.claim_due_at, "claim"), (escalation.close_due_at, "close")]
    nearest = min(((due_at, name) for due_at, name in deadlines if due_at), default=None)
    return left_to(*nearest) if nearest else SafeString()


@register.filter
def left_to(due_at: datetime, deadline: str) -> SafeString:
    seconds = round((due_at - timezone.now()).total_seconds())
    # static/app.js counts down in the same units.
    size, unit = next(
        (s, u) for s, u in ((86400, "d"), (3600, "h"), (60, "min")) if abs(seconds) >= 2 * s or s == 60
    )
    tone = "overdue" if seconds <= 0 else "soon" if seconds <= _SOON_SECONDS else ""
    to = f"to {escape(deadline)}"
    return SafeString(
        f'<time class="{tone}" datetime="{due_at.isoformat()}" '
        f'title="{to.capitalize()} by {timezone.localtime(due_at):%a %d %b, %H:%M %Z}">'
        f'<span data-seconds="{seconds}">{max(1, round(abs(seconds) / size))} {unit}</span> '
        f"{to if seconds > 0 else f'late {to}'}</time>"
    )
