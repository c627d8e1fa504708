"""The Event model: an escalation's permanent timeline."""

from collections.abc import Container

from django.db import models
from django.db.models import Q

from escalations.models.choices import EventKind
from escalations.models.escalation import Escalation
from escalations.models.remediation import Remediation
from reviewers.models import Reviewer
from transactions.fields import ExactJSONField
from transactions.models import Agent, as_author


class Event(models.Model):
    """One entry in the timeline. A trigger refuses to delete it, or to change it except by erasing.

    Loose Ends writes `summary`. What people and agents wrote is only in `text` and `data`. `summary` never
    mentions a queue, because after a transfer another queue's people read it. Such sentences go in `asides`.
    """

    escalation = models.ForeignKey(Escalation, models.PROTECT, db_index=False, related_name="events")
    remediation = models.ForeignKey(Remediation, models.PROTECT, null=True, db_index=False, related_name="+")
    kind = models.TextField()
    at = models.DateTimeField()
    revision = models.IntegerField()
    reviewer = models.ForeignKey(Reviewer, models.PROTECT, null=True, db_index=False, related_name="+")
    agent = models.ForeignKey(Agent, models.PROTECT, null=True, db_index=False, related_name="+")
    # The name of the connection that looked, if neither a person nor an agent acted.
    connection = models.TextField(default="", db_default="")
    summary = models.TextField()
    text = models.TextField(default="")
    data = ExactJSONField(null=True)
    # [queue id, sentence] pairs, each shown only to people with a grant on that queue. A reader who lacks one
    # of those grants does not see `data` either.
    asides = models.JSONField(default=list)
    # For a person's decision: the verdict and step states at that moment.
    seen = ExactJSONField(null=True)
    # A digest of the request, for events that are recorded once however often the request is repeated.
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
        return str(self.reviewer or self.agent or as_author(self.connection) or "Loose Ends")

    @property
    def text_is_ours(self) -> bool:
        """Whether Loose Ends wrote `text`, rather than a person, an agent or another system."""
        if self.kind in (EventKind.HANDED_OVER, EventKind.CANCELLED):
            return not (self.reviewer_id or self.agent_id)
        return self.kind in (EventKind.EVIDENCE_ADDED, EventKind.RETURNED, EventKind.FOLLOWED_UP)

    def summary_for(self, queues: Container[int] | None) -> str:
        """Return the summary, then the asides about `queues`. An agent passes None and gets them all."""
        readable = (sentence for queue, sentence in self.asides if queues is None or queue in queues)
        return " ".join([self.summary, *readable])

    def data_for(self, queues: Container[int] | None) -> object:
        """Return `data`, or None if any aside is hidden from a reader of these queues."""
        return self.data if queues is None or all(queue in queues for queue, _ in self.asides) else None
