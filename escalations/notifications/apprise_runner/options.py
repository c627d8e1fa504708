"""Additions to the options that apprise reads from a URL. An option that the URL sets is never changed."""

from typing import Any
from urllib.parse import parse_qsl, urlsplit

import requests
from apprise import NotifyBase

# By service: the option, and its value for each severity. With none listed, the service's default applies.
_P1_TO_P4 = ("priority", {"critical": "P1", "high": "P2", "normal": "P3", "low": "P4"})
_HIGH_OR_LOW = ("priority", {"critical": "high", "high": "high", "low": "low"})
_SEVERITY_OPTIONS = {
    "firehydrant": _HIGH_OR_LOW,
    "gotify": ("priority", {"critical": "emergency", "high": "high", "low": "moderate"}),
    "ilert": _HIGH_OR_LOW,
    "jira": _P1_TO_P4,
    "ntfy": ("priority", {"critical": "max", "high": "high", "low": "low"}),
    "opsgenie": _P1_TO_P4,
    "pagertree": ("urgency", {"critical": "critical", "high": "high", "low": "low"}),
    # Pushover's "emergency" would repeat after the case was claimed, so it is not used.
    "pushover": ("priority", {"critical": "high", "high": "high", "low": "moderate"}),
    "squadcast": _P1_TO_P4,
}
# These have no priority in their request, but take fields of any name, on which their rules can act.
_FREE_FIELDS = {"goalert": "meta", "incidentio": "metadata"}
# Each service's name for the key by which it recognises a repeated message.
_IDENTITY_OPTIONS = ("dedup", "entity_id", "alias", "external_id", "thirdparty")
_CUSTOM_WEBHOOKS = ("custom_form", "custom_json", "custom_xml")
# What apprise reads from a custom webhook's query, besides the arguments that every service lists.
_UNLISTED_OPTIONS = ("method", "attach-as", "user", "password", "port")
# apprise writes the query of these services' webhooks anew, and has no option that adds to it.
_REWRITTEN_WEBHOOKS = ("apprise.plugins.workflows", "apprise.plugins.xmatters")


def add_severity(module: str, severity: str, options: dict[str, Any]) -> None:
    if module in _FREE_FIELDS:
        options[_FREE_FIELDS[module]].setdefault("severity", severity)
    elif module == "splunk" and severity == "high":
        options["mapping"].setdefault("warning", "critical")
    elif module in _SEVERITY_OPTIONS:
        name, values = _SEVERITY_OPTIONS[module]
        if severity in values and not options.get(name):
            options[name] = values[severity]


def add_identity(service: type[NotifyBase], identity: str, options: dict[str, Any]) -> None:
    """Let a pager drop a repeated message, and stop it from merging escalations that share a title."""
    for name in _IDENTITY_OPTIONS:
        if name in service.template_args and not options.get(name):
            options[name] = identity


def keep_parameters(module: str, url: str, options: dict[str, Any]) -> None:
    """Keep the parameters of a webhook's own URL that apprise would silently drop."""
    if module == "discord" and (thread := options["qsd"].get("thread_id")):
        options.setdefault("thread", thread)
    elif module in _CUSTOM_WEBHOOKS:
        for name, value in parse_qsl(url.partition("?")[2], keep_blank_values=True):
            # A leading + (read here as a space), - or : marks a header, a parameter or a field for apprise.
            is_for_apprise = name[:1] in " +-:" or name.lower() in (
                *NotifyBase.template_args,
                *_UNLISTED_OPTIONS,
            )
            if not is_for_apprise:
                options["params"].setdefault(name, value)


def restore_parameters(service: NotifyBase, url: str, request: requests.PreparedRequest) -> None:
    """Add to a request the parameters of a pasted Teams or xMatters webhook that apprise left out."""
    if type(service).__module__ in _REWRITTEN_WEBHOOKS and url.lower().startswith("http"):
        sent = (name.lower() for name, _ in parse_qsl(urlsplit(request.url or "").query))
        known = {*sent, *service.template_args}
        given = parse_qsl(urlsplit(url).query, keep_blank_values=True)
        request.prepare_url(request.url, [each for each in given if each[0].lower() not in known])
