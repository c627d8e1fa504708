"""Make each pager match its incidents: lease one, send its present state, and record what the pager has."""

import logging
import threading
from datetime import datetime, timedelta

from django.db import OperationalError
from django.db.models import QuerySet
from django.db.transaction import atomic
from django.utils import timezone

from escalations.models import Address, Event, Incident, Message
from escalations.models.choices import DeliveryState, IncidentState, Severity
from escalations.notifications.failures import LEASE, OTHER_KEY, Failure, record_delivery, retry_wait
from escalations.notifications.pagers.base import Pager
from escalations.notifications.pagers.services import pager_at
from escalations.notifications.pagers.states import move, open_cases, refresh
from escalations.notifications.pagers.wording import update_for
from escalations.notifications.staleness import is_any_still_true
from escalations.notifications.wake_worker import wake_worker
from loose_ends.core.encryption import unseal

logger = logging.getLogger(__name__)

# A resolution is repeated for this long if the pager could lose it, or act on an earlier request after it.
_REPEAT_RESOLUTION_FOR = timedelta(minutes=5)
_REPEAT_EVERY = timedelta(minutes=1)
_TRY_TO_RESOLVE_FOR = timedelta(days=7)
# An outage with more cases than this pages without each being tested.
_MOST_TESTED = 200
_KEEP_FOR = timedelta(days=30)
# Longer than Alertmanager's default wait before it notifies anyone.
_TEST_LASTS = timedelta(minutes=1)
# These have their own threads, so that a chat that hangs delays no page.
_senders = threading.Semaphore(2)


def due_incidents() -> QuerySet[Incident]:
    return Incident.objects.filter(due_at__lte=timezone.now())


def sync_incidents() -> None:
    if due_incidents().exists() and _senders.acquire(blocking=False):
        try:
            while leased := _lease():
                _sync(*leased)
        finally:
            _senders.release()


def delete_old_incidents() -> None:
    old = Incident.objects.filter(resolved_at__lt=timezone.now() - _KEEP_FOR)
    Incident.objects.filter(pk__in=old.values("pk")[:20]).delete()


def send_test(message: Message, address: Address) -> Failure | None:
    """Open a test incident. Its resolution is stored first, so that no crash can leave it open."""
    now = timezone.now()
    incident, _ = Incident.objects.update_or_create(
        key=f"loose-ends-test-{message.pk.hex}",
        defaults={
            "queue_id": address.queue_id,
            "address": address,
            "sealed_url": address.sealed_url,
            "severity": Severity.HIGH,
            "created_at": now,
            "last_joined_at": now,
            "state": IncidentState.RESOLVED,
            "sent_state": "",
            "may_exist": True,
            "resolved_at": now + _TEST_LASTS,
            "due_at": now + _TEST_LASTS,
        },
    )
    incident.state = IncidentState.TRIGGERED  # Only for this request.
    _, failure = _send(incident)
    if failure and failure.had_no_effect and message.tries == 1:
        incident.delete()
    elif failure:
        Incident.objects.filter(pk=incident.pk).update(had_unclear_try=True)
    return failure


@atomic
def _lease() -> tuple[Incident, bool] | None:
    """Return a due incident, and whether the pager may have heard of it before this try."""
    due = (
        due_incidents().select_for_update(no_key=True, skip_locked=True, of=["self"]).select_related("queue")
    )
    # What has never been sent goes first, and what keeps failing goes last.
    if not (incident := due.order_by("failures", "sent_state", "due_at").first()):
        return None
    _bring_up_to_date(incident)
    may_exist = incident.may_exist
    incident.may_exist |= incident.state == IncidentState.TRIGGERED
    incident.had_unclear_try |= incident.leased  # Its last sender died, or is very slow.
    incident.tries += 1
    incident.leased, incident.due_at = True, timezone.now() + LEASE
    incident.save()
    if due_incidents().exists():
        wake_worker()  # Another sender takes the next, in case this one is slow.
    return incident, may_exist


def _bring_up_to_date(incident: Incident) -> None:
    try:
        with atomic():
            refresh(incident)
            if _has_lost_its_reason(incident):
                move(incident, IncidentState.RESOLVED, timezone.now())
    except OperationalError:
        raise
    except Exception:
        # It stays first in line, so raising would stop every other incident and message.
        logger.exception("The cases of incident %s could not be read, so it is sent as it was", incident.key)


def _has_lost_its_reason(incident: Incident) -> bool:
    """Return whether it has yet to page, and all that it would page for has stopped being true."""
    if incident.state != IncidentState.TRIGGERED or incident.sent_state:
        return False
    cases = open_cases(incident.pk, incident.queue_id)
    event_ids = list(cases.values_list("event", flat=True)[: _MOST_TESTED + 1])
    return len(event_ids) <= _MOST_TESTED and not is_any_still_true(event_ids)


def _sync(incident: Incident, existed: bool) -> None:
    # If it was claimed or closed before the pager heard of it, nobody needs paging.
    pager, failure = _send(incident) if incident.may_exist else (None, None)
    _record(incident, existed, pager, failure)


def _send(incident: Incident) -> tuple[Pager | None, Failure | None]:
    try:
        if (url := unseal(incident.sealed_url)) is None or (pager := pager_at(url)) is None:
            return None, Failure(f"{OTHER_KEY}, or add the address again.", had_no_effect=True)
        return pager, pager.send(update_for(incident))
    except OperationalError:
        raise
    except Exception:
        logger.exception("Incident %s could not be sent", incident.key)
        return None, Failure("It could not be sent. The worker's log says why.")


@atomic
def _record(sent: Incident, existed: bool, pager: Pager | None, failure: Failure | None) -> None:
    now = timezone.now()
    incident = Incident.objects.select_for_update(no_key=True).get(pk=sent.pk)
    if incident.tries != sent.tries:
        # The lease ran out, so this request may have undone a later one. The present state is sent again.
        incident.may_exist = incident.had_unclear_try = True
        incident.sent_state = ""
        incident.due_at = incident.due_at if incident.leased else now
        incident.save()
        return

    earlier_error, incident.leased = incident.last_error, False
    incident.failures = incident.failures + 1 if failure else 0
    if failure and failure.had_no_effect:
        incident.may_exist = existed or incident.had_unclear_try
    elif failure:
        incident.had_unclear_try = True
    if failure is None or failure.is_final:
        incident.sent_state = sent.state
    if sent.may_exist:
        incident.tried_at, incident.last_error = now, failure.why if failure else ""
    incident.due_at = _next_request_at(incident, pager, failure, now)
    incident.save()

    if failure and failure.why != earlier_error:
        logger.warning(
            "Incident %s at %s failed: %s", incident.key, incident.address or "a pager", failure.why
        )
    if incident.address and incident.last_error != earlier_error:
        _add_to_timelines(incident, failure)


def _next_request_at(
    incident: Incident, pager: Pager | None, failure: Failure | None, now: datetime
) -> datetime | None:
    repeat_every = pager.repeat_every if pager else None
    resolved_for = now - incident.resolved_at if incident.resolved_at else timedelta()
    if failure and not failure.is_final:
        wait = retry_wait(incident.failures, failure)
        # One peer of a cluster may be down, and the others must still be kept up to date.
        wait = min(wait, repeat_every) if repeat_every and not failure.retry_after else wait
        return now + wait if resolved_for < _TRY_TO_RESOLVE_FOR else None
    if incident.sent_state != incident.state:
        return now
    if failure or not incident.may_exist:
        return None
    if incident.state != IncidentState.RESOLVED:
        return now + repeat_every if repeat_every else None
    must_repeat = (repeat_every or incident.had_unclear_try) and resolved_for < _REPEAT_RESOLUTION_FOR
    return now + _REPEAT_EVERY if must_repeat else None


def _add_to_timelines(incident: Incident, failure: Failure | None) -> None:
    state = DeliveryState.DELIVERED
    if failure:
        state = DeliveryState.ABANDONED if failure.is_final else DeliveryState.PENDING
    joined_by = open_cases(incident.pk, incident.queue_id).values("event")
    events = list(Event.objects.filter(pk__in=joined_by).only("escalation"))
    record_delivery(state, incident.address, incident.last_error, events)
