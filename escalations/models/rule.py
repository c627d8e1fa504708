"""The rules that send a handoff to a queue."""

from django.db import models

from reviewers.models import Queue


class RoutingRule(models.Model):
    position = models.IntegerField(unique=True)
    name = models.TextField(unique=True)
    queue = models.ForeignKey(Queue, models.PROTECT, related_name="routing_rules")
    # A condition's name to one value or a list of them, and `from_amount` as currency to text.
    match = models.JSONField(default=dict)

    class Meta:
        ordering = ["position"]

    def __str__(self) -> str:
        return self.name
