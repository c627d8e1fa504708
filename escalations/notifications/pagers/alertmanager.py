"""Prometheus Alertmanager's API v2.

It knows an alert by its labels, so these never change. It keeps alerts only in memory, so they are sent again
and again. It has no acknowledgement, so a claim silences the alert.
"""

import json
import re
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any, ClassVar
from urllib.parse import quote, urlencode

from django.utils import timezone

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
from loose_ends.core import outbound

# An alert outlives an outage of Loose Ends this long. It also ends this long after Loose Ends is gone.
_ALERT_LASTS = timedelta(hours=4)
# A silence is renewed at half of this, so that it always outlasts its alert.
_SILENCE_LASTS = timedelta(hours=24)
_AUTHOR = "Loose Ends"
_MOST_PEERS = 5
# For all the requests of one update. It is well within a lease.
_SECONDS = 40
_URL = re.compile(
    r"(?P<scheme>\w+)://(?P<user>[^/?#]*@)?(?P<hosts>[^/?#]*)(?P<prefix>[^?#]*)(?:\?(?P<query>[^#]*))?(?:#.*)?"
)
_HOST = re.compile(r"(?:[\w.-]+|\[[\da-fA-F:.]+\])(?::(\d{1,5}))?")
_ALERTS_PATH = "/api/v2/alerts"
_LABEL = re.compile(r"[a-zA-Z_][a-zA-Z0-9_]*")
_HINTS = {
    400: "If it expects TLS, start the URL with alertmanagers://.",
    401: "Check the user name and password.",
    404: "Check the path in the URL, which must be Alertmanager's route prefix.",
}


class _Failed(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class Alertmanager:
    name: ClassVar[str] = "Alertmanager"
    repeat_every: ClassVar[timedelta | None] = timedelta(minutes=1)

    @staticmethod
    def takes(url: str) -> bool:
        place = url.lower().partition("?")[0].rstrip("/")
        is_own_url = place.startswith(("http://", "https://")) and place.endswith(_ALERTS_PATH)
        return is_own_url or url.lower().startswith(("alertmanager://", "alertmanagers://"))

    def __init__(self, url: str) -> None:
        parts = _URL.fullmatch(url)
        hosts = [_HOST.fullmatch(each) for each in dict.fromkeys(parts["hosts"].split(","))] if parts else []
        if (
            not parts
            or not all(host and 0 < int(host[1] or 1) < 65536 for host in hosts)
            or "@" in parts["prefix"]
        ):
            raise Unusable(
                "Write it as alertmanager://USER:PASSWORD@HOST:PORT/PREFIX, where only the host is needed. "
                "In a password, write / as %2F, ? as %3F and # as %23."
            )
        if len(hosts) > _MOST_PEERS:
            raise Unusable(f"Give up to {_MOST_PEERS} hosts of one cluster.")
        typed = parts["scheme"].lower()
        start = f"{'https' if typed.endswith('s') else 'http'}://{parts['user'] or ''}"
        port = ":9093" if typed == "alertmanager" else ""
        prefix = parts["prefix"].rstrip("/").removesuffix(_ALERTS_PATH)
        self.peers = [
            f"{start}{host[0]}{'' if host[1] else port}{prefix}/api/v2" for host in filter(None, hosts)
        ]

        self._labels = {
            name.lstrip("+"): value for name, value in query_options(parts["query"] or "").items()
        }
        self._on_claim = self._labels.pop("claim", "silence").lower()
        if self._on_claim not in ("silence", "resolve"):
            raise Unusable("Give claim=silence or claim=resolve.")
        if "incident" in self._labels:
            raise Unusable("Loose Ends sets the label incident itself. Remove it from the URL.")
        if not all(map(_LABEL.fullmatch, self._labels)):
            raise Unusable("A label's name has only letters, digits and _, and does not start with a digit.")

    def refusal(self) -> str | None:
        return next(filter(None, map(outbound.refusal, self.peers)), None)

    def send(self, update: Update) -> Failure | None:
        """Send it to every peer, since a cluster shares silences but not alerts."""
        failures: dict[int, Failure] = {}
        for number, url in enumerate(self.peers, 1):
            try:
                self._send_to(_Peer(url, seconds=_SECONDS / len(self.peers)), update)
            except _Failed as failed:
                failures[number] = failed.failure
        if not failures:
            return None
        number, failure = next(iter(failures.items()))
        if len(self.peers) == 1:
            return failure
        return failure._replace(
            why=f"Host {number} of {len(self.peers)}: {failure.why}",
            had_no_effect=sum(each.had_no_effect for each in failures.values()) == len(self.peers),
        )

    def _send_to(self, peer: "_Peer", update: Update) -> None:
        silences = peer.silences(update.key)
        is_claimed = update.state == IncidentState.ACKNOWLEDGED
        if update.state == IncidentState.RESOLVED or (is_claimed and self._on_claim == "resolve"):
            alert = self._alert(update, min(update.resolved_at or peer.now, peer.now))
            # A silence would swallow the news that it is resolved, and lifting it first could page again.
            peer.call("POST", "/alerts", [alert])
            if silences:
                _lift(peer, silences)
                peer.call("POST", "/alerts", [alert])
            return
        try:
            if is_claimed:
                _silence(peer, update, silences)
            else:
                _lift(peer, silences)  # A restore may have undone the claim.
        finally:
            # Second, so that an Alertmanager that lost its data does not page for a claimed case.
            peer.call("POST", "/alerts", [self._alert(update, peer.now + _ALERT_LASTS)])

    def _alert(self, update: Update, ends_at: datetime) -> dict[str, Any]:
        ours = {"alertname": "LooseEnds", "queue": update.queue, "severity": SEVERITIES[update.severity]}
        return {
            "labels": ours | self._labels | {"incident": update.key},
            "annotations": {"summary": update.summary, "description": update.description},
            "startsAt": min(update.started_at, ends_at).isoformat(),
            "endsAt": ends_at.isoformat(),
            "generatorURL": update.link,
        }


def _silence(peer: "_Peer", update: Update, silences: list[dict[str, Any]]) -> None:
    if any(datetime.fromisoformat(each["endsAt"]) > peer.now + _SILENCE_LASTS / 2 for each in silences):
        return
    silence = {
        "matchers": [{"name": "incident", "value": update.key, "isRegex": False}],
        "startsAt": min(update.started_at, peer.now).isoformat(),
        "endsAt": (peer.now + _SILENCE_LASTS).isoformat(),
        "createdBy": _AUTHOR,
        "comment": f"It was claimed in Loose Ends: {update.link}",
    }
    renewed = {name: silences[0][name] for name in ("id", "startsAt")} if silences else {}
    peer.call("POST", "/silences", silence | renewed)


def _lift(peer: "_Peer", silences: list[dict[str, Any]]) -> None:
    for silence in silences:
        peer.call("DELETE", f"/silence/{quote(silence['id'], safe='')}")


class _Peer:
    """One Alertmanager, for the requests of one update."""

    def __init__(self, url: str, *, seconds: float) -> None:
        self._url, self._deadline = url, time.monotonic() + seconds
        # Its own clock, once it has answered. It ignores an end that is in its future and before the old end.
        self.now = timezone.now()

    def silences(self, key: str) -> list[dict[str, Any]]:
        """Return the unexpired silences that Loose Ends made for an incident."""
        answer = self._request("GET", "/silences?" + urlencode({"filter": f'incident="{key}"'}))
        if answer.status is None or answer.status >= 500:
            self._raise_failure(answer, is_read=True)
        with suppress(ValueError):
            self.now = parsedate_to_datetime(answer.headers.get("date", "")).astimezone(UTC)
        try:
            found = json.loads(answer.body)
            return [
                each
                for each in found
                if each["createdBy"] == _AUTHOR and each["status"]["state"] != "expired"
            ]
        except (ValueError, TypeError, KeyError):
            return []  # A proxy may pass on only alerts. Any other fault shows in the next request.

    def call(self, method: str, path: str, body: object = None) -> None:
        self._raise_failure(self._request(method, path, body))

    def _request(self, method: str, path: str, body: object = None) -> outbound.Answer:
        return request(method, self._url + path, body, seconds=min(self._deadline - time.monotonic(), 10))

    def _raise_failure(self, answer: outbound.Answer, *, is_read: bool = False) -> None:
        if failure := failure_of(answer, self._url, _HINTS):
            raise _Failed(failure._replace(had_no_effect=is_read or failure.had_no_effect))
