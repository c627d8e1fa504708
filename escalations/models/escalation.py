"""One handoff of a transaction to people."""

from datetime import UTC, datetime

from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.db.models import Q
from django.db.models.functions import Coalesce, Least

from escalations.models.choices import Origin, Reason, RoutedBy, Severity, State, Stopped
from escalations.models.due_dates import DueDates
from escalations.models.findings import Findings
from escalations.models.ids import new_id
from escalations.models.review import NEEDS_SIGN_OFF, REPORTED, UNPROVEN_OUTCOMES, Review
from loose_ends.core.db.constraints import one_of
from loose_ends_client.rules import Outcome
from reviewers.models import Queue, Reviewer
from transactions.fields import ExactJSONField
from transactions.models import Agent, Step, Transaction

OPEN = ~Q(state=State.CLOSED.value)
UNCOUNTED = ~Q(counted_in=models.F("queue"))
UNRECONCILED = Q(reason__in=[Reason.RECONCILIATION_FAILED.value, Reason.COMPENSATION_FAILED.value]) | ~Q(
    patterns=[]
)
NEAREST_DEADLINE = Coalesce(
    Least("claim_due_at", "close_due_at"), models.Value(datetime(9999, 1, 1, tzinfo=UTC))
)


class Escalation(Findings, DueDates, Review):
    id = models.UUIDField(primary_key=True, default=new_id)
    agent = models.ForeignKey(Agent, models.PROTECT, db_index=False, related_name="escalations")
    transaction = models.ForeignKey(Transaction, models.PROTECT, related_name="escalations")
    queue = models.ForeignKey(Queue, models.PROTECT, db_index=False, related_name="escalations")
    routed_by = models.TextField(default=RoutedBy.AGENT.value)
    # The name that the routing rule had when it matched.
    rule = models.TextField(default="")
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
    # Fixed at the handoff, so that an escalation stays in its group whatever later attempts report.
    cause = models.TextField(default="")
    cause_text = models.TextField(default="")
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
    erased_at = models.DateTimeField(null=True)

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
            one_of("origin", Origin),
            one_of("stopped", Stopped, ""),
            one_of("outcome", Outcome, ""),
            one_of("reason", Reason),
            one_of("severity", Severity),
        ]
        indexes = [
            models.Index(fields=["urgency", "id"], condition=OPEN, name="inbox"),
            models.Index(
                fields=["queue", "urgency", "id"],
                # So that the metrics read this index alone.
                include=["state", "created_at", "claimed_at", "claim_due_at", "close_due_at"],
                condition=OPEN,
                name="inbox_by_queue",
            ),
            models.Index(
                fields=["assignee", "urgency", "id"],
                condition=OPEN & Q(assignee__isnull=False),
                name="inbox_by_assignee",
            ),
            models.Index(NEAREST_DEADLINE, "id", condition=OPEN, name="inbox_by_deadline"),
            models.Index(fields=["id"], condition=UNRECONCILED, name="unreconciled"),
            models.Index(fields=["queue", "id"], name="escalations_by_queue"),
            models.Index(fields=["agent", "id"], name="escalations_by_agent"),
            models.Index(fields=["id"], condition=UNCOUNTED, name="escalations_to_count"),
            models.Index(
                fields=["verdict_changes_at"],
                condition=OPEN & Q(verdict_changes_at__isnull=False),
                name="verdicts_that_lapse",
            ),
            models.Index(fields=["attend_at"], condition=OPEN, name="escalations_to_attend"),
            models.Index(fields=["queue", "queue_version"], condition=OPEN, name="escalations_to_retime"),
            models.Index(
                fields=["cause", "id"],
                include=["queue", "reason", "state", "created_at"],
                name="escalations_by_cause",
            ),
            models.Index(fields=["queue", "cause"], condition=OPEN, name="groups"),
            models.Index(fields=["created_at"], include=REPORTED, name="arrivals_for_reports"),
            models.Index(
                fields=["closed_at"],
                include=["created_at", "queue", "agent", "workflow", "system"],
                name="closings_for_reports",
            ),
            models.Index(
                fields=["queue", "closed_at"], condition=NEEDS_SIGN_OFF, name="closings_to_sign_off"
            ),
            GinIndex(fields=["terms"], name="escalations_by_term"),
        ]

    def __str__(self) -> str:
        return self.key

    def get_absolute_url(self) -> str:
        # Not by `reverse`, which would load every page into a worker, and is slow for a list of fifty.
        return f"/escalations/{self.pk}"

    @property
    def url(self) -> str:
        return f"{settings.BASE_URL}{self.get_absolute_url()}"

    @property
    def is_closed(self) -> bool:
        return self.state == State.CLOSED

    @property
    def needs_sign_off(self) -> bool:
        return self.outcome in UNPROVEN_OUTCOMES and self.signed_off_at is None


class PausedAction(models.Model):
    """A step as one escalation described it to the reviewer."""

    escalation = models.ForeignKey(Escalation, models.PROTECT, db_index=False, related_name="paused_actions")
    step = models.ForeignKey(Step, models.PROTECT, db_index=False, related_name="+")
    destination = models.TextField(default="")
    consequence = models.TextField(default="")
    # Set only when this escalation described the step otherwise than it is stored. It may then not run.
    disputed_input = ExactJSONField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["escalation", "step"], name="one_paused_action_per_step")
        ]

    def __str__(self) -> str:
        return str(self.step)
