"""Keeps a locked transaction's `StepLookup` rows in step with its evidence, its cases and the connections."""

from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING

from django.db.models import Max

from escalations.actions.lookups.marking import wake_connection
from escalations.domain.lookups.questions import inquiry_about
from escalations.domain.lookups.timing import Need, was_ever_in_doubt, was_sent
from escalations.domain.routing import Facts, first_route, shared_route
from escalations.models import Connection, StepLookup
from escalations.models.choices import Reason, Severity
from escalations.models.connection import connection_name
from loose_ends.core.db.fast import bulk_write
from loose_ends.core.db.fast.compiled import compiled
from loose_ends_client import rules
from loose_ends_client.rules.ordering import SETTLE_MARGIN
from loose_ends_client.shortened import digest
from reviewers.models import Queue
from transactions.evidence import StepEvidence

if TYPE_CHECKING:
    from escalations.actions.unit_of_work import Work

_named = compiled(lambda names: Connection.objects.filter(name__in=names))


def may_need_looks(work: "Work") -> bool:
    """Return whether to ask which connections serve the transaction. Ordinary permits cost no query."""
    if work.transaction.has_lookups:
        return True
    sent = [step for step in work.evidence.steps.values() if step.row.system and was_sent(step)]
    if work.open_escalations:
        return bool(sent)
    return any(step.starts or (step.permits and was_ever_in_doubt(step)) for step in sent)


class Schedule:
    """The looks of one transaction. The `Work` that made it calls `save`."""

    def __init__(self, work: "Work") -> None:
        self._work = work
        self._changed: set[str] = set()

    @cached_property
    def rows(self) -> dict[str, StepLookup]:
        """The stored rows, by the agent's id for the step."""
        work = self._work
        if work.is_new:
            return {}
        names = {step.row.pk: step_id for step_id, step in work.evidence.steps.items()}
        stored = work.transaction.lookups.order_by("pk").select_for_update(no_key=True)
        return {names[row.step_id]: row for row in stored}

    @property
    def served(self) -> dict[str, Connection]:
        """The connection for each step that has been sent and has a lookup, by the step's id."""
        steps = self._work.evidence.steps
        return {step_id: each for step_id, each in self._connections.items() if was_sent(steps[step_id])}

    @cached_property
    def _connections(self) -> dict[str, Connection]:
        names = {name: connection_name(step.row.system) for name, step in self._work.evidence.steps.items()}
        found = {each.name: each for each in _named(sorted(set(names.values())))}
        found = {name: each for name, each in found.items() if each.queues.contains(self.queue)}
        return {
            step_id: found[name]
            for step_id, name in names.items()
            if name in found and step_id in found[name].definitions
        }

    @cached_property
    def queue(self) -> Queue:
        """The queue of the transaction's cases, or the one that a case about its doubt would go to."""
        work, transaction = self._work, self._work.transaction
        if work.open_escalations:
            return work.open_escalations[0].queue
        doubted = (step.row.system for step in work.evidence.steps.values() if was_ever_in_doubt(step))
        facts = Facts(
            agent=transaction.agent.names,
            workflow=transaction.workflow,
            system=next(doubted, ""),
            reason=Reason.UNKNOWN_OUTCOME,
            severity=Severity.NORMAL,
            amount=transaction.amount_value,
            currency=transaction.amount_currency,
        )
        return (shared_route(transaction) or first_route(facts, transaction.agent)).queue

    def assess(self) -> dict[str, rules.Assessment]:
        work, lasts = self._work, timedelta(seconds=self.queue.absent_lasts_seconds)
        conditions = rules.Conditions(work.now, work.transaction.authority_expires_at, lasts)
        return rules.assess(work.evidence.step_records(), conditions)

    def matters(self, step: StepEvidence) -> bool:
        """Return whether the step is in an open case, was run by a decision, or was once in doubt."""
        return bool(self._work.open_escalations or step.starts) or was_ever_in_doubt(step)

    def may_be_writing(self, step: StepEvidence) -> bool:
        """Return whether a runner has the right to write now. Nothing found meanwhile could be relied on."""
        running = self._work.in_flight
        return bool(step.permit_out or (running and running.started_at and running.blocks_other_actions))

    def absent_from(self, step: StepEvidence, each: rules.Assessment) -> datetime | None:
        """Return when finding nothing starts to count.

        The rules go by the attempt's date. After a start or a permit, the server also knows by its own clock
        when the runner reported, which a slow clock cannot make earlier.
        """
        if (settled_at := each.settled_at()) is None:
            return None
        reported = max((attempt.arrival for attempt in each.step.writes if not attempt.gained), default=0)
        ends = [min(p.ended_at or p.act_before, p.act_before) for p in step.permits if p.arrival < reported]
        if start := next((s for s in reversed(step.starts) if s.arrival < reported), None):
            runs = self._work.transaction.remediations.filter(started_at=start.at)
            ends.append(min(runs.aggregate(at=Max("ended_at"))["at"] or start.act_before, start.act_before))
        wait = timedelta(seconds=each.step.settle_seconds) + SETTLE_MARGIN
        return max([settled_at, *(end + wait for end in ends)])

    def need(self, step_id: str, each: rules.Assessment) -> Need:
        work, connection = self._work, self.served[step_id]
        step, watch_until = work.evidence.steps[step_id], None
        if not work.open_escalations:
            ends = [each.settled_at(), self._closed_at, *(attempt.at for attempt in step.attempts)]
            watch_until = max(filter(None, ends)) + timedelta(days=connection.watch_days)
        is_made_once = connection.lookup_for(step_id).changes and each.state.applied
        return Need(
            each,
            self.absent_from(step, each),
            timedelta(seconds=self.queue.absent_lasts_seconds),
            may_land_late=was_ever_in_doubt(step) and not is_made_once,
            watch_until=watch_until,
        )

    @cached_property
    def _closed_at(self) -> datetime | None:
        closed_at: datetime | None = self._work.transaction.escalations.aggregate(at=Max("closed_at"))["at"]
        return closed_at

    def ask(self, step_ids: list[str] | None = None) -> None:
        """Have these steps, or all, looked up at once."""
        for step_id, row in self.plan().items():
            if step_ids is None or step_id in step_ids:
                self.change(step_id, due_at=self._work.now, asked_at=self._work.now)
                wake_connection(row.connection_id)

    def change(self, step_id: str, **values: object) -> None:
        for name, value in values.items():
            setattr(self.rows[step_id], name, value)
        self._changed.add(step_id)

    def plan(self) -> dict[str, StepLookup]:
        """Start a step's looks over if what they were planned for has changed. Return the rows."""
        work, served = self._work, self.served
        if not served and not work.transaction.has_lookups and "rows" not in vars(self):
            return {}
        for step_id in self.rows.keys() - served.keys():
            self.rows.pop(step_id).delete()
        for step_id, connection in served.items():
            step = work.evidence.steps[step_id]
            row = self.rows.setdefault(step_id, StepLookup(step=step.row, transaction=work.transaction))
            is_open = bool(work.open_escalations)
            is_wanted = self.matters(step) and not (step.row.erased or self.may_be_writing(step))
            withdrawn_by_hand = sum(bool(check.withdraws_id and check.made_by_id) for check in step.checks)
            fingerprint = inquiry_about(step, work.evidence, connection).fingerprint
            planned_for = digest(
                [fingerprint, is_open, is_wanted, withdrawn_by_hand, step.row.settle_seconds]
            )
            if row.planned_for != planned_for:
                due_at = work.now if is_wanted or row.asked_at else None
                self.change(step_id, connection=connection, planned_for=planned_for, looks=0, due_at=due_at)
                waits = (connection.next_round_at, connection.leased_until)
                if due_at and not any(until and until > work.now for until in waits):
                    wake_connection(connection.pk)
        return self.rows

    def save(self) -> None:
        transaction, rows = self._work.transaction, self.plan()
        changed = [rows[step_id] for step_id in sorted(self._changed & rows.keys())]
        for row in changed:
            if row.pk:
                bulk_write.update(row)
        bulk_write.insert([row for row in changed if not row.pk])
        if transaction.has_lookups != bool(rows):
            transaction.has_lookups = bool(rows)
            bulk_write.update(transaction)
