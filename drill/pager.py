"""A stand-in for Alertmanager, and the check that each incident is opened once and none is left open."""

import json
import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from drill.report import Check
from harness import loopback

# A firing alert ends hours from now, and a resolved one by now.
_FIRING_IF_LASTS = timedelta(minutes=1)


class Alert(NamedTuple):
    at: float
    incident: str
    is_firing: bool


class Pager:
    def __init__(self) -> None:
        self.alerts: list[Alert] = []

    def answer(self, request: loopback.Request) -> loopback.Answer:
        for alert in json.loads(request.body) if request.path.endswith("/alerts") else []:
            is_firing = datetime.fromisoformat(alert["endsAt"]) > datetime.now(UTC) + _FIRING_IF_LASTS
            self.alerts.append(Alert(time.monotonic(), alert["labels"]["incident"], is_firing))
        return 200, {}, b"[]"


def judge(alerts: Sequence[Alert], forgotten: tuple[float, float]) -> Check:
    """`forgotten` is the time from the backup to the restore. The server cannot know what it sent then."""

    def is_forgotten(alert: Alert) -> bool:
        return forgotten[0] <= alert.at <= forgotten[1]

    histories = defaultdict(list)
    for alert in alerts:
        histories[alert.incident].append(alert)
    breaches = [
        f"{incident}: it was opened again after it was resolved."
        for incident, history in histories.items()
        if any(b.is_firing and not a.is_firing and not is_forgotten(a) for a, b in pairwise(history))
    ]
    left_open = {incident: history for incident, history in histories.items() if history[-1].is_firing}
    known = [incident for incident, history in left_open.items() if not all(map(is_forgotten, history))]
    breaches += [f"{incident}: it was left open." for incident in known]
    basis = f"{len(histories):,} incidents, {len(left_open) - len(known):,} forgotten by the restore"
    return Check("Each incident is opened once, and resolved", basis, breaches)
