"""What the rules say of a transaction whose agent asks for permits, and whether people have it."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from uuid import UUID

from django.conf import settings

from escalations.models import Escalation, Event
from escalations.models.choices import EventKind
from loose_ends_client import rules
from loose_ends_client.rules import Kind, Outcome, StepState
from loose_ends_client.rules.ordering import SETTLE_MARGIN
from transactions.evidence import Evidence
from transactions.models import Agent, Status, Transaction

# How long after a step's settle time the agent has to check it, before a person is asked to.
TIME_TO_CHECK = timedelta(seconds=60)
_WENT_ON = (Outcome.VERIFIED, Outcome.REPORTED, Outcome.SKIPPED, Outcome.RESUMED)
_DECIDE_NOTHING = (Outcome.WITHDRAWN, Outcome.SUPERSEDED)


def stopped_by(closed: Sequence[Escalation]) -> Escalation | None:
    """Return the closing that stopped the transaction, if one did. `closed` is newest first."""
    decided = next((each for each in closed if each.outcome not in _DECIDE_NOTHING), None)
    return decided if decided and not _went_on(decided) else None


def _went_on(closed: Escalation) -> bool:
    if closed.outcome != Outcome.UNKNOWN or not (closed.retest and Kind(closed.retest).goes_on):
        return closed.outcome in _WENT_ON
    # A skipped step that is in doubt makes every closing `unknown`, even one that the evidence brought about.
    return Event.objects.filter(escalation=closed, kind=EventKind.CLOSED, reviewer=None, agent=None).exists()


def may_lack_permits(transaction: Transaction, agent: Agent) -> bool:
    """Return whether a restore may have lost some of the transaction's permits.

    That is so for a transaction in the backup. A newer one looks like new work, so only the first
    transactions after the restore are doubted.
    """
    doubted_for = timedelta(seconds=settings.CHECK_AFTER_RESTORE)
    return agent.restored_at is not None and transaction.created_at < agent.restored_at + doubted_for


def unsettled_steps(
    evidence: Evidence, assessments: Mapping[str, rules.Assessment]
) -> Iterator[tuple[datetime, rules.Assessment]]:
    """Yield each step that is in doubt or differs, with the time at which a person must be told."""
    for step_id, each in assessments.items():
        is_unsettled = each.state.in_doubt or each.state == StepState.DIFFERS
        if is_unsettled and not each.step.set_aside and not evidence.steps[step_id].permit_out:
            settled_at = each.settled_at()
            since = settled_at - SETTLE_MARGIN if settled_at else max(check.at for check in each.step.checks)
            yield since + TIME_TO_CHECK, each


def steps_left_to_a_connection(
    evidence: Evidence, assessments: Mapping[str, rules.Assessment], last_closed_id: UUID | None
) -> Iterator[tuple[datetime, rules.Assessment]]:
    """Yield the last permitted step if only a connection has settled it, and when a person must be told.

    An agent's own check shows that it is still at work. A connection's does not, and must not hide that the
    rest of the transaction was left undone.
    """
    permitted = [step for step in evidence.steps.values() if step.permits]
    if evidence.transaction.status != Status.RUNNING or not permitted:
        return
    step = max(permitted, key=lambda step: step.permits[-1].arrival)
    permit, each = step.permits[-1], assessments[step.row.external_id]
    check, last = each.finding.deciding_check, each.finding.writes.last
    if permit.remediation_id or permit.follows_id != last_closed_id or not (check and check.connection):
        return
    has_checked = any(c.arrival > permit.arrival and not c.connection for c in each.step.checks)
    settled_at = each.settled_at()
    if settled_at and last and last.outcome != rules.AttemptOutcome.SUCCEEDED and not has_checked:
        yield settled_at - SETTLE_MARGIN + TIME_TO_CHECK, each
