"""The names that transactions touch, such as `order:1042`, and who was turned away from them."""

from enum import StrEnum, auto

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q

from escalations.models.ids import new_id
from loose_ends.core.db.constraints import one_of
from reviewers.models import Queue, Reviewer
from transactions.models import Transaction

HELD = ~Q(held_for="")


class HeldFor(StrEnum):
    """Why a name is held: a permit is out, a step is in doubt, or the transaction has an open escalation."""

    PERMIT = auto()
    DOUBT = auto()
    ESCALATION = auto()


class TouchedName(models.Model):
    """A name that a transaction asked for. Only the holder of that transaction's lock changes the row.

    Several transactions can hold one name, because an escalation holds again what its transaction had let go.
    """

    id = models.UUIDField(primary_key=True, default=new_id)
    transaction = models.ForeignKey(Transaction, models.PROTECT, db_index=False, related_name="touched_names")
    # The agent's queue when it asked. The same name in another queue is another name.
    queue = models.ForeignKey(Queue, models.PROTECT, db_index=False, related_name="+")
    name = models.TextField()
    # Names are compared by digest, so that one stays held after its text is erased.
    digest = models.TextField()
    # The ids of the steps that asked for it, and of those among them that got a permit.
    asked_by = ArrayField(models.TextField(), default=list)
    touched_by = ArrayField(models.TextField(), default=list)

    held_for = models.TextField(default="")
    held_since = models.DateTimeField(null=True)
    # Whether people were told, during this hold, that other work has waited long for it.
    is_wait_reported = models.BooleanField(default=False)
    # A manager's release, which lasts for as long as the reasons that it overruled.
    released_at = models.DateTimeField(null=True)
    released_by = models.ForeignKey(Reviewer, models.PROTECT, null=True, db_index=False, related_name="+")
    release_reason = models.TextField(default="")

    # The step that was turned away and has had no permit since, and when the sweep next looks at that.
    waiting_step = models.TextField(default="")
    escalate_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["transaction", "queue", "digest"], name="name_touched_once"),
            one_of("held_for", HeldFor, ""),
        ]
        indexes = [
            models.Index(fields=["digest", "queue"], condition=HELD, name="held_names"),
            models.Index(
                fields=["escalate_at"], condition=Q(escalate_at__isnull=False), name="names_awaited"
            ),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def key(self) -> tuple[int, str]:
        return self.queue_id, self.digest


class TurnedAway(models.Model):
    """The refusals that one transaction got because another held a name. The asker's lock covers the row."""

    held = models.ForeignKey(TouchedName, models.PROTECT, db_index=False, related_name="turned_away")
    asked = models.ForeignKey(TouchedName, models.PROTECT, related_name="+")
    times = models.IntegerField(default=1)
    first_at = models.DateTimeField()
    last_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["held", "asked"], name="one_row_per_holder_and_asker")]

    def __str__(self) -> str:
        return f"turned away at {self.last_at}"
