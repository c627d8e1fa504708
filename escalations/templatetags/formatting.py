"""Template filters and tags for text, JSON values, times and money. Long values are truncated."""

from datetime import datetime, timedelta
from functools import lru_cache
from itertools import islice
from typing import Any

from django import template
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString

from escalations.domain import labels
from escalations.domain.headlines import status_label
from escalations.domain.local_times import in_current_zone
from escalations.domain.old_wording import our_words
from escalations.models import Escalation, Event
from escalations.models.choices import Origin
from escalations.pages.safe_text import reveal, reveal_plainly
from loose_ends_client.exact_json import dumps, storable
from loose_ends_client.rules.phrases import span
from transactions.models import Transaction
from transactions.money import format_money

register = template.Library()

_LONGEST_VALUE = 1500
_MOST_FIELDS = 24


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}…"


@register.filter
def text(value: object, length: int = _LONGEST_VALUE) -> SafeString:
    """Show prose from an agent or a person, with deceptive characters marked."""
    return format_html("<bdi>{}</bdi>", reveal(_cut(str(value), length), strict=False))


@register.filter
def exact(value: object, length: int = _LONGEST_VALUE) -> SafeString:
    """Show a destination, an id or an input, with every invisible character marked."""
    shown = reveal(_cut(str(value), length), strict=True)
    # A long address may wrap before its @, so that it need not break inside a word.
    return format_html("<bdi>{}</bdi>", SafeString(shown.replace("@", "<wbr>@")))


@register.filter
def plain(value: object, length: int = 100) -> str:
    """Show prose where markup is not allowed, as in a page title or an option."""
    return reveal_plainly(_cut(str(value), length), strict=False)


@register.filter
def typed(value: str) -> str:
    """Return what the user typed, made safe to put back in its form control."""
    return str(storable(value))


@register.filter
def as_json(value: Any, length: int = 300) -> SafeString:
    return format_html("<code>{}</code>", exact(dumps(value, ensure_ascii=False), length))


@register.inclusion_tag("parts/copyable.html")
def copyable(value: object) -> dict[str, Any]:
    """Show a value with a button that copies it."""
    return {"value": str(value), "fits": len(str(value)) <= _LONGEST_VALUE}


@register.inclusion_tag("parts/data.html")
def data(value: Any, whole_url: str) -> dict[str, Any]:
    """Show a JSON value, and an object as a list of fields. If it is truncated, link to `whole_url`."""
    if not (isinstance(value, dict) and value):
        whole = _as_text(value)
        return {"text": whole, "is_cut": len(whole) > _LONGEST_VALUE, "whole_url": whole_url}
    fields = [(name, _as_text(v), not isinstance(v, str)) for name, v in islice(value.items(), _MOST_FIELDS)]
    length = max(200, 2 * _LONGEST_VALUE // len(fields))
    is_cut = len(value) > len(fields) or any(len(name) > 100 or len(v) > length for name, v, _ in fields)
    return {"fields": fields, "length": length, "is_cut": is_cut, "whole_url": whole_url}


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    short = dumps(value, ensure_ascii=False)
    # Indenting a large, deep value would multiply its size, only for most of it to be cut.
    return dumps(value, indent=2, ensure_ascii=False) if 60 < len(short) < 4 * _LONGEST_VALUE else short


@register.filter
def when(moment: datetime | str) -> SafeString:
    """Show a time in the user's zone, with the date unless it is today."""
    local = timezone.localtime(datetime.fromisoformat(moment) if isinstance(moment, str) else moment)
    today = timezone.now().astimezone(local.tzinfo).date()
    day = (
        ""
        if local.date() == today
        else f"{local.day} {local:%b}{'' if local.year == today.year else f' {local.year}'}, "
    )
    html = '<time datetime="{}" title="{}">{}</time>'
    return format_html(html, local.isoformat(), f"{local:%c %Z}", f"{day}{local:%H:%M:%S}")


@register.filter
def case_summary(escalation: Escalation) -> str:
    """Return an escalation's summary. One that an agent wrote is unchanged."""
    is_ours = escalation.origin != Origin.HANDOFF
    return our_words(escalation.summary, escalation.created_at) if is_ours else escalation.summary


@register.filter
def event_text(stored: str, event: Event) -> str:
    """Return an event's text. What a person or an agent wrote is unchanged."""
    return our_words(stored, event.at) if event.text_is_ours else stored


@register.filter
def age(moment: datetime) -> str:
    """Say how long ago a time was, in one unit, such as "3 h ago"."""
    passed = timezone.now() - moment
    return "just now" if passed < timedelta(minutes=1) else " ".join([*span(passed).split()[:2], "ago"])


@register.filter
def duration(seconds: float) -> str:
    return span(timedelta(seconds=seconds))


@register.filter
def money(transaction: Transaction) -> str:
    """Show the amount. After an edit, show what will run or ran, with the agent's amount as a hint."""
    asked = " and ".join(format_money(value, currency) for currency, value in transaction.amounts.items())
    if transaction.edited_amount is None or transaction.other_amounts:
        return asked
    edited = format_money(transaction.edited_amount, transaction.amount_currency)
    return format_html('{} <small class="was">edited from {}</small>', edited, asked)


@register.filter
@lru_cache
def badge(label: labels.Label) -> SafeString:
    return format_html('<span class="badge {}">{}</span>', label.tone, label.text)


@register.filter
def hinted(value: object, table: str) -> SafeString:
    """Show a value's label, with the API's term as a hint."""
    return format_html('<span title="In the API: {}">{}</span>', value, labels.label(value, table))


register.filter(in_current_zone)
register.filter(our_words)
register.filter(labels.label)
register.filter(labels.closed_label)
register.filter(status_label)
