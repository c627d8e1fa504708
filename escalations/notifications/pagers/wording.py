"""What a pager is told of an incident. It has no verdict, which could change while the text stays up."""

from urllib.parse import urlencode

from django.conf import settings

from escalations.models import Incident
from escalations.models.choices import IncidentState, Topic
from escalations.notifications import escaping
from escalations.notifications.content import HEADINGS
from escalations.notifications.pagers.base import Update
from escalations.notifications.pagers.states import open_cases


def update_for(incident: Incident) -> Update:
    state, slug = IncidentState(incident.state), incident.queue.slug
    inbox = f"{settings.BASE_URL}/?{urlencode({'queue': slug})}"
    summary, description, link = (
        "A test from Loose Ends",
        "Nothing needs doing. It resolves by itself.",
        inbox,
    )
    if incident.topic:
        summary, description, link = _describe(incident, inbox)
    return Update(
        key=incident.key,
        state=state,
        queue=slug,
        severity=incident.severity,
        summary=f"[{slug}] {summary}",
        description=description,
        link=link,
        started_at=incident.created_at,
        resolved_at=incident.resolved_at,
    )


def _describe(incident: Incident, inbox: str) -> tuple[str, str, str]:
    still_open = open_cases(incident.pk, incident.queue_id)
    count = still_open.count()
    shown = (
        (still_open if count else incident.cases)
        .select_related("escalation")
        .only("incident", "escalation__title")
    )
    first = (shown.order_by("pk").first() or incident.cases.earliest("pk")).escalation
    title = escaping.for_chat(first.title) + (f" (and {count - 1:,} more)" if count > 1 else "")
    all_of_them = f"{inbox}&group={incident.cause}" if incident.cause else inbox
    link = all_of_them if count > 1 else first.url

    if incident.state == IncidentState.RESOLVED:
        if count:
            return f"Still open: {title}", "This incident was replaced, or is no longer needed here.", link
        return title, "Every case in this incident has closed or moved to another queue.", link
    others = "Other cases with the same cause" if incident.cause else "So many cases are arriving that others"
    description = f"{first.url}\n{others} join this incident: {all_of_them}"
    if incident.state == IncidentState.ACKNOWLEDGED:
        return f"Still open: {title}", f"Someone claimed it.\n{description}", link
    return f"{HEADINGS[Topic(incident.topic)][0]}: {title}", description, link
