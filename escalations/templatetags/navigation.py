"""Template tags for the sidebar, the outage banner and the settings tabs."""

from typing import Any

from django import template
from django.conf import settings
from django.utils import timezone

from escalations.http.page_decorator import roles
from escalations.monitoring.processes import Heartbeats
from escalations.pages.inbox.listing import links, saved_links
from escalations.pages.settings.tabs import tabs_for
from escalations.reports.scope import managed

register = template.Library()


@register.inclusion_tag("parts/navigation.html", takes_context=True)
def navigation(context: template.RequestContext) -> dict[str, Any]:
    views, queues = links(context["request"], context.get("listing"))
    return {
        "request": context["request"],
        "views": views,
        "queues": queues,
        "saved": saved_links(context["request"], context.get("listing")),
        "manages": bool(managed(roles(context["request"]))),
        "demo": settings.DEMO,
        "in_settings": context["request"].path.startswith(("/settings/", "/accounts/")),
        "zone": timezone.get_current_timezone_name().replace("_", " "),
    }


@register.inclusion_tag("parts/outage.html", takes_context=True)
def outage_banner(context: template.RequestContext) -> dict[str, Any]:
    return {"request": context["request"], "outage": Heartbeats().outage()}


@register.inclusion_tag("settings/tabs.html", takes_context=True)
def settings_tabs(context: template.RequestContext) -> dict[str, Any]:
    return {"tabs": tabs_for(context["request"])}
