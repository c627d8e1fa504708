"""Template filters and tags for reports. A number and its words link to the escalations counted."""

import sys
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from django import template
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString

from escalations.pages.reports.query import FILTERS_TAKEN, report_url
from escalations.reports.definitions import DEFINITIONS
from escalations.reports.measures import Wait
from escalations.reports.scope import Figure
from escalations.reports.stakes import Stake
from escalations.templatetags.formatting import as_json, exact, text
from loose_ends_client.exact_json import dumps
from loose_ends_client.rules.phrases import span
from transactions.money import format_money

register = template.Library()

_BRIEF = 120


@register.filter
def linked(figure: Figure, words: str = "") -> SafeString:
    """Show a count, or `words` in its place, as a link to the escalations counted."""
    link = '<a class="figure{}" href="{}" data-count="{}">{}</a>'
    zero = "" if figure.count else " zero"
    return format_html(link, zero, figure.url, figure.count, words or f"{figure.count:,}")


@register.filter
def median(wait: Wait | None) -> SafeString:
    return linked(wait.figure, _roughly(wait.median)) if wait else SafeString("None")


@register.filter
def percentile_90(wait: Wait | None) -> SafeString:
    return linked(wait.figure, _roughly(wait.slow)) if wait else SafeString("None")


def _roughly(seconds: float) -> str:
    """Format a duration, rounded to the minute from ten minutes up."""
    return span(timedelta(seconds=seconds) if seconds < 600 else timedelta(minutes=round(seconds / 60)))


@register.filter
def linked_amount(stake: Stake) -> SafeString:
    return linked(
        stake.figure, "No amount" if stake.value is None else format_money(stake.value, stake.currency)
    )


@register.simple_tag
def term(name: str, words: str = "", of: Figure | None = None) -> SafeString:
    """Show a report's term, or `words` in its place, with its meaning as a hint. It opens the list `of`."""
    usual, meaning = DEFINITIONS[name]
    if of is None:
        return format_html('<span title="{}">{}</span>', meaning, words or usual)
    return format_html('<a class="term" href="{}" title="{}">{}</a>', of.url, meaning, words or usual)


@register.simple_tag(takes_context=True)
def filtered_url(context: template.RequestContext, name: str) -> str:
    """Return the URL of a managers' page. From another such page, it keeps the filters."""
    request: Any = context.request
    return report_url(name, request.GET if request.resolver_match.url_name in FILTERS_TAKEN else {})


@register.inclusion_tag("parts/bar.html")
def bar(value: float, of: float, reaching: float = 0) -> dict[str, str]:
    """Draw a horizontal bar with a faint extension to `reaching`. Screen readers skip it."""
    faint, solid = (f"{max(100 * each / of, 1) if each and of else 0:.1f}" for each in (reaching, value))
    return {"faint": faint if reaching else "", "solid": solid}


@register.filter
def in_brief(value: Any) -> SafeString:
    """Show a step's input on one line, as "name: value" if it has fields."""
    if not isinstance(value, dict):
        return as_json(value, _BRIEF)
    fields = (
        f"{name}: {each if isinstance(each, str) else dumps(each, ensure_ascii=False)}"
        for name, each in islice(value.items(), _BRIEF)
    )
    return exact(", ".join(fields), _BRIEF)


@register.filter
def in_full(value: Any) -> SafeString:
    """Show a value without truncating it, because a printed record cannot link to the rest."""
    if isinstance(value, str):
        return text(value, sys.maxsize)
    return json_in_full(value)


@register.filter
def json_in_full(value: Any) -> SafeString:
    return as_json(value, sys.maxsize)


@register.filter
def full_time(moment: datetime | str) -> SafeString:
    """Show a time with its full date and zone, for a printed record."""
    local = timezone.localtime(datetime.fromisoformat(moment) if isinstance(moment, str) else moment)
    return format_html('<time datetime="{}">{}</time>', local.isoformat(), f"{local:%Y-%m-%d %H:%M:%S %Z}")
