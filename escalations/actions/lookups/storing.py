"""Stores what a round of looks found about one transaction, under its lock."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from datetime import datetime

from escalations.actions.intake.evidence import close_settled, raise_revision
from escalations.actions.intake.overdue_agents import open_for_silence
from escalations.actions.intake.reopening import last_closed, reopen_for_doubt, reopen_if_surprised
from escalations.actions.lookups.asked_checks import finish_check
from escalations.actions.lookups.matches import shared_with_others
from escalations.actions.permits.overdue import watch
from escalations.actions.permits.standing import Standing
from escalations.actions.unit_of_work import Work, working_on_recorded
from escalations.domain.lookups.counting import Context, checks_for, withdrawals_of_shared
from escalations.domain.lookups.questions import inquiry_about
from escalations.domain.lookups.timing import LastLook, next_look_at
from escalations.models import Connection, Delivery
from escalations.models.choices import DeliveryState, EventKind, Origin, Reason, RemediationState
from escalations.selectors.connections import is_proven
from loose_ends.core.celery import wake
from loose_ends_client import rules
from loose_ends_client.lookups import Cause, Finding
from loose_ends_client.rules import CheckResult, Kind, Outcome, StepState
from loose_ends_client.rules.duplicates import duplicates
from loose_ends_client.rules.phrases import named, quoted
from loose_ends_client.rules.verdicts import Assessments
from transactions.evidence import StepEvidence
from transactions.merging import Arrival
from transactions.models import Check, Status

_OUTAGES = (Cause.RATE_LIMITED, Cause.PROVIDER_ERROR, Cause.UNREACHABLE)
_MOST_INCONCLUSIVE = 10
_SETTLED = (StepState.CONFIRMED, StepState.COMPENSATED, StepState.DIFFERS)
_SUMMARIES = {
    CheckResult.PRESENT: "Looked, and found it.",
    CheckResult.ABSENT: "Looked, and did not find it.",
    CheckResult.DIFFERS: "Looked, and found that it does not match.",
    CheckResult.UNDONE: "Looked, and found it undone.",
    CheckResult.INCONCLUSIVE: "Looked, and could not tell.",
}
_SIGN = "Looked, and found something that is no final answer."


@dataclass(frozen=True)
class Look:
    """A finding, with the fingerprint of the inquiry that it answers."""

    finding: Finding
    fingerprint: str


def store_looks(
    transaction_id: int, connection: Connection, looks: Mapping[str, Look], began_at: datetime
) -> None:
    """Store the looks, by step id, and plan the next. No page was requested before `began_at`."""
    with working_on_recorded(transaction_id) as work:
        schedule, steps = work.lookups, work.evidence.steps
        stored = schedule.rows.keys() & looks.keys()
        looked = [step_id for step_id in schedule.plan() if step_id in stored]
        # Before anything is stored, because one step's record can be a value in another's lookup.
        current = {
            step_id
            for step_id in looked
            if inquiry_about(steps[step_id], work.evidence, schedule.served[step_id]).fingerprint
            == looks[step_id].fingerprint
        }
        for step_id in looked:
            step = steps[step_id]
            if not schedule.matters(step) or (step.row.erased and step_id not in current):
                schedule.change(step_id, due_at=None, asked_at=None)
            else:
                _store_look(work, connection, step_id, looks[step_id].finding, began_at, step_id in current)
        finish_check(work, connection.name)


def doubt_shared_records(transaction_id: int, shared: Mapping[int, Set[str]]) -> None:
    """Put steps back in doubt if only a record that another step now matches had settled them."""
    with working_on_recorded(transaction_id) as work:
        for step in work.evidence.steps.values():
            if withdrawals := withdrawals_of_shared(step, shared.get(step.row.pk, set()), work.now):
                before = work.lookups.assess()
                _add(work, step, withdrawals)
                _record(work, step, withdrawals, before, work.lookups.assess())


def _store_look(
    work: Work, connection: Connection, step_id: str, finding: Finding, began_at: datetime, is_same: bool
) -> None:
    schedule, step = work.lookups, work.evidence.steps[step_id]
    row, before = schedule.rows[step_id], schedule.assess()
    is_absent, is_writing = finding.result == CheckResult.ABSENT, schedule.may_be_writing(step)
    context = Context(
        connection=connection.name,
        is_current=is_same and not is_writing,
        is_proven=is_absent and is_same and is_proven(connection, step_id, work.transaction),
        absent_from=schedule.absent_from(step, before[step_id]),
        shared=shared_with_others(connection, step, finding.matches),
        now=work.now,
    )
    checks, after = checks_for(finding, step, before[step_id], context), before
    if checks:
        _add(work, step, checks)
        after = schedule.assess()
        if _is_worth_keeping(work, step, checks, before, after):
            _record(work, step, checks, before, after)
        else:
            del step.checks[-len(checks) :]
            after = before
    if not (is_same or is_writing):
        return  # It is due again, because what it was planned for has changed.

    could_tell = bool(checks) and checks[-1].authoritative and checks[-1].result != CheckResult.INCONCLUSIVE
    is_outage, is_awaited = finding.cause in _OUTAGES, row.is_holding_a_start and _is_awaited(work, step_id)
    # An outage is when most cases arrive, so it uses up none of their looks.
    number = row.looks + (not is_outage)
    last = LastLook(number, began_at, could_tell, is_to_repeat=is_outage or (is_awaited and not could_tell))
    due_at = next_look_at(schedule.need(step_id, after[step_id]), last, work.now)
    asked_at = row.asked_at if row.asked_at and row.asked_at > began_at else None
    schedule.change(
        step_id,
        looks=number,
        looked_at=work.now,
        answered_at=max(finding.at, row.answered_at or finding.at) if could_tell else row.answered_at,
        awaits_proof=is_absent and not context.is_proven,
        is_holding_a_start=is_awaited and not could_tell,
        asked_at=asked_at,
        due_at=asked_at or (None if is_writing or step.row.erased else due_at),
    )
    if is_awaited and could_tell:
        _call_agent_again(work)


def _add(work: Work, step: StepEvidence, checks: list[Check]) -> None:
    for check in checks:
        check.arrival = work.transaction.arrivals + 1
    step.checks += checks


def _standing(assessments: Assessments, step_id: str) -> object:
    """Return all that a decision can rest on. A look that leaves this as it was is no news."""
    states = {name: "in doubt" if each.state.in_doubt else each.state for name, each in assessments.items()}
    return states, assessments[step_id].finding.doubted_for is not None, list(duplicates(assessments))


def _is_worth_keeping(
    work: Work,
    step: StepEvidence,
    checks: list[Check],
    before: Assessments,
    after: Assessments,
) -> bool:
    check, step_id, earlier = checks[-1], step.row.external_id, step.checks[: -len(checks)]
    own = [each for each in earlier if each.connection == check.connection]
    is_news = _standing(before, step_id) != _standing(after, step_id)
    is_repeat = _is_repeat(step, check, earlier)
    if _is_being_checked(work):
        return True
    if is_repeat and any(each.made_by_id and each.arrival > own[-1].arrival for each in earlier):
        return False  # A person has already weighed this.
    if not work.open_escalations:
        # Refunds and other changes to a settled record are ordinary business. Only a second record is not.
        is_second = list(duplicates(before)) != list(duplicates(after))
        return is_news and (is_second or before[step_id].state not in _SETTLED)
    if check.result == CheckResult.INCONCLUSIVE:
        return not is_repeat and sum(each.result == check.result for each in own) < _MOST_INCONCLUSIVE
    # Closing can wait for a check from after the settle time, and an absence lasts from its date.
    settled_at = before[step_id].settled_at()
    is_first_settled = bool(own and settled_at and own[-1].at < settled_at <= check.at)
    return is_news or not is_repeat or is_first_settled or after[step_id].state == StepState.ABSENT


def _is_repeat(step: StepEvidence, check: Check, earlier: list[Check]) -> bool:
    """Return whether the connection's last check found the same, and the step has not been sent since."""
    last = next((each for each in reversed(earlier) if each.connection == check.connection), None)
    if last is None or last.digest != check.digest:
        return False
    return all(attempt.arrival < last.arrival for attempt in step.attempts)


def _is_being_checked(work: Work) -> bool:
    asked = work.in_flight
    if not (asked and asked.kind == Kind.VERIFY and asked.decided_by_id):
        return False
    return any(row.asked_at for row in work.lookups.rows.values())


def _record(
    work: Work, step: StepEvidence, checks: list[Check], before: Assessments, after: Assessments
) -> None:
    check, step_id = checks[-1], step.row.external_id
    is_news = _standing(before, step_id) != _standing(after, step_id)
    arrival = Arrival(work.evidence, work.now)
    for each in checks:
        arrival.add(each, counts=is_news)
    if is_news:
        arrival.save()
    else:
        with work.without_news():
            arrival.save()
    escalations = work.open_escalations
    if is_news or _is_being_checked(work) or not _is_repeat(step, check, step.checks[: -len(checks)]):
        summary = _SUMMARIES[CheckResult(check.result)] if check.authoritative else _SIGN
        summary = "Withdrew what it had found." if check.withdraws_id else summary
        fields = {"connection": check.connection, "text": f"{quoted(str(step.row))}: {check.detail}"}
        for escalation in escalations or filter(None, [last_closed(work)]):
            work.record(escalation, EventKind.EVIDENCE_ADDED, summary, actor=None, **fields)
    for escalation in escalations:
        work.touch(escalation)
    if is_news:
        raise_revision(work, escalations)
        reopen_if_surprised(work, arrival)
        if not work.open_escalations:
            _open_if_unexpected(work, before[step_id], after[step_id])
    if check.result != CheckResult.INCONCLUSIVE:
        close_settled(work, aware=None)
    if is_news and work.transaction.uses_permits:
        watch(Standing(work))


def _open_if_unexpected(work: Work, was: rules.Assessment, now: rules.Assessment) -> None:
    """Open a case for a write that nobody knows of, where no closing is contradicted that would open one."""
    name, closed, transaction = named(now.step), last_closed(work), work.transaction
    is_second = any(check.duplicate for check in now.step.checks[-1:])
    if is_second:
        fact = f"{name} happened more than once."
    elif now.state.applied and not was.state.applied:
        fact = f"{name} was not known to have happened, and has now been found."
    elif now.state.in_doubt and not was.state.in_doubt:
        fact = f"Whether {name} happened is unknown again."
    else:
        return
    if not transaction.uses_permits or (closed and Standing(work).with_people):
        # Whoever settled it by hand may have made the record themselves.
        if is_second or not (closed and closed.outcome == Outcome.ATTESTED):
            reopen_for_doubt(work, now.step.id, fact)
    elif is_second or not was.state.in_doubt or transaction.status != Status.RUNNING:
        why = "a connection found something that the agent does not know of"
        reason = Reason.RECONCILIATION_FAILED
        open_for_silence(work, now.step, reason, "Found later", fact, why, Origin.LATE_EVIDENCE)


def _is_awaited(work: Work, step_id: str) -> bool:
    decision = work.in_flight
    return bool(decision and decision.state == RemediationState.PENDING and step_id in decision.run)


def _call_agent_again(work: Work) -> None:
    """Repeat the callback for a decision whose start had to wait for this look."""
    sent = Delivery.objects.filter(remediation=work.in_flight).exclude(state=DeliveryState.ABANDONED)
    if delivery := sent.first():
        delivery.state, delivery.due_at, delivery.woken_at = DeliveryState.PENDING, work.now, work.now
        # With the count raised, the answer to a call that is still under way cannot mark this one as made.
        delivery.tries += not work.transaction.agent.push
        delivery.save()
        wake("escalations.deliver", str(delivery.pk))
