"""The columns of Escalation that track its claim, deadlines, reminders and automatic checks."""

from django.contrib.postgres.fields import ArrayField
from django.db import models


class DueDates(models.Model):
    """What has happened to an escalation over time, and the due dates that follow from that."""

    # Facts: the claim and the hold.
    # Exactly one of these two is set. Being assigned is not a claim until that person acts.
    unclaimed_since = models.DateTimeField(null=True)
    claimed_at = models.DateTimeField(null=True)
    first_claimed_at = models.DateTimeField(null=True)
    # Since when the assignee could have acted and has not.
    idle_since = models.DateTimeField(null=True)
    held_until = models.DateTimeField(null=True)

    # Facts: missed deadlines, reminders, warnings and automatic checks so far.
    # Whether each deadline was ever missed, in any queue.
    claim_missed = models.BooleanField(default=False)
    close_missed = models.BooleanField(default=False)
    # How many steps of the escalation chain have been notified since the assignee last acted.
    chain_step = models.IntegerField(default=0)
    # The time of the last reminder or of the assignee's last action, whichever is later.
    chased_at = models.DateTimeField(null=True)
    # Whether this queue's escalation chain has been notified that `close_due_at` was missed.
    close_chased = models.BooleanField(default=False)
    # The `Expiry.name` of each key or authority that people have been warned about.
    warned = ArrayField(models.TextField(), default=list)
    # The number of automatic checks requested, and the earliest time for the next.
    looks = models.IntegerField(default=0)
    next_look_at = models.DateTimeField(null=True)
    # The escalation's `changes_so_far` when the queue's standing order was last tested against it.
    standing_order_tested = models.IntegerField(default=0, db_default=0)

    # Derived from the evidence by `Work.copy_for_lists`.
    # When the next expiry warning is due.
    warn_at = models.DateTimeField(null=True)
    # The earliest time at which a check could settle something.
    look_from = models.DateTimeField(null=True)

    # Derived from the columns above and the queue's settings by `update_due_dates`, whenever `Work` saves.
    claim_due_at = models.DateTimeField(null=True)
    close_due_at = models.DateTimeField(null=True)
    # When the sweep next has something to do for this escalation.
    attend_at = models.DateTimeField(null=True)
    # The queue's `version` that these were computed for. The sweep recomputes them when it is behind.
    queue_version = models.IntegerField(default=0)

    class Meta:
        abstract = True
