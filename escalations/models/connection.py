"""Read-only connections to providers, what their lookups have proven, and when each step is looked up."""

import secrets
from datetime import datetime
from functools import cached_property
from typing import Any

from django.db import models
from django.db.models import Q

from loose_ends_client.lookups import Lookup, parse_lookup
from loose_ends_client.shortened import digest
from reviewers.models import Queue
from transactions.fields import ExactJSONField
from transactions.models import Agent, Step, Transaction

DEFAULT_PER_SECOND = 5
DEFAULT_MAX_PAGES = 50
DEFAULT_WATCH_DAYS = 3


def new_account_id() -> str:
    return secrets.token_hex(8)


def connection_name(system: str) -> str:
    """Return the name of the connection that serves a step's `system`. Case and outer spaces do not count."""
    return system.strip().lower()


class Connection(models.Model):
    """A provider that Loose Ends may read, for the steps whose `system` is its name."""

    name = models.TextField(unique=True)
    kind = models.TextField()
    url = models.TextField()
    sealed_secret = models.TextField(default="")
    # Replaced whenever the kind, the address or the secret is, since it may then read another account.
    account_id = models.TextField(default=new_account_id)
    queues = models.ManyToManyField(Queue, related_name="connections")
    # The definitions as they were given, one for each step.
    lookups = ExactJSONField(default=list)
    per_second = models.FloatField(default=DEFAULT_PER_SECOND)
    max_pages = models.IntegerField(default=DEFAULT_MAX_PAGES)
    watch_days = models.IntegerField(default=DEFAULT_WATCH_DAYS)
    # Raised by each change of the settings above.
    version = models.IntegerField(default=0)

    # Health. A round of looks that makes a request either clears the failure or adds to it.
    succeeded_at = models.DateTimeField(null=True)
    failing_since = models.DateTimeField(null=True)
    failures = models.IntegerField(default=0)
    last_error = models.TextField(default="")
    # The provider's `Retry-After`. Nothing is sent before then, whoever asks.
    quiet_until = models.DateTimeField(null=True)

    # The next request's turn under `per_second`, by the database's clock.
    next_request_at = models.DateTimeField(null=True)
    # Scheduled looks wait until then, to share pages or to let a failing provider rest.
    next_round_at = models.DateTimeField(null=True)
    leased_until = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.name

    @cached_property
    def definitions(self) -> dict[str, dict[str, Any]]:
        """The definitions by the id of their step."""
        return {each["step"].strip(): each for each in self.lookups}

    def is_resting(self, now: datetime) -> bool:
        """Return whether it has just failed, so that only a look that a person asks for is tried."""
        waits = (self.quiet_until, self.failing_since and self.next_round_at)
        return any(until and until > now for until in waits)

    def lookup_for(self, step_id: str) -> Lookup:
        return parse_lookup(self.kind, self.definitions[step_id])

    def next_look_at(self, due_at: datetime | None, *, is_asked_for: bool) -> datetime | None:
        """Return when a step that is due at this time will be looked up."""
        waits = [self.quiet_until, None if is_asked_for else self.next_round_at]
        return due_at and max([due_at, *filter(None, waits)])

    def fingerprint(self, step_id: str) -> str:
        """Identify a step's lookup together with the account that it reads."""
        return digest([self.account_id, self.definitions[step_id]])


class LookupProof(models.Model):
    """A lookup has found a record for this agent and workflow, so its finding none means something."""

    connection = models.ForeignKey(Connection, models.CASCADE, db_index=False, related_name="proofs")
    step = models.TextField()
    fingerprint = models.TextField()
    agent = models.ForeignKey(Agent, models.CASCADE, db_index=False, related_name="+")
    workflow = models.TextField()
    # A workflow's name can be too long for an index.
    workflow_digest = models.TextField()
    at = models.DateTimeField()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["connection", "fingerprint", "agent", "workflow_digest"], name="lookup_proven_once"
            )
        ]

    def __str__(self) -> str:
        return f"{self.step} for {self.agent}"


class StepLookup(models.Model):
    """When a connection looked for a step, and when it will next. The transaction's lock covers the row."""

    step = models.OneToOneField(Step, models.PROTECT, related_name="lookup")
    transaction = models.ForeignKey(Transaction, models.PROTECT, related_name="lookups")
    # With no constraint, so that deleting a connection cannot make a handoff fail.
    connection = models.ForeignKey(
        Connection, models.DO_NOTHING, db_constraint=False, db_index=False, related_name="steps"
    )
    due_at = models.DateTimeField(null=True)
    # Set while a person or a retry waits for a look. Only pages requested from then on answer it.
    asked_at = models.DateTimeField(null=True)
    # A digest of what the schedule was made for. When that changes, the looks start over.
    planned_for = models.TextField(default="")
    looks = models.IntegerField(default=0)
    # When the last look was stored, and the date of the last one that could tell.
    looked_at = models.DateTimeField(null=True)
    answered_at = models.DateTimeField(null=True)
    # The last look found nothing, and its lookup has not been proven.
    awaits_proof = models.BooleanField(default=False)
    # A decision could not start for want of a fresh look.
    is_holding_a_start = models.BooleanField(default=False)

    class Meta:
        indexes = [
            models.Index(
                fields=["connection", "due_at"], condition=Q(due_at__isnull=False), name="looks_due"
            ),
            models.Index(fields=["connection"], condition=Q(asked_at__isnull=False), name="looks_asked_for"),
            models.Index(fields=["connection"], condition=Q(awaits_proof=True), name="looks_awaiting_proof"),
        ]

    def __str__(self) -> str:
        return f"lookup of step {self.step_id}"


class RecordMatch(models.Model):
    """A provider's record that a creating step's lookup matched. Two steps cannot both have made it."""

    # A digest of the provider's address, the type of record and its id. It outlasts an erasure.
    record = models.TextField()
    step = models.ForeignKey(Step, models.PROTECT, db_index=False, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["record", "step"], name="record_matched_once")]

    def __str__(self) -> str:
        return self.record
