"""What an escalation teaches, beyond the transaction that it is about."""

from django.contrib.postgres.fields import ArrayField
from django.db import models

from escalations.models.choices import Origin


class Findings(models.Model):
    """Escalation's columns about why it exists, what went wrong and how well the agent handed it over."""

    origin = models.TextField(default=Origin.HANDOFF.value)
    # The closed escalation that late evidence called into question.
    follows = models.ForeignKey(
        "escalations.Escalation", models.PROTECT, null=True, db_index=False, related_name="followed_by"
    )

    # The labels in force: those in `pattern_facts`, with `pattern_corrections` applied.
    patterns = ArrayField(models.TextField(), default=list)
    # A pattern to the `facts` that showed it, and whether the evidence `still` does.
    pattern_facts = models.JSONField(default=dict)
    # A pattern to whether it `applies`, and `by` whose word. The timeline has the reason.
    pattern_corrections = models.JSONField(default=dict)

    # Each item of the checklist that the handoff called for, to whether it had it.
    checklist = models.JSONField(default=dict)
    stopped = models.TextField(default="")
    # The id of the queue towards whose recurring failures the sweep has counted it.
    counted_in = models.BigIntegerField(default=0)

    class Meta:
        abstract = True
