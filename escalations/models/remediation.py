"""The models of remediations (people's decisions) and of the callbacks that are sent to agents."""

from typing import Any

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q

from escalations.models.choices import IN_FLIGHT, NOT_STARTED, Callback, DeliveryState, RemediationState
from escalations.models.escalation import Escalation
from escalations.models.ids import new_id
from loose_ends.core.db.constraints import one_of
from loose_ends_client.rules import Kind
from reviewers.models import Reviewer
from transactions.evidence import StepEvidence
from transactions.fields import ExactJSONField
from transactions.models import Agent, Transaction

# The `runner` of a remediation that Loose Ends started for a push agent. No runner's digest can equal it.
PUSHED = "push"

# The `runner` of a `verify` that only connections carry out. No runner's digest can equal it.
BY_CONNECTION = "connection"


class Remediation(models.Model):
    id = models.UUIDField(primary_key=True, default=new_id)
    escalation = models.ForeignKey(Escalation, models.PROTECT, related_name="remediations")
    transaction = models.ForeignKey(Transaction, models.PROTECT, db_index=False, related_name="remediations")
    agent = models.ForeignKey(Agent, models.PROTECT, db_index=False, related_name="remediations")
    kind = models.TextField()
    # The other remediation kinds whose grants it needs, because of the steps that it would run.
    also_counts_as = ArrayField(models.TextField(), default=list, db_default=[])
    state = models.TextField()
    reason = models.TextField(default="")
    edits = ExactJSONField(default=dict)
    # What the person saw: the escalation's revision, and the ids of the steps that would run.
    revision = models.IntegerField()
    run = ArrayField(models.TextField())
    decided_by = models.ForeignKey(Reviewer, models.PROTECT, null=True, db_index=False, related_name="+")
    # Whether Loose Ends decided it in the name of `decided_by`, who gave the queue a standing order.
    by_standing_order = models.BooleanField(default=False, db_default=False)
    approved_by = models.ForeignKey(Reviewer, models.PROTECT, null=True, db_index=False, related_name="+")
    created_at = models.DateTimeField()
    expires_at = models.DateTimeField()

    # A digest of the runner's token. The token is not stored, since whoever knows it may repeat the start.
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
            models.Index(fields=["created_at"], condition=Q(decided_by=None), name="automatic_looks"),
            models.Index(fields=["transaction"], condition=Q(state="unknown"), name="unknown_results"),
        ]

    def __str__(self) -> str:
        return f"{self.kind} ({self.state})"

    @property
    def kinds(self) -> list[str]:
        return [self.kind, *self.also_counts_as]

    @property
    def in_flight(self) -> bool:
        return self.state in IN_FLIGHT

    @property
    def blocks_other_actions(self) -> bool:
        """Return whether this is in flight and is not a `verify`, which only reads and may be replaced."""
        return self.in_flight and self.kind != Kind.VERIFY

    @property
    def is_unsent(self) -> bool:
        """Return whether this was started for a push agent that has certainly not been given it."""
        return self.runner == PUSHED and not self.delivery.may_have_left

    @property
    def can_be_cancelled(self) -> bool:
        return self.in_flight and (self.started_at is None or self.is_unsent)

    def input_for(self, step: StepEvidence) -> Any:
        """Return the input that the step will run with, or ran with. Cancelled edits do not count."""
        edit = self.edits.get(step.row.external_id) if self.state in NOT_STARTED else None
        return {**step.input, **edit} if isinstance(edit, dict) and edit else step.input


class Delivery(models.Model):
    """A callback that must reach an agent. The row is committed before a worker is woken to send it."""

    id = models.UUIDField(primary_key=True, default=new_id)
    escalation = models.ForeignKey(Escalation, models.PROTECT, related_name="deliveries")
    agent = models.ForeignKey(Agent, models.PROTECT, db_index=False, related_name="deliveries")
    remediation = models.OneToOneField(Remediation, models.PROTECT, null=True, related_name="delivery")
    type = models.TextField()
    state = models.TextField(default=DeliveryState.PENDING.value)
    created_at = models.DateTimeField()
    # The time of the next try. While a worker is sending, the time at which its lease expires.
    due_at = models.DateTimeField()
    woken_at = models.DateTimeField(null=True)
    tries = models.IntegerField(default=0)
    # Set before each try, and cleared only if the request certainly never reached the agent.
    may_have_left = models.BooleanField(default=False)
    last_status = models.IntegerField(null=True)
    last_error = models.TextField(default="")

    class Meta:
        constraints = [one_of("type", Callback), one_of("state", DeliveryState)]
        indexes = [
            models.Index(fields=["agent", "due_at"], condition=Q(state="pending"), name="deliveries_due")
        ]

    def __str__(self) -> str:
        return f"{self.type} ({self.state})"


class CallbackTest(models.Model):
    """A callback that tests whether an agent is reachable. An administrator is waiting, so it has one try."""

    id = models.UUIDField(primary_key=True, default=new_id)
    agent = models.ForeignKey(Agent, models.PROTECT, related_name="callback_tests")
    created_at = models.DateTimeField()
    sent_at = models.DateTimeField(null=True)
    status = models.IntegerField(null=True)
    error = models.TextField(default="")

    class Meta:
        indexes = [
            models.Index(fields=["created_at"], condition=Q(sent_at=None), name="callback_tests_unsent")
        ]

    def __str__(self) -> str:
        return f"test of {self.agent}"
