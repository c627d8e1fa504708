"""The time that a queue allows to claim and to close an escalation of each severity."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from escalations.domain.timing.working_hours import WorkingHours
from escalations.models.choices import Severity
from reviewers.models import Queue

_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_DEFAULTS = {
    Severity.CRITICAL: {"claim_seconds": 5 * _MINUTE, "close_seconds": _HOUR},
    Severity.HIGH: {"claim_seconds": 15 * _MINUTE, "close_seconds": 4 * _HOUR},
    Severity.NORMAL: {"claim_seconds": 4 * _HOUR, "close_seconds": 2 * _DAY},
    Severity.LOW: {"claim_seconds": _DAY, "close_seconds": 5 * _DAY},
}


@dataclass(frozen=True)
class Deadlines:
    claim_seconds: int
    close_seconds: int
    hours: WorkingHours | None

    @classmethod
    def of(cls, queue: Queue, severity: str) -> "Deadlines":
        seconds = _DEFAULTS[Severity(severity)] | queue.deadlines.get(severity, {})
        in_hours = severity in queue.working_hours.get("severities", ())
        return cls(**seconds, hours=WorkingHours.of(queue.working_hours) if in_hours else None)

    def after(self, moment: datetime, seconds: int) -> datetime:
        duration = timedelta(seconds=seconds)
        return self.hours.after(moment, duration) if self.hours else moment + duration

    def before(self, moment: datetime, seconds: int) -> datetime:
        duration = timedelta(seconds=seconds)
        return self.hours.before(moment, duration) if self.hours else moment - duration
