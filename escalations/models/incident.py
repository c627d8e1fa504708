"""Incidents at a pager, and the escalations that each one stands for. They hold no text of an escalation."""

from django.db import models
from django.db.models import Q

from escalations.models.choices import IncidentState
from escalations.models.escalation import Escalation
from escalations.models.event import Event
from escalations.models.notification import Address
from loose_ends.core.db.constraints import one_of
from reviewers.models import Queue

UNRESOLVED = Q(resolved_at=None)


class Incident(models.Model):
    """One incident at one pager address. `state` only moves forward, and the worker makes the pager match."""

    # What the pager knows it by.
    key = models.TextField(unique=True)
    queue = models.ForeignKey(Queue, models.CASCADE, db_index=False, related_name="+")
    # Null once the address is removed. The URL is copied, so that the incident can still be resolved then.
    address = models.ForeignKey(Address, models.SET_NULL, null=True, related_name="incidents")
    sealed_url = models.TextField()
    # The `Escalation.cause` of its cases, or empty if it takes cases of any cause.
    cause = models.TextField(default="")
    severity = models.TextField()
    # The topic that opened it, or empty for a test.
    topic = models.TextField(default="")
    created_at = models.DateTimeField()
    last_joined_at = models.DateTimeField()

    state = models.TextField(default=IncidentState.TRIGGERED.value)
    resolved_at = models.DateTimeField(null=True)

    # The last state that the pager accepted, or refused for good.
    sent_state = models.TextField(default="")
    # Whether a trigger may have reached the pager. If none has, there is nothing to acknowledge or resolve.
    may_exist = models.BooleanField(default=False)
    # Whether a request had no clear answer, so that the pager might act on it after a later one.
    had_unclear_try = models.BooleanField(default=False)
    # The time of the next request, if one is needed. While `leased`, the time at which the lease expires.
    due_at = models.DateTimeField(null=True)
    leased = models.BooleanField(default=False)
    tries = models.IntegerField(default=0)
    # How many tries in a row have failed.
    failures = models.IntegerField(default=0)
    tried_at = models.DateTimeField(null=True)
    last_error = models.TextField(default="")

    class Meta:
        constraints = [one_of("state", IncidentState), one_of("sent_state", IncidentState, "")]
        indexes = [
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="incidents_due"),
            # A null finds the unresolved ones, and an old time those to delete.
            models.Index(fields=["resolved_at"], name="incidents_by_resolution"),
        ]

    def __str__(self) -> str:
        return self.key


class IncidentCase(models.Model):
    """An escalation's place in an incident, and the event that put it there."""

    incident = models.ForeignKey(Incident, models.CASCADE, db_index=False, related_name="cases")
    escalation = models.ForeignKey(Escalation, models.CASCADE, related_name="+")
    event = models.ForeignKey(Event, models.CASCADE, db_index=False, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["incident", "escalation"], name="once_in_an_incident")]

    def __str__(self) -> str:
        return f"{self.escalation_id} in {self.incident_id}"
