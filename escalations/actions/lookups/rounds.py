"""A round of looks at one connection. Its steps share the pages, which are read with no lock held."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import timedelta

from django.db import OperationalError
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from escalations.actions.lookups.marking import wake_connection
from escalations.actions.lookups.matches import note_matches
from escalations.actions.lookups.proofs import prove
from escalations.actions.lookups.reading import OUT_OF_TIME, reading
from escalations.actions.lookups.storing import Look, doubt_shared_records, store_looks
from escalations.domain.lookups.questions import inquiry_about
from escalations.domain.lookups.timing import LONGEST_GAP
from escalations.models import Connection, StepLookup
from loose_ends_client.lookups import Cause, Finding
from loose_ends_client.rules import CheckResult
from transactions.evidence import load_all_evidence
from transactions.models import Step

logger = logging.getLogger(__name__)

MOST_STEPS = 1000
_MOST_BYTES = 64 * 2**20
_SECONDS = 120
# Longer than a request and its wait for a turn can take, so that it expires only when its worker has died.
_LEASE = timedelta(seconds=45)
# In an outage, cases keep arriving. The more that a round had, the longer the next waits for others.
_PAUSE_PER_STEP, _LONGEST_PAUSE = timedelta(seconds=2), timedelta(seconds=30)
_ERASED = "The evidence was erased, so there is nothing to look for."

# However many providers are slow, the rest of a worker's threads stay free for callbacks.
_threads = threading.BoundedSemaphore(4)


def due_connections() -> QuerySet[Connection]:
    """Return the connections that have a round to run. One that somebody waits for does not pause."""
    now, steps = timezone.now(), StepLookup.objects.filter(connection=OuterRef("pk"))
    is_rested = ~Q(next_round_at__gt=now) & ~Q(quiet_until__gt=now)
    is_due = Q(Exists(steps.filter(due_at__lte=now))) & is_rested
    is_asked = Q(Exists(steps.filter(asked_at__isnull=False)))
    return Connection.objects.filter(is_due | is_asked).exclude(leased_until__gt=now)


def wake_due_connections() -> None:
    for connection_id in due_connections().order_by("?").values_list("pk", flat=True):
        wake_connection(connection_id)


def run_round(connection_id: int) -> None:
    """Look up the connection's due steps. With no thread free, leave them for the sweep."""
    if not _threads.acquire(blocking=False):
        return
    try:
        row = Connection.objects.filter(pk=connection_id)
        if not due_connections().filter(pk=connection_id).update(leased_until=timezone.now() + _LEASE):
            return
        count = 0
        try:
            if connection := row.first():
                due = _due_steps(connection)
                count = len(due)
                look_up(connection, due, _SECONDS, lambda: row.update(leased_until=timezone.now() + _LEASE))
        finally:
            until = timezone.now() + min(_PAUSE_PER_STEP * count, _LONGEST_PAUSE)
            if count < MOST_STEPS:
                row.exclude(next_round_at__gt=until).update(next_round_at=until)
            row.update(leased_until=None)
    finally:
        _threads.release()
    if due_connections().filter(pk=connection_id).exists():
        wake_connection(connection_id)


def _due_steps(connection: Connection) -> list[StepLookup]:
    now, steps = timezone.now(), connection.steps.all()
    due = (
        steps.filter(asked_at__isnull=False) if connection.is_resting(now) else steps.filter(due_at__lte=now)
    )
    # Those that have had the fewest looks go first, so that a backlog of old ones delays no new case.
    sizes = due.order_by("asked_at", "looks", "due_at").values_list("pk", "transaction__size")[:MOST_STEPS]
    ids, room = [], _MOST_BYTES
    for pk, size in sizes:
        ids.append(pk)
        if (room := room - size) < 0:
            break
    return list(steps.filter(pk__in=ids).select_related("transaction"))


def look_up(
    connection: Connection, due: Sequence[StepLookup], seconds: float, keep_lease: Callable[[], object] = dict
) -> bool:
    """Read the provider, and store what it shows of these steps. Return whether `seconds` was enough."""
    began_at, wanted = timezone.now(), {row.step_id for row in due}
    evidence = load_all_evidence(row.transaction for row in due)
    steps = {
        step.row.pk: step
        for each in evidence.values()
        for step_id, step in each.steps.items()
        if step.row.pk in wanted and step_id in connection.definitions and step.attempts
    }
    inquiries = {
        pk: inquiry_about(step, evidence[step.row.transaction_id], connection) for pk, step in steps.items()
    }
    erased = Finding(CheckResult.INCONCLUSIVE, _ERASED, began_at, Cause.VALUE)
    findings = dict.fromkeys(steps, erased)
    # An old step can use up the pages, so the newest go first, and what reads further back goes last.
    order = sorted((pk for pk in steps if not steps[pk].row.erased), key=lambda pk: steps[pk].attempts[0].at)
    with reading(connection, seconds=seconds, is_shared=len(order) > 1, on_request=keep_lease) as reader:
        findings |= {pk: inquiries[pk].look(reader) for pk in reversed(order)}
        findings |= {pk: inquiries[pk].look_further(reader, findings[pk]) for pk in reversed(order)}

    proven = {}
    for pk in (pk for pk in order if findings[pk].has_matched):
        transaction = evidence[steps[pk].row.transaction_id].transaction
        proven[steps[pk].row.external_id, transaction.agent_id, transaction.workflow] = transaction
    for (step_id, *_), transaction in proven.items():
        prove(connection, step_id, transaction)
    shared = note_matches(connection, ((steps[pk], findings[pk].matches) for pk in order))
    for transaction_id in set(Step.objects.filter(pk__in=shared).values_list("transaction", flat=True)):
        doubt_shared_records(transaction_id, shared)

    looks: dict[int, dict[str, Look]] = defaultdict(dict)
    for pk, step in steps.items():
        looks[step.row.transaction_id][step.row.external_id] = Look(findings[pk], inquiries[pk].fingerprint)
    for number, transaction_id in enumerate(dict.fromkeys(row.transaction_id for row in due)):
        if number % 20 == 19:
            keep_lease()
        try:
            store_looks(transaction_id, connection, looks[transaction_id], began_at)
        except OperationalError:
            raise
        except Exception:
            # One transaction that fails must neither block the others nor be read again and again.
            logger.exception("Could not store a look at transaction %s", transaction_id)
            failed = connection.steps.filter(transaction=transaction_id)
            failed.update(due_at=timezone.now() + LONGEST_GAP, asked_at=None, looked_at=timezone.now())
    return all(each.detail != OUT_OF_TIME for each in findings.values())
