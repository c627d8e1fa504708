"""What managers' reports read about an escalation."""

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q

from loose_ends_client.rules import Outcome
from reviewers.models import Reviewer

NONE = "(none)"
UNPROVEN_OUTCOMES = (Outcome.ATTESTED.value, Outcome.UNKNOWN.value)
NEEDS_SIGN_OFF = Q(outcome__in=UNPROVEN_OUTCOMES, signed_off_at=None)
# With these in the index of arrivals, a report reads that index and never the table's wide rows.
REPORTED = (
    *("queue", "agent", "workflow", "system", "sample", "state", "outcome", "patterns", "endings"),
    *("retry_unneeded", "claim_missed", "close_missed", "first_claimed_at", "closed_at"),
)
_LONGEST_NAME = 120


def normalised_name(name: str) -> str:
    """A workflow's or a system's name, as reports group it and filters look for it."""
    return " ".join(name[: 4 * _LONGEST_NAME].lower().split())[:_LONGEST_NAME].strip() or NONE


class Review(models.Model):
    """Escalation's columns for reports. All but the sign-off and `sample` are copies, to spare a join."""

    workflow = models.TextField(default=NONE, db_collation="C")
    # That of the failed step.
    system = models.TextField(default=NONE, db_collation="C")
    # "kind:state", once for each way in which a person's remediation has ended.
    endings = ArrayField(models.TextField(), default=list)
    retry_unneeded = models.BooleanField(default=False)
    # Part of the demo's made-up history.
    sample = models.BooleanField(default=False)

    signed_off_at = models.DateTimeField(null=True)
    signed_off_by = models.ForeignKey(Reviewer, models.PROTECT, null=True, db_index=False, related_name="+")

    class Meta:
        abstract = True
