"""Putting an audit entry into words. Entries are permanent, so they store field names and plain values."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NamedTuple

from django.utils import timezone

from escalations.domain.labels import label
from escalations.domain.timing.deadlines import Deadlines
from escalations.models.choices import Severity
from escalations.pages.settings.amounts import amount_lines
from escalations.pages.settings.fields import DurationField
from escalations.pages.settings.notifications import TOPICS
from escalations.pages.settings.pickers import contact_label
from escalations.pages.settings.queue_sections import SECTIONS
from escalations.pages.settings.routing import conditions_in_words
from reviewers.models import TRIAGE, Change, Queue

_UTC_TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d UTC$")
_QUEUE_FIELDS = {
    f"{'looks_' if section.name == 'looks' else ''}{name}": str(field.label)
    for section in SECTIONS
    if section.name not in ("hours", "approval", "standing-order")
    for name, field in section.base_fields.items()
}
_LABELS = _QUEUE_FIELDS | {
    "callback_url": "Callback URL",
    "escalations": "Cases",
    "kinds": "May decide",
    "least_severity": "Lowest severity",
    "muted": "Not told about",
    "muted_queues": "Not told about queues",
    "notify": "Chat and pagers",
    "old_secret_ends": "Old secret stops",
    "order": "Order of the rules",
    "provider": "Single sign-on",
    "provider_group": "Group at the provider",
    "push": "Push mode",
    "recurring_days": "Recurring failures: within this many days",
    "retention_days": "Erase closed cases after",
    "sample_handoff": "Sample case",
    "second_approval_amounts": "Second approval from",
    "second_approval_kinds": "Second approval always for",
    "source": "Reference or system",
    "standing_order_amounts": "Standing order to continue under",
    "standing_order_by": "Standing order given by",
    "tokens": "API tokens",
    "two_factor": "Two-factor",
    "url": "Link",
}
# Fields that record an event: the sentence for becoming true, and the one for becoming false.
_EVENTS = {
    "added": ("Added.", ""),
    "invited": ("Invited.", ""),
    "active": ("Reactivated.", "Deactivated."),
    "administrator": ("Made an administrator.", "No longer an administrator."),
    "deleted": ("Deleted.", "Restored."),
    "released": ("Released, so that other work can use it.", ""),
    "retired": ("Retired.", "Brought back."),
}


class Line(NamedTuple):
    """One change. With neither `before` nor `after`, `words` is a whole sentence."""

    words: str
    before: str = ""
    after: str = ""


def subject_of(change: Change) -> str:
    subject = re.sub(r"^grant to (.+) in (\S+)$", r"access of \1 to \2", change.subject)
    return subject[:1].upper() + subject[1:]


def lines_of(change: Change) -> list[Line]:
    before, after = change.before, change.after
    return [line for name in before | after for line in _lines(name, before, after)]


def _lines(name: str, before: dict[str, Any], after: dict[str, Any]) -> list[Line]:
    if name in _EVENTS:
        is_news = after.get(name) or name in before
        return [Line(_EVENTS[name][not after.get(name)])] if is_news else []
    if name == "member":
        return [Line(f"{after[name]} joined." if name in after else f"{before[name]} left.")]
    if name == "deadlines":
        return _deadlines(before.get(name, {}), after.get(name, {}))
    if name not in before and not after[name]:
        return []
    is_rule = name.startswith("rule ")
    words = f"Rule “{name[5:]}”" if is_rule else _LABELS.get(name, name.replace("_", " ").capitalize())
    in_words = _rule if is_rule else _VALUES.get(name, _plain)
    old, new = (in_words(side[name]) if name in side else "" for side in (before, after))
    return [Line(words, old, new)]


def _deadlines(before: dict[str, Any], after: dict[str, Any]) -> list[Line]:
    lines = []
    for severity in Severity:
        for deadline in ("claim", "close"):
            old, new = (
                _duration(getattr(Deadlines.of(Queue(deadlines=side), severity), f"{deadline}_seconds"))
                for side in (before, after)
            )
            if old != new:
                lines.append(Line(f"Time to {deadline}, {severity} severity", old, new))
    return lines or [Line("Saved the deadlines as they were.")]


def _plain(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if value in (None, "", [], {}):
        return "none"
    if isinstance(value, list):
        return ", ".join(map(_plain, value))
    if isinstance(value, dict):
        return ", ".join(f"{name.replace('_', ' ')}: {_plain(each)}" for name, each in value.items())
    return str(value)


def _duration(seconds: int) -> str:
    return str(DurationField().prepare_value(seconds))


def _with_local_time(text: str) -> str:
    def local(found: re.Match[str]) -> str:
        moment = timezone.localtime(datetime.strptime(found[0], "%Y-%m-%d %H:%M UTC").replace(tzinfo=UTC))
        return f"{moment.day} {moment:%b %Y, %H:%M}"

    # Only the time that ends the text is ours. A token's name may look like a time too.
    return _UTC_TIME.sub(local, text)


def _kinds(kinds: list[str] | str) -> str:
    return "everything" if kinds == "all" else _plain([label(kind, "kind").text for kind in kinds])


def _hours(hours: dict[str, Any]) -> str:
    if not hours.get("severities"):
        return "off"
    days, severities = ", ".join(map(str.capitalize, hours["days"])), ", ".join(hours["severities"])
    holidays = f", except {', '.join(hours['holidays'])}" if hours["holidays"] else ""
    times = f"{hours['start']} to {hours['end']} in {hours['time_zone']}"
    return f"{days}, {times}{holidays}, for {severities} severity"


def _rule(rule: dict[str, Any]) -> str:
    conditions = [f"{words} {' or '.join(values)}" for words, values in conditions_in_words(rule["match"])]
    return f"send to {rule['queue']} {'when ' + ' and '.join(conditions) if conditions else 'always'}"


def _topics(topics: list[str]) -> str:
    return _plain([TOPICS[topic][0] if topic in TOPICS else topic for topic in topics])


def _addresses(addresses: list[str]) -> str:
    parts = (each.rpartition(", except ") for each in addresses)
    named = [f"{name}, except {_topics(rest.split(', '))}" if name else rest for name, _, rest in parts]
    return "; ".join(named) or "none"


_VALUES: dict[str, Callable[[Any], str]] = {
    **{name: _duration for name in _QUEUE_FIELDS if name.endswith("_seconds")},
    "chain": lambda entries: _plain([contact_label(entry) for entry in entries]),
    "kinds": _kinds,
    "muted": _topics,
    "notify": _addresses,
    "old_secret_ends": _with_local_time,
    "queue": lambda slug: slug or TRIAGE,
    "retention_days": lambda days: f"{days:,} day{'s' * (days != 1)}" if days else "the default time",
    "second_approval_amounts": lambda amounts: _plain(amount_lines(amounts)),
    "second_approval_kinds": _kinds,
    "standing_order_amounts": lambda amounts: _plain(amount_lines(amounts)),
    "token": _with_local_time,
    "working_hours": _hours,
}
