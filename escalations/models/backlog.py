"""Running counts of open escalations, so that counting does not read the escalations table."""

from django.db import models

from reviewers.models import Queue, Reviewer


class BacklogEntry(models.Model):
    """The sum of `change` is the number of open escalations with this queue, assignee and cause.

    A trigger inserts an entry with each change to an escalation, so the sum is exact in every snapshot. The
    trigger never updates an entry, so handoffs do not wait for each other. The sweep merges the entries.
    """

    queue = models.ForeignKey(Queue, models.DO_NOTHING, db_constraint=False, db_index=False, related_name="+")
    assignee = models.ForeignKey(
        Reviewer, models.DO_NOTHING, null=True, db_constraint=False, db_index=False, related_name="+"
    )
    cause = models.TextField()
    change = models.IntegerField()

    def __str__(self) -> str:
        return f"{self.change:+}"
