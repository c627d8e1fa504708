"""Models for what agents report. `external_id` is always the agent's own id for the record.

A null in a declared field means "not given yet", and later evidence may fill it.
Starts, attempts, checks and observations are permanent: a trigger lets only their texts be erased.
A record's `at` is never later than its arrival. If the agent gave a future time, `stated_at` has it.
"""

from decimal import Decimal
from enum import StrEnum, auto
from uuid import UUID

from django.db import models
from django.utils import timezone
from uuid_utils.compat import uuid7

from loose_ends.core.db.constraints import one_of
from loose_ends.core.db.fast.loading import LoadedDirectly
from loose_ends_client.rules import AttemptOutcome, CheckMethod, CheckResult, SetAside, Unapproved
from reviewers.models import Reviewer
from transactions.fields import ExactDecimalField, ExactJSONField
from transactions.models.agents import Agent


class Status(StrEnum):
    RUNNING = auto()
    COMPLETED = auto()
    ABANDONED = auto()


def new_permit_id() -> UUID:
    return uuid7()


def as_author(connection: str) -> str:
    """Return how a connection is named where a person or an agent would be."""
    return connection and f"{connection} connection"


class Transaction(LoadedDirectly):
    """One business commitment. Locking its row also protects its evidence, escalations and remediations."""

    agent = models.ForeignKey(Agent, models.PROTECT, db_index=False)
    external_id = models.TextField()
    workflow = models.TextField(default="")
    intent = models.TextField(default="")
    status = models.TextField(default=Status.RUNNING.value)
    due_at = models.DateTimeField(null=True)
    # When the agent becomes overdue: a copy of `due_at` while it is running and has never had an escalation,
    # or has been resumed from its last.
    silent_at = models.DateTimeField(null=True)
    # The `title`, `severity`, `remediations`, `paused_actions` and `resume` to use if the agent is overdue.
    if_silent = ExactJSONField(default=dict)
    uses_permits = models.BooleanField(default=False, db_default=False)
    # The agent recorded its steps before its first permit, and has asked for no other.
    has_all_steps = models.BooleanField(default=False, db_default=False)
    # When a permit runs out, or when a step that is still in doubt must go to a person.
    permit_due_at = models.DateTimeField(null=True)
    authority_granted_by = models.TextField(default="")
    authority_scope = models.TextField(default="")
    authority_expires_at = models.DateTimeField(null=True)
    # The expiry that the agent gave, kept after a manager has replaced it.
    authority_renewed_from = models.DateTimeField(null=True)
    # The largest amount that the agent has reported. With several currencies, this is the one that
    # rose last, and `other_amounts` has the largest in each of the rest, as text.
    amount_value = ExactDecimalField(null=True)
    amount_currency = models.TextField(default="")
    other_amounts = models.JSONField(null=True)
    # For display: what a reviewer's edit makes of the amount, if that edit is under way or has started.
    edited_amount = ExactDecimalField(null=True)
    references = ExactJSONField(default=dict)
    preconditions = ExactJSONField(default=list)
    aborted = models.BooleanField(default=False)
    # Whether a request for a permit has named what it touches. Otherwise no query looks for held names.
    has_names = models.BooleanField(default=False, db_default=False)
    # Whether a connection looks up any of its steps.
    has_lookups = models.BooleanField(default=False, db_default=False)
    # The `kinds` and `amounts` that needed a second person in queues that it was transferred out of,
    # or that routing would have sent it to.
    carried_approvals = models.JSONField(default=list)
    # Counts the requests that stored evidence, and the starts. The rules order records by it.
    arrivals = models.IntegerField(default=0)
    # Roughly the bytes posted about it, which lets a list stop before an answer grows huge.
    size = models.BigIntegerField(default=0)
    # When its retention period began, and the id of the queue whose period applies, or 0. The time is null
    # while an escalation is open or something is due, and once there is nothing left to erase.
    kept_since = models.DateTimeField(null=True)
    kept_in = models.BigIntegerField(default=0, db_default=0)
    # Once erased, no descriptive text is stored for it until another handoff arrives.
    erased_at = models.DateTimeField(null=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["agent", "external_id"], name="one_transaction_per_agent_and_id"),
            one_of("status", Status),
        ]
        indexes = [
            models.Index(
                fields=["silent_at"], condition=models.Q(silent_at__isnull=False), name="transactions_watched"
            ),
            models.Index(
                fields=["permit_due_at"],
                condition=models.Q(permit_due_at__isnull=False),
                name="transactions_with_permits_due",
            ),
            models.Index(
                fields=["kept_in", "kept_since"],
                condition=models.Q(kept_since__isnull=False),
                name="transactions_to_erase",
            ),
        ]

    def __str__(self) -> str:
        return self.external_id

    @property
    def more_may_follow(self) -> bool:
        """Whether the agent may have steps that it has not declared yet."""
        return self.uses_permits and not self.has_all_steps and self.status == Status.RUNNING

    @property
    def amounts(self) -> dict[str, Decimal]:
        """What is at stake, by currency."""
        if self.amount_value is None:
            return {}
        others = {currency: Decimal(value) for currency, value in (self.other_amounts or {}).items()}
        return {self.amount_currency: self.amount_value, **others}


class Step(LoadedDirectly):
    """A step as declared. Its newest Start holds the key and input that now apply."""

    transaction = models.ForeignKey(Transaction, models.PROTECT, db_index=False, related_name="steps")
    external_id = models.TextField()
    position = models.IntegerField()
    name = models.TextField(default="")
    system = models.TextField(default="")
    input = ExactJSONField(null=True)
    editable = ExactJSONField(null=True)
    compensation = models.TextField(default="")
    undoes = models.TextField(default="")
    irreversible = models.BooleanField(null=True)
    commit_point = models.BooleanField(null=True)
    settle_seconds = models.FloatField(null=True)
    idempotency_key = models.TextField(default="")
    key_expires_at = models.DateTimeField(null=True)
    replays_errors = models.BooleanField(null=True)
    paused = models.BooleanField(default=False)
    # False for a paused action that only waits its turn. Null means the same as `paused`.
    needs_approval = models.BooleanField(null=True)
    set_aside = models.TextField(default="")
    erased = models.BooleanField(default=False, db_default=False)
    # Set by a restore. The step may have run after the backup, so only a later check can settle it.
    restored_at = models.DateTimeField(null=True)
    # Writes after this time are unapproved: the step awaits approval, or a remediation started without it.
    left_out_at = models.DateTimeField(null=True)
    # It was set aside when it was known not to have happened.
    left_undone = models.BooleanField(default=False, db_default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["transaction", "external_id"], name="one_step_per_id"),
            one_of("set_aside", SetAside, ""),
        ]

    def __str__(self) -> str:
        return self.name or self.external_id

    @property
    def awaits_approval(self) -> bool:
        return self.paused if self.needs_approval is None else self.needs_approval


class Start(LoadedDirectly):
    """Records that a remediation told the agent to run a step, with this key and all edits so far."""

    step = models.ForeignKey(Step, models.PROTECT, related_name="starts")
    arrival = models.IntegerField()
    at = models.DateTimeField()
    act_before = models.DateTimeField()
    idempotency_key = models.TextField(default="")
    edits = ExactJSONField(default=dict)

    def __str__(self) -> str:
        return f"start at {self.at}"


class Permit(LoadedDirectly):
    """The right of one runner to make one attempt. Until it has ended, it counts as a possible write."""

    id = models.UUIDField(primary_key=True, default=new_permit_id)
    step = models.ForeignKey(Step, models.PROTECT, related_name="permits")
    # A digest of the runner's token. The token is not stored, since whoever knows it may use the permit.
    runner = models.TextField()
    arrival = models.IntegerField()
    at = models.DateTimeField()
    act_before = models.DateTimeField()
    idempotency_key = models.TextField()
    # The step declares that its provider honours the key. Otherwise the rules do not rely on it.
    key_is_declared = models.BooleanField()
    # Digests of the input: after redaction, and before it under the installation's secret key.
    input_digest = models.TextField()
    input_hmac = models.TextField(default="")
    # The remediation that it carries out, or else the closed escalation after which the agent went on.
    remediation_id = models.UUIDField(null=True)
    follows_id = models.UUIDField(null=True)
    # When its first result came, or when it was found to have run out.
    ended_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["step"], condition=models.Q(ended_at=None), name="one_permit_out_per_step"
            )
        ]

    def __str__(self) -> str:
        return f"permit at {self.at}"

    @property
    def declared_key(self) -> str:
        return self.idempotency_key if self.key_is_declared else ""


class Attempt(LoadedDirectly):
    step = models.ForeignKey(Step, models.PROTECT, related_name="attempts")
    external_id = models.TextField(default="")
    arrival = models.IntegerField()
    at = models.DateTimeField()
    stated_at = models.DateTimeField(null=True)
    outcome = models.TextField()
    unapproved = models.TextField(default="", db_default="")
    gained = models.BooleanField(default=False)
    start = models.ForeignKey(Start, models.PROTECT, null=True, db_index=False, related_name="+")
    permit = models.ForeignKey(Permit, models.PROTECT, null=True, db_index=False, related_name="+")
    idempotency_key = models.TextField(default="")
    # Every attempt has the digest of the input it used. The input itself is here only if the step does not
    # hold it, or a large input would be copied for each of thousands of attempts.
    input_digest = models.TextField()
    input = ExactJSONField(null=True)
    status_code = models.IntegerField(null=True)
    error = models.TextField(default="")
    response = ExactJSONField(null=True)
    digest = models.TextField()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["step", "external_id"], condition=~models.Q(external_id=""), name="one_attempt_per_id"
            ),
            one_of("outcome", AttemptOutcome),
            one_of("unapproved", Unapproved, ""),
        ]

    def __str__(self) -> str:
        return f"{self.outcome} at {self.at}"


class Check(LoadedDirectly):
    """One read of the provider. To withdraw a manual check, an inconclusive one `withdraws` it."""

    step = models.ForeignKey(Step, models.PROTECT, related_name="checks")
    external_id = models.TextField(default="")
    arrival = models.IntegerField()
    at = models.DateTimeField()
    stated_at = models.DateTimeField(null=True)
    method = models.TextField()
    result = models.TextField()
    duplicate = models.BooleanField(default=False, db_default=False)
    authoritative = models.BooleanField()
    lag_seconds = models.FloatField(default=0)
    reference = models.TextField(default="")
    detail = models.TextField(default="")
    made_by = models.ForeignKey(Reviewer, models.PROTECT, null=True, db_index=False, related_name="+")
    # For a lookup: the connection's name, the record's page, and its `status` with the compared fields.
    connection = models.TextField(default="", db_default="")
    link = models.TextField(default="", db_default="")
    found = ExactJSONField(null=True)
    withdraws = models.ForeignKey("self", models.PROTECT, null=True, db_index=False, related_name="+")
    digest = models.TextField()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["step", "external_id"], condition=~models.Q(external_id=""), name="one_check_per_id"
            ),
            models.CheckConstraint(
                condition=~models.Q(method=CheckMethod.MANUAL.value) | models.Q(made_by__isnull=False),
                name="manual_check_names_its_reviewer",
            ),
            models.UniqueConstraint(
                fields=["withdraws"], condition=models.Q(withdraws__isnull=False), name="check_withdrawn_once"
            ),
            one_of("method", CheckMethod),
            one_of("result", CheckResult),
        ]

    def __str__(self) -> str:
        return f"{self.result} at {self.at}"

    @property
    def author(self) -> str:
        """The person or the connection that looked. It is empty for an agent's check."""
        return str(self.made_by or as_author(self.connection))


class Expectation(LoadedDirectly):
    transaction = models.ForeignKey(Transaction, models.PROTECT, db_index=False, related_name="expectations")
    external_id = models.TextField()
    description = models.TextField(default="")
    system = models.TextField(default="")
    step = models.TextField(default="")
    expected = ExactJSONField(null=True)
    erased = models.BooleanField(default=False, db_default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["transaction", "external_id"], name="one_expectation_per_id")
        ]

    def __str__(self) -> str:
        return self.description or self.external_id


class Observation(LoadedDirectly):
    expectation = models.ForeignKey(Expectation, models.PROTECT, related_name="observations")
    arrival = models.IntegerField()
    at = models.DateTimeField()
    stated_at = models.DateTimeField(null=True)
    value = ExactJSONField(null=True)
    made_by = models.ForeignKey(Reviewer, models.PROTECT, null=True, db_index=False, related_name="+")

    def __str__(self) -> str:
        return f"observation at {self.at}"
