"""The times by which an escalation is chased."""

from django.contrib.postgres.fields import ArrayField
from django.db import models


class DueDates(models.Model):
    """Escalation's due dates. `domain.timing.due_dates` works them out whenever it is saved."""

    # Exactly one of these two is set. Being assigned is not a claim until that person acts.
    unclaimed_since = models.DateTimeField(null=True)
    claimed_at = models.DateTimeField(null=True)
    first_claimed_at = models.DateTimeField(null=True)
    # Since when its assignee could have acted and has not.
    idle_since = models.DateTimeField(null=True)
    held_until = models.DateTimeField(null=True)

    claim_due_at = models.DateTimeField(null=True)
    close_due_at = models.DateTimeField(null=True)
    # Whether each was ever missed, in any queue.
    claim_missed = models.BooleanField(default=False)
    close_missed = models.BooleanField(default=False)
    # The steps fired since its holder last acted, and the time of the last step or of that act.
    chain_step = models.IntegerField(default=0)
    chased_at = models.DateTimeField(null=True)
    # Whether this queue's chain has heard that `close_due_at` was missed.
    close_chased = models.BooleanField(default=False)

    warn_at = models.DateTimeField(null=True)
    warned = ArrayField(models.TextField(), default=list)
    # From when a look could settle something, and the automatic looks so far.
    look_from = models.DateTimeField(null=True)
    looks = models.IntegerField(default=0)
    next_look_at = models.DateTimeField(null=True)

    # When the sweep next has something to do here, and the queue's `version` that this was worked out for.
    attend_at = models.DateTimeField(null=True)
    queue_version = models.IntegerField(default=0)

    class Meta:
        abstract = True
