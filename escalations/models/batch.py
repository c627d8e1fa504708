"""The models of a batch: one decision about many escalations, carried out one item at a time."""

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q

from escalations.models.batch_choices import UNFINISHED, BatchState, ItemState
from escalations.models.escalation import Escalation
from escalations.models.ids import new_id
from escalations.models.remediation import Remediation
from loose_ends.core.db.constraints import one_of
from loose_ends_client.rules import Kind
from reviewers.models import Reviewer


class Batch(models.Model):
    """One decision about many escalations.

    Locking this row locks the batch and its items. Always take that lock before a transaction's.
    """

    id = models.UUIDField(primary_key=True, default=new_id)
    kind = models.TextField()
    # The other remediation kinds whose grants any of its items needs.
    also_counts_as = ArrayField(models.TextField(), default=list, db_default=[])
    state = models.TextField()
    reason = models.TextField(default="")
    per_second = models.FloatField()
    # The queues, causes and number of the accepted items. Seeing the batch takes a grant on all these queues.
    queues = ArrayField(models.BigIntegerField())
    causes = ArrayField(models.TextField())
    size = models.IntegerField()
    # {currency: amount}, with the amount as text to keep it exact. Only items that would write are counted.
    amounts = models.JSONField(default=dict)

    decided_by = models.ForeignKey(Reviewer, models.PROTECT, related_name="+")
    approved_by = models.ForeignKey(Reviewer, models.PROTECT, null=True, db_index=False, related_name="+")
    created_at = models.DateTimeField()
    approve_by = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)

    next_at = models.DateTimeField()
    # Whether each recent result was a failure, oldest first, since the batch last started running.
    failures = ArrayField(models.BooleanField(), default=list)
    # The lease only saves other workers wasted effort. The row lock and `next_at` enforce the pace.
    leased_until = models.DateTimeField(null=True)

    class Meta:
        verbose_name_plural = "batches"
        constraints = [
            models.CheckConstraint(
                condition=~Q(approved_by=models.F("decided_by")), name="batch_second_person_differs"
            ),
            one_of("kind", Kind),
            one_of("state", BatchState),
        ]
        indexes = [
            models.Index(fields=["state"], condition=Q(state__in=UNFINISHED), name="unfinished_batches")
        ]

    def __str__(self) -> str:
        return f"batch of {self.size:,} ({self.kind}, {self.state})"

    def get_absolute_url(self) -> str:
        return f"/batches/{self.pk}"

    @property
    def kinds(self) -> list[str]:
        return [self.kind, *self.also_counts_as]

    @property
    def is_finished(self) -> bool:
        return self.state not in UNFINISHED


class BatchItem(models.Model):
    batch = models.ForeignKey(Batch, models.PROTECT, db_index=False, related_name="items")
    # The id as it was posted. `escalation` is null if it names none that the decider can see.
    given_id = models.TextField()
    escalation = models.ForeignKey(Escalation, models.PROTECT, null=True, related_name="batch_items")
    revision = models.IntegerField()
    state = models.TextField(default=ItemState.WAITING.value)
    # Why the item was left out.
    code = models.TextField(default="")
    detail = models.TextField(default="")
    remediation = models.OneToOneField(Remediation, models.PROTECT, null=True, related_name="batch_item")
    # Whether the batch claimed the escalation. If so, stopping the batch before the item starts releases it.
    took_claim = models.BooleanField(default=False, db_default=False)
    # A check that came too early is repeated from `repeat_at`.
    repeats = models.IntegerField(default=0)
    repeat_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["batch", "escalation"], name="once_in_a_batch"),
            one_of("state", ItemState),
        ]
        indexes = [models.Index(fields=["batch", "state", "id"], name="items_by_state")]

    def __str__(self) -> str:
        return f"{self.given_id} ({self.state})"


class BatchEvent(models.Model):
    """One entry in a batch's own timeline. A trigger refuses to update or delete it."""

    batch = models.ForeignKey(Batch, models.PROTECT, related_name="events")
    at = models.DateTimeField()
    reviewer = models.ForeignKey(Reviewer, models.PROTECT, null=True, db_index=False, related_name="+")
    summary = models.TextField()

    def __str__(self) -> str:
        return self.summary
