"""Heartbeats and counters that the running processes report. No decision depends on them."""

from django.db import models


class Heartbeat(models.Model):
    """The latest report of one process.

    Times come from the database's clock, so a machine with a wrong clock does not look dead.
    """

    id = models.UUIDField(primary_key=True)
    part = models.TextField()
    host = models.TextField()
    pid = models.IntegerField()
    version = models.TextField()
    # {environment variable: keyed digest of its value}, to find processes that are configured differently.
    variables = models.JSONField()
    started_at = models.DateTimeField()
    at = models.DateTimeField()
    clock_ahead = models.DurationField()
    stopped = models.BooleanField()

    sweep_begun_at = models.DateTimeField(null=True)
    swept_at = models.DateTimeField(null=True)
    sweep_seconds = models.FloatField(null=True)
    # The names of the sweep's steps that keep failing.
    failing_steps = models.JSONField(db_default=[])

    def __str__(self) -> str:
        return f"{self.part} on {self.host} (pid {self.pid})"


class Tally(models.Model):
    """A metric's running total over all processes, past and present."""

    pk = models.CompositePrimaryKey("name", "labels")
    name = models.TextField()
    # The labels' values, separated by spaces.
    labels = models.TextField()
    value = models.FloatField()

    class Meta:
        verbose_name_plural = "tallies"

    def __str__(self) -> str:
        return f"{self.name} {self.labels}"
