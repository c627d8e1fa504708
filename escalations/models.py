"""The work: escalations, what was decided about them, and their permanent timeline."""

import secrets
import time
import uuid

from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.db.models import Q
from django.urls import reverse

from escalations.vocabulary import (
    IN_FLIGHT,
    NOT_STARTED,
    Callback,
    DeliveryState,
    Reason,
    RemediationState,
    Severity,
    State,
)
from loose_ends_client.rules import Kind, Outcome
from reviewers.models import Queue, Reviewer
from transactions.constraints import one_of
from transactions.fields import ExactJSONField
from transactions.models import Agent, Step, Transaction

OPEN = ~Q(state=State.CLOSED.value)


def new_id() -> uuid.UUID:
    """A version 7 UUID: it sorts by time, and unlike a counter it says nothing of other people's queues."""
    milliseconds, rest = divmod(time.time_ns(), 1_000_000)
    fraction = rest * 4096 // 1_000_000
    return uuid.UUID(int=milliseconds << 80 | 7 << 76 | fraction << 64 | 2 << 62 | secrets.randbits(62))


class Escalation(models.Model):
    id = models.UUIDField(primary_key=True, default=new_id)
    agent = models.ForeignKey(Agent, models.PROTECT, db_index=False, related_name="escalations")
    transaction = models.ForeignKey(Transaction, models.PROTECT, related_name="escalations")
    queue = models.ForeignKey(Queue, models.PROTECT, db_index=False, related_name="escalations")
    key = models.TextField()
    digest = models.TextField()

    title = models.TextField()
    summary = models.TextField(default="")
    reason = models.TextField()
    severity = models.TextField()
    urgency = models.GeneratedField(
        expression=models.Case(
            *(models.When(severity=s.value, then=rank) for rank, s in enumerate(Severity))
        ),
        output_field=models.IntegerField(),
        db_persist=True,
    )
    failed_step = models.TextField()
    offered = ArrayField(models.TextField())
    state_snapshot = ExactJSONField(null=True)
    resume = ExactJSONField(null=True)
    callback_url = models.TextField(default="")
    warnings = ArrayField(models.TextField(), default=list)

    state = models.TextField(default=State.OPEN.value)
    outcome = models.TextField(default="")
    assignee = models.ForeignKey(Reviewer, models.PROTECT, null=True, db_index=False, related_name="+")
    revision = models.IntegerField(default=1)
    # The kind of remediation whose closing test is repeated whenever evidence arrives.
    retest = models.TextField(default="")
    created_at = models.DateTimeField()
    closed_at = models.DateTimeField(null=True)

    # Copies for lists and search. Decisions never read them: they work the verdict out again.
    verdict_retry = models.TextField()
    verdict_reason = models.TextField()
    verdict_changes_at = models.DateTimeField(null=True)
    terms = ArrayField(models.TextField(), default=list)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["agent", "key"], name="one_escalation_per_agent_and_key"),
            models.CheckConstraint(
                condition=(OPEN & Q(outcome="", closed_at=None))
                | (~OPEN & ~Q(outcome="") & ~Q(closed_at=None)),
                name="closed_with_an_outcome",
            ),
            one_of("state", State),
            one_of("outcome", Outcome, ""),
            one_of("reason", Reason),
            one_of("severity", Severity),
        ]
        indexes = [
            models.Index(fields=["urgency", "id"], condition=OPEN, name="inbox"),
            models.Index(fields=["queue", "urgency", "id"], condition=OPEN, name="inbox_by_queue"),
            models.Index(fields=["queue", "id"], name="escalations_by_queue"),
            models.Index(fields=["agent", "id"], name="escalations_by_agent"),
            models.Index(
                fields=["verdict_changes_at"],
                condition=OPEN & Q(verdict_changes_at__isnull=False),
                name="verdicts_that_lapse",
            ),
            GinIndex(fields=["terms"], name="escalations_by_term"),
        ]

    def __str__(self) -> str:
        return self.key

    def get_absolute_url(self) -> str:
        return reverse("escalation", args=[self.pk])

    @property
    def url(self) -> str:
        return f"{settings.BASE_URL}{self.get_absolute_url()}"

    @property
    def is_closed(self) -> bool:
        return self.state == State.CLOSED


class PausedAction(models.Model):
    """A step as one escalation described it to the reviewer."""

    escalation = models.ForeignKey(Escalation, models.PROTECT, db_index=False, related_name="paused_actions")
    step = models.ForeignKey(Step, models.PROTECT, db_index=False, related_name="+")
    destination = models.TextField(default="")
    consequence = models.TextField(default="")
    # Set only when this escalation gave other input than the stored step has. Such an action may not run.
    disputed_input = ExactJSONField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["escalation", "step"], name="one_paused_action_per_step")
        ]

    def __str__(self) -> str:
        return str(self.step)


class Remediation(models.Model):
    id = models.UUIDField(primary_key=True, default=new_id)
    escalation = models.ForeignKey(Escalation, models.PROTECT, related_name="remediations")
    transaction = models.ForeignKey(Transaction, models.PROTECT, db_index=False, related_name="remediations")
    agent = models.ForeignKey(Agent, models.PROTECT, db_index=False, related_name="remediations")
    kind = models.TextField()
    state = models.TextField()
    reason = models.TextField(default="")
    edits = ExactJSONField(default=dict)
    # What the person saw: the escalation's revision, and the ids of the steps that would run.
    revision = models.IntegerField()
    run = ArrayField(models.TextField())
    decided_by = models.ForeignKey(Reviewer, models.PROTECT, null=True, db_index=False, related_name="+")
    approved_by = models.ForeignKey(Reviewer, models.PROTECT, null=True, db_index=False, related_name="+")
    created_at = models.DateTimeField()
    expires_at = models.DateTimeField()

    # Only a digest: whoever knows the runner's text may repeat its start.
    runner = models.TextField(default="")
    start_revision = models.IntegerField(null=True)
    started_at = models.DateTimeField(null=True)
    act_before = models.DateTimeField(null=True)
    result_due_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["transaction"], condition=Q(state__in=IN_FLIGHT), name="one_remediation_in_flight"
            ),
            models.CheckConstraint(
                condition=~Q(approved_by=models.F("decided_by")), name="second_person_differs"
            ),
            models.CheckConstraint(
                condition=~Q(state__in=NOT_STARTED) | Q(started_at=None, runner=""), name="started_only_once"
            ),
            one_of("kind", Kind),
            one_of("state", RemediationState),
        ]
        indexes = [
            models.Index(fields=["agent", "id"], condition=Q(state="pending"), name="remediations_to_poll"),
            models.Index(
                fields=["expires_at"], condition=Q(state__in=NOT_STARTED), name="remediations_to_expire"
            ),
            models.Index(
                fields=["result_due_at"], condition=Q(state="started"), name="remediations_to_time_out"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.kind} ({self.state})"

    @property
    def in_flight(self) -> bool:
        return self.state in IN_FLIGHT

    @property
    def holds_things_up(self) -> bool:
        """A verify only looks, so anything else may displace it."""
        return self.in_flight and self.kind != Kind.VERIFY


class Delivery(models.Model):
    """A callback that must reach an agent. It exists before any worker hears of it."""

    id = models.UUIDField(primary_key=True, default=new_id)
    escalation = models.ForeignKey(Escalation, models.PROTECT, related_name="deliveries")
    remediation = models.OneToOneField(Remediation, models.PROTECT, null=True, related_name="delivery")
    type = models.TextField()
    state = models.TextField(default=DeliveryState.PENDING.value)
    created_at = models.DateTimeField()
    # The next try. While a worker is sending, the end of its lease.
    due_at = models.DateTimeField()
    woken_at = models.DateTimeField(null=True)
    tries = models.IntegerField(default=0)
    # Set before each try, and cleared only if the request certainly never left.
    may_have_left = models.BooleanField(default=False)
    last_status = models.IntegerField(null=True)
    last_error = models.TextField(default="")

    class Meta:
        constraints = [one_of("type", Callback), one_of("state", DeliveryState)]
        indexes = [models.Index(fields=["due_at"], condition=Q(state="pending"), name="deliveries_due")]

    def __str__(self) -> str:
        return f"{self.type} ({self.state})"


class Event(models.Model):
    """One entry in the timeline. A trigger refuses to update or delete it.

    `summary` is our own sentence. What people and agents wrote is in `text` and `data` alone.
    """

    escalation = models.ForeignKey(Escalation, models.PROTECT, db_index=False, related_name="events")
    remediation = models.ForeignKey(Remediation, models.PROTECT, null=True, db_index=False, related_name="+")
    kind = models.TextField()
    at = models.DateTimeField()
    revision = models.IntegerField()
    reviewer = models.ForeignKey(Reviewer, models.PROTECT, null=True, db_index=False, related_name="+")
    agent = models.ForeignKey(Agent, models.PROTECT, null=True, db_index=False, related_name="+")
    summary = models.TextField()
    text = models.TextField(default="")
    data = ExactJSONField(null=True)
    # For what is recorded once, however often it is sent.
    digest = models.TextField(default="")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["escalation", "digest"], condition=~Q(digest=""), name="repeat_recorded_once"
            )
        ]
        indexes = [models.Index(fields=["escalation", "id"], name="timeline")]

    def __str__(self) -> str:
        return self.summary

    @property
    def actor(self) -> str:
        return str(self.reviewer or self.agent or "Loose Ends")
