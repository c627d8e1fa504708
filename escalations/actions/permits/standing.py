"""Where a locked transaction stands, for the actions on its permits."""

from datetime import timedelta
from functools import cached_property

from django.db.models import QuerySet

from escalations.actions.unit_of_work import Work
from escalations.domain.permits import stopped_by
from escalations.models import Escalation
from loose_ends.core.db.fast.compiled import compiled
from loose_ends_client import rules
from reviewers.models import Queue


@compiled
def _closed(transaction_id: int) -> QuerySet[Escalation]:
    found = Escalation.objects.filter(transaction=transaction_id, closed_at__isnull=False)
    return found.only("outcome", "retest", "queue").order_by("-closed_at", "-pk")


_absent_lasts = compiled(lambda pk: Queue.with_deleted.filter(pk=pk).only("absent_lasts_seconds"))


class Standing:
    """Who has the transaction, and how to judge its steps. A transaction may never have had an escalation."""

    def __init__(self, work: Work) -> None:
        self.work = work

    @cached_property
    def closed(self) -> list[Escalation]:
        """Return the closed escalations, newest first."""
        return [] if self.work.is_new else _closed(self.work.transaction.pk)

    @property
    def with_people(self) -> Escalation | None:
        """Return the newest open escalation, or else the one whose closing stopped the transaction."""
        return next(reversed(self.work.open_escalations), None) or stopped_by(self.closed)

    @property
    def has_escalated(self) -> bool:
        return bool(self.work.open_escalations or self.closed)

    def conditions(self) -> rules.Conditions:
        work = self.work
        conditions = rules.Conditions(work.now, work.transaction.authority_expires_at)
        if not any(step.checks for step in work.evidence.steps.values()):
            return conditions
        escalation = next(iter(work.open_escalations or self.closed), None)
        queue_id = escalation.queue_id if escalation else work.transaction.agent.queue_id
        queue = _absent_lasts(queue_id)[0] if queue_id else Queue()
        lasts = timedelta(seconds=queue.absent_lasts_seconds)
        return rules.Conditions(work.now, work.transaction.authority_expires_at, lasts)

    def assess(self) -> dict[str, rules.Assessment]:
        return rules.assess(self.work.evidence.step_records(), self.conditions())
