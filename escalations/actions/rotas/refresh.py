"""Keep each rota's shifts up to date, so that a deadline needs no network."""

import logging
import threading

from django.db.models import QuerySet
from django.db.transaction import atomic
from django.urls import reverse
from django.utils import timezone

from escalations.actions.rotas.feed import Unreadable, read_feed
from escalations.models import Rota
from escalations.models.rota import READ_EVERY
from escalations.notifications import staleness
from escalations.notifications.recipients import notify_person
from loose_ends.core.celery import wake
from loose_ends.core.encryption import unseal

logger = logging.getLogger(__name__)

# However many feeds are slow, they take one of a worker's threads.
_thread = threading.Lock()


def wake_due_rotas() -> None:
    if _due().exists():
        wake("escalations.refresh_rotas")


def refresh_rotas() -> None:
    """Read the feeds that are due. Any number of workers may run this at once."""
    if not _thread.acquire(blocking=False):
        return
    try:
        for pk in list(_due().order_by("read_due_at").values_list("pk", flat=True)):
            is_ours = _due().filter(pk=pk).update(read_due_at=timezone.now() + READ_EVERY)
            if is_ours and (rota := Rota.objects.filter(pk=pk).first()):
                refresh(rota)
    finally:
        _thread.release()


def _due() -> QuerySet[Rota]:
    return Rota.objects.filter(read_due_at__lte=timezone.now(), queue__deleted_at=None)


def url_of(rota: Rota) -> str:
    if (url := unseal(rota.sealed_url)) is None:
        raise Unreadable("Its address was stored under another secret key. Enter it again.")
    return url


def refresh(rota: Rota) -> None:
    """Read the feed now. If that fails, keep the shifts and record why."""
    # A manager may save another address while this one is being read. That sets `read_at`.
    unchanged = Rota.objects.filter(pk=rota.pk, read_at=rota.read_at, sealed_url=rota.sealed_url)
    try:
        unchanged.update(**read_feed(url_of(rota), rota.time_zone))
    except Unreadable as error:
        if unchanged.update(last_error=str(error)) and str(error) != rota.last_error:
            logger.warning("The rota %s of %s could not be read: %s", rota, rota.queue, error)
        if rota.is_dead(timezone.now()) and rota.chain_entry in rota.queue.chain:
            _tell_owner_once(rota, unchanged)


@atomic
def _tell_owner_once(rota: Rota, unchanged: QuerySet[Rota]) -> None:
    if unchanged.filter(owner_told=False).update(owner_told=True):
        title = f"The rota {rota} cannot be read, so whoever is on call is not told of missed deadlines"
        link = reverse("queue_on_call", args=[rota.queue.slug])
        still_dead = staleness.unchanged(rota, owner_told=True)
        notify_person(rota.queue.owner, rota.queue, title=title, link=link, only_while=still_dead)
