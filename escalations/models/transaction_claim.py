"""The TransactionClaim model: which of an agent's journals may run a transaction, and how that ended."""

from enum import StrEnum, auto

from django.db import models

from loose_ends.core.db.constraints import one_of
from transactions.models import Agent


class Ending(StrEnum):
    COMPLETED = auto()
    COMPENSATED = auto()
    ESCALATED = auto()


class TransactionClaim(models.Model):
    """A claim on a transaction's id. It has nothing to do with a reviewer's claim on an escalation.

    It holds only ids and digests, and retention never removes it: without it, the writes could be made again.
    """

    agent = models.ForeignKey(Agent, models.PROTECT, db_index=False, related_name="+")
    external_id = models.TextField()
    # The digest of the secret of the journal that may write. Empty if the transaction was begun unclaimed.
    holder = models.TextField()
    # The digest for the journal that took over once the time was up, and which may only hand over.
    successor = models.TextField(default="")
    expires_at = models.DateTimeField()
    # The longest time that the holder has asked for.
    seconds = models.FloatField(default=0)
    # Set by a restore, which may have lost a takeover. The holder can then no longer renew.
    is_revoked = models.BooleanField(default=False)
    is_undoing = models.BooleanField(default=False)
    workflow = models.TextField(default="")
    step_ids = models.JSONField(default=list)
    argument_digests = models.JSONField(default=dict)
    ending = models.TextField(default="")
    escalation_key = models.TextField(default="")
    created_at = models.DateTimeField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["agent", "external_id"], name="one_claim_per_agent_and_id"),
            one_of("ending", Ending, ""),
        ]

    def __str__(self) -> str:
        return f"claim on {self.external_id}"
