"""How templates show text, values, times and money. Long values are cut, with a link to the whole."""

from datetime import datetime, timedelta
from functools import lru_cache
from itertools import islice
from typing import Any

from django import template
from django.utils import timezone
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from escalations.domain import labels
from escalations.pages.safe_text import reveal, reveal_plainly
from loose_ends_client.exact_json import dumps, storable
from loose_ends_client.rules.phrases import span
from transactions.models import Transaction
from transactions.money import format_money

register = template.Library()

_LONGEST_VALUE = 1500
_MOST_FIELDS = 24
_COPY = (
    '<button type="button" class="copy" data-copy="{}" aria-label="Copy" title="Copy">'
    '<svg viewBox="0 0 16 16" aria-hidden="true"><rect x="5.5" y="5.5" width="8" height="8" rx="1.5"/>'
    '<path d="M10.5 3.5v-1h-8v8h1"/></svg></button>'
)


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}…"


@register.filter
def text(value: object, length: int = _LONGEST_VALUE) -> SafeString:
    """Prose."""
    return SafeString(f"<bdi>{reveal(_cut(str(value), length), strict=False)}</bdi>")


@register.filter
def exact(value: object, length: int = _LONGEST_VALUE) -> SafeString:
    """A destination, an id or an input, where every character matters."""
    return SafeString(f"<bdi>{reveal(_cut(str(value), length), strict=True)}</bdi>")


@register.filter
def plain(value: object, length: int = 100) -> str:
    """For a window's title or an option, which can hold no markup."""
    return reveal_plainly(_cut(str(value), length), strict=False)


@register.filter
def typed(value: str) -> str:
    """What the visitor typed, back in its control."""
    return str(storable(value))


@register.filter
def as_json(value: Any, length: int = 300) -> SafeString:
    return format_html("<code>{}</code>", exact(dumps(value, ensure_ascii=False), length))


@register.filter
def copyable(value: object) -> SafeString:
    whole = str(value)
    button = format_html(_COPY, whole) if len(whole) <= _LONGEST_VALUE else ""
    return format_html("<code>{}</code>{}", exact(whole, 300), button)


@register.simple_tag
def data(value: Any, whole_url: str) -> SafeString:
    """Any JSON value. An object reads as a list of its fields."""
    if isinstance(value, dict) and value:
        shown = [(name, _as_text(item), item) for name, item in islice(value.items(), _MOST_FIELDS)]
        length = max(200, 2 * _LONGEST_VALUE // len(shown))
        rows = ((exact(name, 100), _styled(item, words, length)) for name, words, item in shown)
        html = format_html(
            '<dl class="facts data">{}</dl>', format_html_join("", "<dt>{}</dt><dd>{}</dd>", rows)
        )
        is_cut = len(value) > len(shown) or any(len(n) > 100 or len(words) > length for n, words, _ in shown)
    else:
        words = _as_text(value)
        html, is_cut = format_html('<pre class="data">{}</pre>', exact(words)), len(words) > _LONGEST_VALUE
    link = '<p><strong>This is cut short.</strong> <a href="{}" target="_blank">Read all of it</a></p>'
    return html + format_html(link, whole_url) if is_cut else html


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    short = dumps(value, ensure_ascii=False)
    # Indenting a large, deep value would multiply its size, only for most of it to be cut.
    return dumps(value, indent=2, ensure_ascii=False) if 60 < len(short) < 4 * _LONGEST_VALUE else short


def _styled(value: Any, words: str, length: int) -> SafeString:
    return (
        exact(words, length)
        if isinstance(value, str)
        else format_html("<code>{}</code>", exact(words, length))
    )


@register.filter
def when(moment: datetime | str) -> SafeString:
    local = timezone.localtime(datetime.fromisoformat(moment) if isinstance(moment, str) else moment)
    today = timezone.now().astimezone(local.tzinfo).date()
    day = (
        ""
        if local.date() == today
        else f"{local.day} {local:%b}{'' if local.year == today.year else f' {local.year}'}, "
    )
    return SafeString(
        f'<time datetime="{local.isoformat()}" title="{local:%c %Z}">{day}{local:%H:%M:%S}</time>'
    )


@register.filter
def age(moment: datetime) -> str:
    """In its largest unit alone."""
    passed = timezone.now() - moment
    return "just now" if passed < timedelta(minutes=1) else " ".join([*span(passed).split()[:2], "ago"])


@register.filter
def duration(seconds: float) -> str:
    return span(timedelta(seconds=seconds))


@register.filter
def money(transaction: Transaction) -> str:
    return " and ".join(format_money(value, currency) for currency, value in transaction.amounts.items())


@register.filter
def words(name: str) -> str:
    return name.replace("_", " ")


@register.filter
@lru_cache
def badge(label: labels.Label) -> SafeString:
    return format_html('<span class="badge {}">{}</span>', label.tone, label.text)


register.filter("standing", labels.status_label)
