"""Holds back a second attempt until its connection has looked again, in case the first has landed since."""

from collections.abc import Iterable
from datetime import datetime

from escalations.actions.unit_of_work import Work
from escalations.domain.lookups.timing import FRESH_FOR
from escalations.models import Batch, Remediation
from escalations.models.choices import EventKind
from loose_ends.core.refusals import Conflict
from loose_ends_client.rules import Assessment
from loose_ends_client.shortened import digest

RETRY_AFTER = 5


class LookNeeded(Conflict):
    """A refusal that lasts until the steps have been looked for, at `since` or later."""

    def __init__(self, work: Work, step_ids: list[str], since: datetime) -> None:
        detail = "Loose Ends must first look at the provider again. Run nothing, and ask again later."
        super().__init__("in_progress", detail, retry_after=RETRY_AFTER)
        self.transaction_id, self.step_ids, self.since = work.transaction.pk, step_ids, since


def look_needed(
    work: Work, steps: Iterable[Assessment], decision: Remediation | None = None, *, has_tried: bool
) -> LookNeeded | None:
    """Return a refusal if any of these steps may have been written, and was not looked for just now.

    A look that could not tell holds a step back only if a connection's earlier `absent` is what allows it.
    """
    if not work.transaction.has_lookups or not (sent := [each for each in steps if each.finding.writes.last]):
        return None
    since, rows, stale = _fresh_from(work, decision), work.lookups.plan(), []
    for each in sent:
        if (row := rows.get(each.step.id)) is None or (row.answered_at and row.answered_at >= since):
            continue
        check = each.finding.deciding_check
        if (check and check.connection) or not (has_tried or (row.looked_at and row.looked_at >= since)):
            stale.append(each.step.id)
    return LookNeeded(work, stale, since) if stale else None


def wait_for_look(work: Work, decision: Remediation, needed: LookNeeded) -> None:
    """Have a worker keep looking, and call the agent again once a look can tell."""
    schedule, has_failed = work.lookups, False
    for step_id in needed.step_ids:
        row = schedule.rows[step_id]
        was_tried = row.looked_at is not None and row.looked_at >= needed.since
        has_failed |= was_tried and not row.asked_at
        if not (row.asked_at or (was_tried and row.is_holding_a_start)):
            schedule.ask([step_id])
        schedule.change(step_id, is_holding_a_start=True)
    once = digest([decision.pk.hex, EventKind.LOOK_AWAITED])
    if has_failed and not decision.escalation.events.filter(digest=once).exists():
        summary = (
            "The decision has not started, because the last look could not tell how things stand now. "
            "It starts once a look finds nothing. To go on without one, cancel it and record a check."
        )
        fields = {"remediation": decision, "digest": once}
        work.record(decision.escalation, EventKind.LOOK_AWAITED, summary, actor=None, **fields)


def _fresh_from(work: Work, decision: Remediation | None) -> datetime:
    """Return the time of the oldest look that will do. A batch's decisions share their looks."""
    if decision is None:
        return work.now - FRESH_FOR
    batch = Batch.objects.filter(items__remediation=decision).first()
    return max(work.now - FRESH_FOR, (batch or decision).created_at)
