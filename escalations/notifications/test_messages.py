"""Queue test messages from the settings pages. They are sent like any other, but never retried."""

from uuid import UUID

from django.conf import settings

from escalations.models import Address, Message
from escalations.models.choices import DeliveryState
from escalations.notifications.mail import queue_message
from loose_ends.core.refusals import NotFound
from reviewers.grants import Role
from reviewers.models import Reviewer
from reviewers.queues import get_queue


def send_test_to_address(slug: str, address_id: UUID, *, actor: Reviewer) -> None:
    address = get_queue(slug, actor=actor, role=Role.MANAGER).addresses.filter(pk=address_id).first()
    if address is None:
        raise NotFound
    body = f"{actor} sent this test. Nothing needs doing.\n{settings.BASE_URL}/?queue={address.queue}"
    _queue(f"[{address.queue}] A test from Loose Ends", body, address=address)


def send_test_email(*, actor: Reviewer) -> None:
    _queue("A test from Loose Ends", f"Mail from {settings.BASE_URL} reaches you.", person=actor)


def _queue(subject: str, body: str, **to: Address | Reviewer) -> None:
    if not Message.objects.filter(is_test=True, state=DeliveryState.PENDING, **to).exists():
        queue_message(subject, body, is_test=True, **to)
