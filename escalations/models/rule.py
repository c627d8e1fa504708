"""The RoutingRule model: which queue a handoff goes to."""

from django.db import models

from reviewers.models import Queue


class RoutingRule(models.Model):
    position = models.IntegerField(unique=True)
    name = models.TextField(unique=True)
    queue = models.ForeignKey(Queue, models.PROTECT, related_name="routing_rules")
    # {condition: a value or a list of values}. `from_amount` is {currency: amount as text}.
    match = models.JSONField(default=dict)

    class Meta:
        ordering = ["position"]

    def __str__(self) -> str:
        return self.name
