"""Notification models. A Notice becomes one Notification per recipient, and those are sent in Messages."""

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q

from escalations.models.choices import DeliveryState, Severity
from escalations.models.event import Event
from escalations.models.ids import new_id
from loose_ends.core.db.constraints import one_of
from reviewers.models import Queue, Reviewer


class Notice(models.Model):
    """An event that people must be notified of, kept until the worker has worked out the recipients.

    Every handoff inserts one, so the table has no index or constraint except its primary key.
    """

    event = models.ForeignKey(Event, models.DO_NOTHING, db_index=False, db_constraint=False, related_name="+")
    queue = models.ForeignKey(Queue, models.DO_NOTHING, db_index=False, db_constraint=False, related_name="+")
    topic = models.TextField()

    def __str__(self) -> str:
        return self.topic


class Address(models.Model):
    """A queue's chat room, pager or webhook. The URL is a secret, so pages show its service and name."""

    id = models.UUIDField(primary_key=True, default=new_id)
    queue = models.ForeignKey(Queue, models.CASCADE, related_name="addresses")
    service = models.TextField()
    name = models.TextField(default="")
    sealed_url = models.TextField()
    muted = ArrayField(models.TextField(), default=list)
    created_at = models.DateTimeField()

    class Meta:
        verbose_name_plural = "addresses"

    def __str__(self) -> str:
        return f"{self.service} ({self.name or self.pk.hex[-4:]})"


class Preference(models.Model):
    """The notifications that a person has muted. A person with no row gets all of them."""

    person = models.OneToOneField(Reviewer, models.CASCADE, primary_key=True, related_name="+")
    muted = ArrayField(models.TextField(), default=list)
    # These two apply only to notifications that go to all of a queue's reviewers.
    least_severity = models.TextField(default=Severity.LOW.value)
    muted_queues = ArrayField(models.BigIntegerField(), default=list)

    class Meta:
        constraints = [one_of("least_severity", Severity)]

    def __str__(self) -> str:
        return f"preferences of {self.person}"


class Message(models.Model):
    """One email, or one post to an address.

    A message with a `subject` has fixed text. Otherwise its text is built from its notifications at each try.
    """

    id = models.UUIDField(primary_key=True, default=new_id)
    person = models.ForeignKey(Reviewer, models.CASCADE, null=True, related_name="+")
    address = models.ForeignKey(Address, models.CASCADE, null=True, related_name="messages")
    email = models.TextField(default="")
    subject = models.TextField(default="")
    sealed_body = models.TextField(default="")
    is_test = models.BooleanField(default=False)
    # Notifications with the same `lane` may be combined into one message.
    lane = models.TextField(default="")

    state = models.TextField(default=DeliveryState.PENDING.value)
    planned_at = models.DateTimeField()
    # The time of the next try. While `leased`, the time at which the lease expires.
    due_at = models.DateTimeField()
    leased = models.BooleanField(default=False)
    tries = models.IntegerField(default=0)
    tried_at = models.DateTimeField(null=True)
    last_error = models.TextField(default="")

    class Meta:
        constraints = [
            one_of("state", DeliveryState),
            models.CheckConstraint(
                condition=Q(state="pending") | Q(sealed_body=""), name="body_erased_once_ended"
            ),
        ]
        indexes = [
            models.Index(fields=["due_at"], condition=Q(state="pending"), name="messages_due"),
            models.Index(fields=["lane", "planned_at"], name="messages_by_lane"),
            models.Index(fields=["planned_at"], name="messages_by_age"),
        ]

    def __str__(self) -> str:
        return f"message to {self.address or self.person or self.email}"

    @property
    def is_pending(self) -> bool:
        return self.state == DeliveryState.PENDING


class Notification(models.Model):
    """One thing to tell one recipient: an event, or else a title and a link."""

    message = models.ForeignKey(Message, models.CASCADE, related_name="notifications")
    queue = models.ForeignKey(Queue, models.CASCADE, db_index=False, related_name="+")
    topic = models.TextField()
    event = models.ForeignKey(Event, models.CASCADE, null=True, db_index=False, related_name="+")
    title = models.TextField(default="")
    link = models.TextField(default="")
    # For one with no event: {"model": a label, "values": filters}. It is sent only while a record matches.
    only_while = models.JSONField(null=True)

    def __str__(self) -> str:
        return self.topic
