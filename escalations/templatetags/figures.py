"""How templates show a report's numbers: each links to its escalations, and each term to its definition."""

import sys
from datetime import datetime, timedelta
from html import escape
from typing import Any

from django import template
from django.urls import reverse
from django.utils import timezone
from django.utils.html import conditional_escape, format_html
from django.utils.safestring import SafeString

from escalations.pages.safe_text import reveal
from escalations.reports.definitions import DEFINITIONS
from escalations.reports.measures import Wait
from escalations.reports.scope import Figure
from escalations.reports.unresolved import Stake
from escalations.templatetags.formatting import exact
from loose_ends_client.exact_json import dumps
from loose_ends_client.rules.phrases import span
from transactions.money import format_money

register = template.Library()


@register.filter
def linked(figure: Figure, words: str = "") -> SafeString:
    zero, label = "" if figure.count else " zero", conditional_escape(words) if words else f"{figure.count:,}"
    url = escape(figure.url)
    return SafeString(f'<a class="figure{zero}" href="{url}" data-count="{figure.count:d}">{label}</a>')


@register.filter
def median(wait: Wait | None) -> SafeString:
    return linked(wait.figure, _roughly(wait.median)) if wait else SafeString("None")


@register.filter
def slow(wait: Wait | None) -> SafeString:
    return linked(wait.figure, _roughly(wait.slow)) if wait else SafeString("None")


def _roughly(seconds: float) -> str:
    """Beside ten minutes or more, the seconds are noise."""
    return span(timedelta(seconds=seconds) if seconds < 600 else timedelta(minutes=round(seconds / 60)))


@register.filter
def staked(stake: Stake) -> SafeString:
    return linked(
        stake.figure, "No amount" if stake.value is None else format_money(stake.value, stake.currency)
    )


@register.simple_tag
def term(name: str, words: str = "") -> SafeString:
    usual, meaning = DEFINITIONS[name]
    link = '<a class="term" href="{}#{}" title="{}">{}</a>'
    return format_html(link, reverse("definitions"), name, meaning, words or usual)


@register.simple_tag
def bar(value: float, of: float, reaching: float = 0) -> SafeString:
    """A horizontal bar, drawn on faintly to `reaching`. Its numbers are always beside it as text."""
    rectangle = '<rect class="{}" width="{}%" height="100%" rx="2"/>'
    faint, solid = (f"{max(100 * each / of, 1) if each and of else 0:.1f}" for each in (reaching, value))
    return format_html(
        '<svg class="meter" aria-hidden="true">{}{}</svg>',
        format_html(rectangle, "faint", faint) if reaching else "",
        format_html(rectangle, "solid", solid),
    )


@register.filter
def in_full(value: Any) -> SafeString:
    """Nothing is cut from a record, since paper has no link to the rest."""
    if isinstance(value, str):
        return format_html("<bdi>{}</bdi>", reveal(value, strict=False))
    return json_in_full(value)


@register.filter
def json_in_full(value: Any) -> SafeString:
    return format_html("<code>{}</code>", exact(dumps(value, ensure_ascii=False), sys.maxsize))


@register.filter
def stamp(moment: datetime | str) -> SafeString:
    """With its year and zone, since paper does not say what "today" was."""
    local = timezone.localtime(datetime.fromisoformat(moment) if isinstance(moment, str) else moment)
    return format_html('<time datetime="{}">{}</time>', local.isoformat(), f"{local:%Y-%m-%d %H:%M:%S %Z}")
