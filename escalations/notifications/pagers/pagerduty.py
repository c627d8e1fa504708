"""PagerDuty's Events API v2. It reads the same `pagerduty://` URLs as apprise does."""

import re
from datetime import timedelta
from typing import Any, ClassVar
from urllib.parse import unquote, urlsplit

from django.conf import settings

from escalations.models.choices import IncidentState
from escalations.notifications.failures import Failure
from escalations.notifications.pagers.base import (
    SEVERITIES,
    Unusable,
    Update,
    failure_of,
    query_options,
    request,
)

ENDPOINTS = {
    "us": "https://events.pagerduty.com/v2/enqueue",
    "eu": "https://events.eu.pagerduty.com/v2/enqueue",
}
# The "Integration URL" that PagerDuty shows under the key.
_OWN_URL = re.compile(r"https://events\.(eu\.)?pagerduty\.com/integration/(\w+)/enqueue/?", re.IGNORECASE)
_ACTIONS = {
    IncidentState.TRIGGERED: "trigger",
    IncidentState.ACKNOWLEDGED: "acknowledge",
    IncidentState.RESOLVED: "resolve",
}
_HINTS = {400: "Check the integration key, and add ?region=eu if the account is in the EU."}
_LONGEST_SUMMARY = 1024
# PagerDuty asks for this wait after a 429.
_SECONDS_WHEN_LIMITED = 30


class PagerDuty:
    name: ClassVar[str] = "PagerDuty"
    repeat_every: ClassVar[timedelta | None] = None

    @staticmethod
    def takes(url: str) -> bool:
        return url.lower().startswith("pagerduty://") or bool(_OWN_URL.fullmatch(url))

    def __init__(self, url: str) -> None:
        if own := _OWN_URL.fullmatch(url):
            url = f"pagerduty://{own[2]}?region={'eu' if own[1] else 'us'}"
        place, _, query = url.partition("://")[2].partition("?")
        keys, *path = place.split("/")
        given = query_options(query)
        options = {name.lower(): value.strip() for name, value in given.items()}
        # apprise also wants an API key, after an @. The Events API has no use for one.
        self._key = options.get("integrationkey") or unquote(re.split("[:@]", keys)[0]).strip()
        self._region = options.get("region", "us").lower()
        typed_severity = options.get("severity", "").lower()
        severity = next((each for each in SEVERITIES.values() if each.startswith(typed_severity)), None)
        if not self._key:
            raise Unusable("Give the service's integration key, as in pagerduty://INTEGRATION_KEY.")
        if self._region not in ENDPOINTS:
            raise Unusable("PagerDuty's region is us or eu.")
        if severity is None:
            raise Unusable("PagerDuty's severity is critical, error, warning or info.")

        names = ("source", "component", "group", "class")
        self._fields = {name: options[name] for name in names if options.get(name)}
        in_path = (name for name in names[:2] if name not in self._fields)
        self._fields |= dict(zip(in_path, map(unquote, filter(None, path)), strict=False))
        self._fields |= {"severity": severity} if typed_severity else {}
        self._details = {name[1:]: value for name, value in given.items() if name.startswith("+")}
        self._links = [{"href": options["click"]}] if options.get("click") else []

    def refusal(self) -> str | None:
        return None  # Its hosts are fixed, and the guard tests them at each request.

    def send(self, update: Update) -> Failure | None:
        event = {"routing_key": self._key, "event_action": _ACTIONS[update.state], "dedup_key": update.key}
        details = self._trigger(update) if update.state == IncidentState.TRIGGERED else {}
        url = ENDPOINTS[self._region]
        answer = request("POST", url, event | details)
        failure = failure_of(answer, url, _HINTS)
        if failure and answer.status == 429:
            return failure._replace(retry_after=failure.retry_after or _SECONDS_WHEN_LIMITED)
        return failure._replace(is_final=answer.status == 400) if failure else None

    def _trigger(self, update: Update) -> dict[str, Any]:
        return {
            "client": "Loose Ends",
            "client_url": update.link,
            "links": [{"href": update.link, "text": "Open it in Loose Ends"}, *self._links],
            "payload": {
                "summary": update.summary[:_LONGEST_SUMMARY],
                "source": urlsplit(settings.BASE_URL).hostname,
                "severity": SEVERITIES[update.severity],
                "group": update.queue,
                "custom_details": {"description": update.description, **self._details},
                **self._fields,
            },
        }
