"""The permanent timeline."""

from django.db import models
from django.db.models import Q

from escalations.models.escalation import Escalation
from escalations.models.remediation import Remediation
from reviewers.models import Reviewer
from transactions.fields import ExactJSONField
from transactions.models import Agent


class Event(models.Model):
    """One entry in the timeline. A trigger refuses to delete it, or to change it except by erasing.

    `summary` is our own sentence. What people and agents wrote is in `text` and `data` alone.
    It says nothing of a queue, because after a transfer other people read it: that goes in `asides`.
    """

    escalation = models.ForeignKey(Escalation, models.PROTECT, db_index=False, related_name="events")
    remediation = models.ForeignKey(Remediation, models.PROTECT, null=True, db_index=False, related_name="+")
    kind = models.TextField()
    at = models.DateTimeField()
    revision = models.IntegerField()
    reviewer = models.ForeignKey(Reviewer, models.PROTECT, null=True, db_index=False, related_name="+")
    agent = models.ForeignKey(Agent, models.PROTECT, null=True, db_index=False, related_name="+")
    summary = models.TextField()
    text = models.TextField(default="")
    data = ExactJSONField(null=True)
    # Pairs of a queue's id and a sentence for those with a grant on it. Without one, `data` is hidden too.
    asides = models.JSONField(default=list)
    # On a person's decision: the verdict and the states that it was made on.
    seen = ExactJSONField(null=True)
    # For what is recorded once, however often it is sent.
    digest = models.TextField(default="")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["escalation", "digest"], condition=~Q(digest=""), name="repeat_recorded_once"
            )
        ]
        indexes = [models.Index(fields=["escalation", "id"], name="timeline")]

    def __str__(self) -> str:
        return self.summary

    @property
    def actor(self) -> str:
        return str(self.reviewer or self.agent or "Loose Ends")
