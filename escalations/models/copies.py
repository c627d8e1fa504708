"""The columns of Escalation that are copied or derived from other data, to spare lists and reports a join."""

from django.contrib.postgres.fields import ArrayField
from django.db import models

from escalations.models.choices import Severity
from transactions.fields import ExactDecimalField

NONE = "(none)"
_LONGEST_NAME = 120


def normalised_name(name: str) -> str:
    """Return a workflow's or system's name in the form that reports group by and filters compare."""
    return " ".join(name[: 4 * _LONGEST_NAME].lower().split())[:_LONGEST_NAME].strip() or NONE


class Copies(models.Model):
    """Escalation's derived columns, grouped by what keeps them current."""

    # Kept by PostgreSQL: `severity` as a number to sort by, with 0 the most urgent.
    urgency = models.GeneratedField(
        expression=models.Case(
            *(models.When(severity=s.value, then=rank) for rank, s in enumerate(Severity))
        ),
        output_field=models.IntegerField(),
        db_persist=True,
    )

    # Kept by `Work.copy_for_lists`, which runs when an action that loaded the evidence saves the escalation.
    # The failed step's verdict. Decisions never rely on this copy: they compute the verdict again.
    verdict_retry = models.TextField()
    verdict_reason = models.TextField()
    # The failed step's `Standing`. After an upgrade from 0.1.0, it is empty until the sweep fills it in.
    step_standing = models.TextField(default="", db_default="")
    # When time alone will change the verdict. The sweep then refreshes the copy.
    verdict_changes_at = models.DateTimeField(null=True)
    # The words that a search finds the escalation by.
    terms = ArrayField(models.TextField(), default=list)
    # {pattern: {"facts": what showed it, "still": whether the evidence still does}}
    pattern_facts = models.JSONField(default=dict)
    # The patterns in `pattern_facts`, with managers' `pattern_corrections` applied.
    patterns = ArrayField(models.TextField(), default=list)
    # The transaction's workflow and the failed step's system, as `normalised_name` returns them.
    workflow = models.TextField(default=NONE, db_collation="C")
    system = models.TextField(default=NONE, db_collation="C")
    # Whether a check showed that the failed write had happened after all.
    retry_unneeded = models.BooleanField(default=False)

    # Kept by `Work.save` while the escalation is open. For a closed one, read the transaction instead.
    amount_value = ExactDecimalField(null=True)
    amount_currency = models.TextField(default="", db_default="", db_collation="C")
    # The amount as totals count it: without its sign, and after a reviewer's edit.
    counted_amount = ExactDecimalField(null=True)
    # Whether the transaction has another open escalation, so that a total must take care to count it once.
    shares_transaction = models.BooleanField(default=False, db_default=False)

    # Kept by `move_remediation`: "kind:state", once for each way that a person's remediation has ended,
    # and "standing_order:state" for those that a standing order decided.
    endings = ArrayField(models.TextField(), default=list)

    # Kept by `count_causes` in the sweep: the id of the queue whose recurring failures it was counted for.
    counted_in = models.BigIntegerField(default=0)

    class Meta:
        abstract = True
