"""A queue's on-call schedule, as last read from its iCalendar feed."""

from datetime import datetime, timedelta
from typing import NamedTuple

from django.db import models

from reviewers.models import ON_CALL, Queue

READ_AHEAD = timedelta(days=30)
READ_EVERY = timedelta(minutes=5)
# Long enough to outlast an outage of the on-call tool. After that, too many swaps may have been missed.
TRUSTED_FOR = timedelta(hours=6)


class Shift(NamedTuple):
    """A time during which the same people are on call. `names` are as the feed gives them."""

    start: datetime
    end: datetime
    names: list[str]


class Rota(models.Model):
    queue = models.ForeignKey(Queue, models.CASCADE, db_index=False, related_name="rotas")
    name = models.TextField()
    # The feed's URL is a secret. Only its host is shown.
    sealed_url = models.TextField()
    host = models.TextField()
    # For all-day events and local times, if the feed names no time zone.
    time_zone = models.TextField(default="")
    # A name in the feed, case-folded, to the email of the person whom a manager says it is.
    people = models.JSONField(default=dict)

    # [start, end, names] for READ_AHEAD from `read_at`, in order and never overlapping.
    stored_shifts = models.JSONField(default=list)
    read_at = models.DateTimeField()
    read_due_at = models.DateTimeField()
    last_error = models.TextField(default="")
    # Whether the queue's owner has been told that the feed is dead.
    owner_told = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["queue", "name"], name="one_rota_per_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def chain_entry(self) -> str:
        return ON_CALL + self.name

    @property
    def trusted_until(self) -> datetime:
        return self.read_at + TRUSTED_FOR

    def is_dead(self, now: datetime) -> bool:
        return self.trusted_until <= now

    def shifts_from(self, now: datetime) -> list[Shift]:
        """Return the shifts that have not ended. A dead feed has none."""
        stored = () if self.is_dead(now) else self.stored_shifts
        parse = datetime.fromisoformat
        shifts = (Shift(parse(start), parse(end), names) for start, end, names in stored)
        return [shift for shift in shifts if shift.end > now]

    def names_at(self, now: datetime) -> list[str]:
        return next((shift.names for shift in self.shifts_from(now) if shift.start <= now), [])

    def email_of(self, name: str) -> str:
        """Return the email that a name in the feed stands for. It may be nobody's."""
        return str(self.people.get(name.casefold(), name.lower()))
