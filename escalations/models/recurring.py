"""The models of recurring failures and their history."""

from django.conf import settings
from django.db import models

from escalations.models.choices import RecurringStatus
from escalations.models.ids import new_id
from loose_ends.core.db.constraints import one_of
from reviewers.models import Queue, Reviewer


class RecurringFailure(models.Model):
    """A cause that keeps coming back in one queue, and who is fixing it.

    Its escalations are those now in `queue` with this `cause`. Each queue has its own row for the same cause.
    """

    id = models.UUIDField(primary_key=True, default=new_id)
    queue = models.ForeignKey(Queue, models.PROTECT, db_index=False, related_name="recurring_failures")
    cause = models.TextField()
    cause_text = models.TextField()
    owner = models.ForeignKey(Reviewer, models.PROTECT, db_index=False, related_name="+")
    status = models.TextField(default=RecurringStatus.OPEN.value)
    fix_url = models.TextField(default="")
    created_at = models.DateTimeField()
    fixed_at = models.DateTimeField(null=True)
    times_reopened = models.IntegerField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["queue", "cause"], name="one_recurring_failure_per_cause"),
            models.CheckConstraint(
                condition=~models.Q(status=RecurringStatus.FIXED.value, fixed_at=None), name="fixed_at_a_time"
            ),
            one_of("status", RecurringStatus),
        ]

    def __str__(self) -> str:
        return self.cause_text

    def get_absolute_url(self) -> str:
        return f"/recurring/{self.pk}"

    @property
    def url(self) -> str:
        return f"{settings.BASE_URL}{self.get_absolute_url()}"


class RecurringEntry(models.Model):
    """One entry in a recurring failure's history. Loose Ends writes `summary`, and a person `text`."""

    failure = models.ForeignKey(RecurringFailure, models.PROTECT, related_name="entries")
    at = models.DateTimeField()
    reviewer = models.ForeignKey(Reviewer, models.PROTECT, null=True, db_index=False, related_name="+")
    summary = models.TextField()
    text = models.TextField(default="")
    # Set when this entry changed the status, so that the trend chart can mark fixes.
    status = models.TextField(default="")

    def __str__(self) -> str:
        return self.summary
