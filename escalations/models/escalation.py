"""The Escalation model and its paused actions."""

from datetime import UTC, datetime

from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.db.models import Q
from django.db.models.functions import Coalesce, Least, NullIf

from escalations.models.choices import FollowUp, Origin, Reason, RoutedBy, Severity, State, Stopped
from escalations.models.copies import Copies
from escalations.models.due_dates import DueDates
from escalations.models.ids import new_id
from loose_ends.core.db.constraints import one_of
from loose_ends.core.db.fast.loading import LoadedDirectly
from loose_ends.core.encryption import in_clear
from loose_ends_client.rules import Kind, Outcome
from reviewers.models import Queue, Reviewer
from transactions.fields import ExactDecimalField, ExactJSONField
from transactions.models import Agent, Step, Transaction

OPEN = ~Q(state=State.CLOSED.value)
UNCOUNTED = ~Q(counted_in=models.F("queue"))
UNRECONCILED = Q(reason__in=[Reason.RECONCILIATION_FAILED.value, Reason.COMPENSATION_FAILED.value]) | ~Q(
    patterns=[]
)
# These outcomes rest on a person's word or choice, so a manager signs them off.
UNPROVEN_OUTCOMES = (
    Outcome.HAPPENED.value,
    Outcome.DID_NOT_HAPPEN.value,
    Outcome.ATTESTED.value,
    Outcome.UNKNOWN.value,
)
NEEDS_SIGN_OFF = Q(outcome__in=UNPROVEN_OUTCOMES, signed_off_at=None)
QUESTIONED = ~Q(follow_up="")
IN_QUESTION = Q(follow_up=FollowUp.OPEN.value)
NEAREST_DEADLINE = Coalesce(
    Least("claim_due_at", "close_due_at"), models.Value(datetime(9999, 1, 1, tzinfo=UTC))
)


def largest_first(through: str = "") -> tuple[Coalesce, Coalesce]:
    """Return the keys that sort by amount. Currencies cannot be compared, so each is sorted by itself."""
    currency = NullIf(f"{through}amount_currency", models.Value(""))
    negated = models.Func(f"{through}amount_value", template="-%(expressions)s")
    return (
        Coalesce(currency, models.Value("Z" * 11), output_field=models.TextField()),
        Coalesce(negated, models.Value(0), output_field=ExactDecimalField()),
    )


class Escalation(DueDates, Copies, LoadedDirectly):
    """One handoff of a transaction to people.

    The columns here are facts. `DueDates` adds the timing columns, and `Copies` those derived for lists.
    """

    # Identity.
    id = models.UUIDField(primary_key=True, default=new_id)
    agent = models.ForeignKey(Agent, models.PROTECT, db_index=False, related_name="escalations")
    transaction = models.ForeignKey(Transaction, models.PROTECT, related_name="escalations")
    key = models.TextField()
    # A digest of the handoff's content, to tell a repeat from a different handoff under the same key.
    digest = models.TextField()
    origin = models.TextField(default=Origin.HANDOFF.value)
    # The closed escalation that late evidence called into question.
    follows = models.ForeignKey("self", models.PROTECT, null=True, db_index=False, related_name="followed_by")
    # Whether it is part of the demo's made-up history.
    sample = models.BooleanField(default=False)
    created_at = models.DateTimeField()

    # What was handed over.
    title = models.TextField()
    summary = models.TextField(default="")
    # Changes if a remediation fails to close the escalation.
    reason = models.TextField()
    severity = models.TextField()
    failed_step = models.TextField()
    # The kinds of remediation that the agent can carry out.
    offered = ArrayField(models.TextField())
    state_snapshot = ExactJSONField(null=True)
    resume = ExactJSONField(null=True)
    sealed_callback_url = models.TextField(default="")
    callback_url = in_clear("sealed_callback_url")
    warnings = ArrayField(models.TextField(), default=list)

    # Computed once, at the handoff.
    # The likely cause. It is fixed so that an escalation stays in its group whatever later attempts report.
    cause = models.TextField(default="")
    cause_text = models.TextField(default="")
    # {checklist item that applies: whether the handoff had it}
    checklist = models.JSONField(default=dict)

    # Ownership.
    queue = models.ForeignKey(Queue, models.PROTECT, db_index=False, related_name="escalations")
    routed_by = models.TextField(default=RoutedBy.AGENT.value)
    # The name that the routing rule had when it matched.
    rule = models.TextField(default="")
    assignee = models.ForeignKey(Reviewer, models.PROTECT, null=True, db_index=False, related_name="+")

    # Progress.
    state = models.TextField(default=State.OPEN.value)
    # Rises with each change that could affect a decision. A decision on an older revision is refused.
    revision = models.IntegerField(default=1)
    # The kind of remediation whose closing test is repeated whenever evidence arrives.
    retest = models.TextField(default="")
    outcome = models.TextField(default="")
    closed_at = models.DateTimeField(null=True)
    # Set when later evidence calls the closing into question. It is open until no escalation of the
    # transaction is.
    follow_up = models.TextField(default="", db_default="")
    erased_at = models.DateTimeField(null=True)

    # People's review.
    # {pattern: {"applies": bool, "by": the manager's email}}. The timeline has the reason.
    pattern_corrections = models.JSONField(default=dict)
    # A reviewer's view of whether the agent stopped at the right moment.
    stopped = models.TextField(default="")
    signed_off_at = models.DateTimeField(null=True)
    signed_off_by = models.ForeignKey(Reviewer, models.PROTECT, null=True, db_index=False, related_name="+")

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
            one_of("follow_up", FollowUp, ""),
            one_of("stopped", Stopped, ""),
            one_of("outcome", Outcome, ""),
            one_of("reason", Reason),
            one_of("severity", Severity),
        ]
        # Every handoff pays for these, so each names the query that needs it.
        indexes = [
            # The inbox, most severe first. With the included columns, Review and most filters read this
            # index alone.
            models.Index(
                fields=["urgency", "id"],
                include=[
                    *("queue", "agent", "created_at", "shares_transaction", "sample", "retry_unneeded"),
                    *("claim_missed", "close_missed", "assignee", "claimed_at", "first_claimed_at"),
                    *("claim_due_at", "close_due_at", "closed_at", "state", "severity", "reason", "cause"),
                    *("verdict_retry", "verdict_reason", "workflow", "system", "patterns", "endings"),
                    *("amount_currency", "amount_value", "counted_amount"),
                ],
                condition=OPEN,
                name="inbox",
            ),
            # One queue's inbox. The included columns let /metrics read this index alone.
            models.Index(
                fields=["queue", "urgency", "id"],
                include=["state", "created_at", "claimed_at", "claim_due_at", "close_due_at"],
                condition=OPEN,
                name="inbox_by_queue",
            ),
            # The inbox's "Mine" view.
            models.Index(
                fields=["assignee", "urgency", "id"],
                condition=OPEN & Q(assignee__isnull=False),
                name="inbox_by_assignee",
            ),
            # The inbox, least time left first.
            models.Index(NEAREST_DEADLINE, "id", condition=OPEN, name="inbox_by_deadline"),
            # The inbox, largest first. The included columns serve it for one queue, person or currency.
            models.Index(
                *largest_first(),
                "id",
                include=["queue", "assignee", "amount_currency", "amount_value"],
                condition=OPEN,
                name="inbox_by_amount",
            ),
            # The inbox's filters, when they find little. Many rows share a key, so these are quick to search.
            models.Index(
                fields=[
                    *("workflow", "system", "severity", "verdict_retry", "verdict_reason", "reason"),
                    *("amount_currency", "sample", "claim_missed", "close_missed"),
                ],
                condition=OPEN,
                name="inbox_filters",
            ),
            GinIndex(fields=["patterns", "endings"], condition=OPEN, name="inbox_list_filters"),
            models.Index(fields=["amount_value"], condition=OPEN, name="inbox_amount_filters"),
            # The few open escalations whose amounts cannot simply be added up.
            models.Index(
                fields=["transaction"],
                condition=OPEN & Q(shares_transaction=True),
                name="shared_transactions",
            ),
            # The `outcome` filter.
            models.Index(fields=["outcome", "id"], condition=~Q(outcome=""), name="closings_by_outcome"),
            # Search, and the open escalations that share a reference.
            GinIndex(fields=["terms"], name="escalations_by_term"),
            # Newest-first lists of one queue or one agent that has a small share of the table.
            # They also stand in for the indexes of these two foreign keys.
            models.Index(fields=["queue", "id"], name="escalations_by_queue"),
            models.Index(fields=["agent", "id"], name="escalations_by_agent"),
            # The `cause` filter. The included columns let recurring failures' trends read this index alone.
            models.Index(
                fields=["cause", "id"],
                include=["queue", "reason", "state", "created_at"],
                name="escalations_by_cause",
            ),
            # The storm pages: a cause's open escalations. The included columns serve totals and previews.
            models.Index(
                fields=["cause", "created_at"],
                include=[
                    *("queue", "id", "shares_transaction", "state", "verdict_reason"),
                    *("amount_currency", "counted_amount", "amount_value"),
                    *("transaction", "revision", "urgency", "assignee", "offered"),
                ],
                condition=OPEN,
                name="groups",
            ),
            # The sweep: `count_causes`.
            models.Index(fields=["id"], condition=UNCOUNTED, name="escalations_to_count"),
            # The sweep: copied verdicts that are out of date.
            models.Index(
                fields=["verdict_changes_at"],
                condition=OPEN & Q(verdict_changes_at__isnull=False),
                name="verdicts_that_lapse",
            ),
            # The sweep: escalations that are due for `handle_deadlines`.
            models.Index(fields=["attend_at"], condition=OPEN, name="escalations_to_attend"),
            # The sweep: due dates computed before their queue's settings changed.
            models.Index(fields=["queue", "queue_version"], condition=OPEN, name="escalations_to_retime"),
            # Reports on a period's arrivals and closings. The included columns spare them the wide rows.
            models.Index(
                fields=["created_at"],
                include=[
                    *("queue", "agent", "workflow", "system", "sample", "state", "outcome", "patterns"),
                    *("endings", "retry_unneeded", "claim_missed", "close_missed"),
                    *("first_claimed_at", "closed_at"),
                ],
                name="arrivals_for_reports",
            ),
            models.Index(
                fields=["closed_at"],
                include=["created_at", "queue", "agent", "workflow", "system"],
                name="closings_for_reports",
            ),
            # The review page's closings to sign off.
            models.Index(
                fields=["closed_at", "id"],
                include=["queue", "agent", "created_at", "sample", "follow_up", "workflow", "system"],
                condition=NEEDS_SIGN_OFF,
                name="closings_to_sign_off",
            ),
            # The closings that reports count under their follow-up.
            models.Index(fields=["created_at"], condition=QUESTIONED, name="questioned_closings"),
            # The reconciliation page, and the `unreconciled` filter.
            models.Index(fields=["id"], condition=UNRECONCILED, name="unreconciled"),
        ]

    def __str__(self) -> str:
        return self.key

    def get_absolute_url(self) -> str:
        # `reverse` would import every page into a worker, and is slow for a list of fifty.
        return f"/escalations/{self.pk}"

    @property
    def url(self) -> str:
        return f"{settings.BASE_URL}{self.get_absolute_url()}"

    @property
    def kinds(self) -> list[str]:
        """The remediations that the agent offers, and `verify` if a connection can look instead."""
        is_added = self.transaction.has_lookups and Kind.VERIFY not in self.offered
        return [Kind.VERIFY, *self.offered] if is_added else self.offered

    def needs_the_agent(self, kind: str) -> bool:
        return not (kind == Kind.VERIFY and self.transaction.has_lookups)

    @property
    def is_closed(self) -> bool:
        return self.state == State.CLOSED

    @property
    def is_in_question(self) -> bool:
        return self.follow_up == FollowUp.OPEN

    @property
    def needs_sign_off(self) -> bool:
        return self.outcome in UNPROVEN_OUTCOMES and self.signed_off_at is None


class PausedAction(LoadedDirectly):
    """A step that waits for a person's decision, as one escalation described it to the reviewer."""

    escalation = models.ForeignKey(Escalation, models.PROTECT, db_index=False, related_name="paused_actions")
    step = models.ForeignKey(Step, models.PROTECT, db_index=False, related_name="+")
    destination = models.TextField(default="")
    consequence = models.TextField(default="")
    # Set only when this escalation gave other input than the stored step has. The step may then not run.
    disputed_input = ExactJSONField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["escalation", "step"], name="one_paused_action_per_step")
        ]

    def __str__(self) -> str:
        return str(self.step)
