"""What the running processes say of themselves. Nothing here is needed to decide anything."""

from django.db import models


class Heartbeat(models.Model):
    """One process. Its times are the database's, so a machine with a wrong clock does not look dead."""

    id = models.UUIDField(primary_key=True)
    part = models.TextField()
    host = models.TextField()
    pid = models.IntegerField()
    version = models.TextField()
    # A variable's name to a keyed digest of its value, to find processes that were set up differently.
    variables = models.JSONField()
    started_at = models.DateTimeField()
    at = models.DateTimeField()
    clock_ahead = models.DurationField()
    stopped = models.BooleanField()

    sweep_begun_at = models.DateTimeField(null=True)
    swept_at = models.DateTimeField(null=True)
    sweep_seconds = models.FloatField(null=True)

    def __str__(self) -> str:
        return f"{self.part} on {self.host} (pid {self.pid})"


class Tally(models.Model):
    """A running total over every process that there has been."""

    pk = models.CompositePrimaryKey("name", "labels")
    name = models.TextField()
    # The labels' values, separated by spaces.
    labels = models.TextField()
    value = models.FloatField()

    class Meta:
        verbose_name_plural = "tallies"

    def __str__(self) -> str:
        return f"{self.name} {self.labels}"
