"""Send due messages: lease the row, drop what is stale, send outside any transaction, record the result."""

import logging
import threading
from datetime import timedelta

from django.db import OperationalError
from django.db.models import QuerySet
from django.db.transaction import atomic
from django.utils import timezone

from escalations.models import Message, Notice, Notification
from escalations.models.choices import DeliveryState
from escalations.notifications import chat
from escalations.notifications.content import Content, compose
from escalations.notifications.failures import LEASE, OTHER_KEY, Failure, record_delivery, retry_wait
from escalations.notifications.mail import send_email
from escalations.notifications.pagers import syncing
from escalations.notifications.pagers.grouping import add_to_incidents
from escalations.notifications.pagers.services import has_incidents
from escalations.notifications.recipients import dispatch_notices
from escalations.notifications.staleness import current_notifications
from escalations.notifications.wake_worker import wake_worker
from loose_ends.core.encryption import unseal

logger = logging.getLogger(__name__)

TRY_FOR = timedelta(days=1)
_KEEP_FOR = timedelta(days=30)
# Thread limits for email (False) and for chat and pager addresses (True). A server that hangs can hold only
# this many of the worker's threads, so it blocks neither the other channel nor callbacks.
_SENDERS = {False: threading.Semaphore(6), True: threading.Semaphore(4)}


def notify() -> None:
    """Dispatch waiting notices and send due messages. Any number of workers may run this at once."""
    dispatch_notices()
    syncing.sync_incidents()
    if not _due().exists():
        return
    for to_addresses, senders in _SENDERS.items():
        if senders.acquire(blocking=False):
            try:
                while message := _lease(to_addresses):
                    _deliver(message)
            finally:
                senders.release()


def sweep_notifications() -> None:
    if Notice.objects.exists() or _due().exists() or syncing.due_incidents().exists():
        wake_worker()
    syncing.delete_old_incidents()
    old = Message.objects.filter(planned_at__lt=timezone.now() - _KEEP_FOR)
    Message.objects.filter(pk__in=old.exclude(state=DeliveryState.PENDING).values("pk")[:500]).delete()


def _due() -> QuerySet[Message]:
    return Message.objects.filter(state=DeliveryState.PENDING, due_at__lte=timezone.now())


@atomic
def _lease(to_addresses: bool) -> Message | None:
    due = _due().filter(address__isnull=not to_addresses).select_related("person", "address")
    # First tries go first, so that what keeps failing does not delay what would work.
    message = due.select_for_update(skip_locked=True, of=["self"]).order_by("tries", "due_at").first()
    if message:
        message.tries += 1
        message.leased, message.due_at = True, timezone.now() + LEASE
        message.save(update_fields=["tries", "leased", "due_at"])
        if _due().exists():
            wake_worker()  # Another sender takes the next, in case this one is slow.
    return message


def _deliver(message: Message) -> None:
    notifications: list[Notification] = []
    try:
        notifications = current_notifications(message)
        if not notifications and not message.subject:
            Message.objects.filter(pk=message.pk).delete()
            return
        if notifications and message.address and has_incidents(message.address):
            # It was waiting when the installation was upgraded from a version without incidents.
            with atomic():
                add_to_incidents([(message.address, each) for each in notifications])
                message.delete()
            return
        failure = _send(message, notifications)
    except OperationalError:
        raise
    except Exception:
        logger.exception("Message %s could not be sent", message.pk)
        failure = Failure("It could not be sent. The worker's log says why.")
    _record(message, notifications, failure)


def _send(message: Message, notifications: list[Notification]) -> Failure | None:
    if message.address and has_incidents(message.address):
        return syncing.send_test(message, message.address)
    if notifications:
        content = compose(notifications, for_chat=message.address is not None)
    elif (body := unseal(message.sealed_body)) is not None:
        content = Content(message.subject, body)
    else:
        return Failure(f"{OTHER_KEY}.")
    # Change the id when notifications are added, so that the receiver does not drop it as a duplicate.
    identity = f"{message.pk.hex}.{max((each.pk for each in notifications), default=0)}"
    if message.address:
        url = unseal(message.address.sealed_url)
        if url is None:
            return Failure(f"{OTHER_KEY}, or add the address again.")
        return chat.send(url, content, identity=identity)
    to = message.person.email if message.person else message.email
    return send_email(to, content.subject, content.body, identity=identity)


@atomic
def _record(leased: Message, notifications: list[Notification], failure: Failure | None) -> None:
    rows = Message.objects.select_for_update(of=["self"]).select_related("address")
    message = rows.filter(pk=leased.pk, tries=leased.tries).first()
    if message is None:
        return
    now, earlier_error = timezone.now(), message.last_error
    message.leased, message.tried_at, message.last_error = False, now, failure.why if failure else ""
    if failure is None:
        message.state = DeliveryState.DELIVERED
    elif failure.is_final or message.is_test or now >= message.planned_at + TRY_FOR:
        message.state = DeliveryState.ABANDONED
    else:
        message.due_at = now + retry_wait(message.tries, failure)
    if not message.is_pending:
        message.sealed_body = ""
        message.notifications.all().delete()
    message.save()
    if failure and failure.why != earlier_error:
        logger.warning("Message %s to %s failed: %s", message.pk, message.address or "a mailbox", failure.why)
    if failure or earlier_error:
        events = [each.event for each in notifications if each.event]
        record_delivery(message.state, message.address, message.last_error, events)
