"""Saving and deleting connections, for administrators."""

from datetime import timedelta
from typing import Any

from django.db.models import Exists, OuterRef, Q
from django.db.transaction import atomic
from django.utils import timezone

from escalations.actions.lookups.marking import mark_due
from escalations.models import OPEN, Connection, Escalation, StepLookup
from escalations.models.connection import connection_name, new_account_id
from escalations.schemas.connections import ConnectionSettings
from escalations.selectors.connections import get_connection, steps_of
from loose_ends.core import outbound
from loose_ends.core.encryption import seal, unseal
from loose_ends.core.refusals import Conflict, Invalid
from loose_ends_client.exact_json import dumps
from loose_ends_client.lookups import InvalidLookup, parse_url, request_headers
from loose_ends_client.lookups.kinds import parse_kind
from reviewers.audit import record_change
from reviewers.grants import changing_access, require_administrator
from reviewers.models import Queue, Reviewer

_LONGEST_NAME = 100


def save_connection(
    name: str, posted: ConnectionSettings, *, actor: Reviewer, seen_version: int | None = None
) -> Connection:
    """Create or replace a connection, and have the cases that it serves looked up.

    `seen_version` is the version that the actor last read, or 0 for a new connection. This resolves the host,
    which can take seconds, so do not call it inside a database transaction.
    """
    require_administrator(actor)
    name, kind, url = connection_name(name), parse_kind(posted.kind), parse_url(posted.kind, posted.url)
    if not 0 < len(name) <= _LONGEST_NAME or not name.isprintable():
        raise Invalid(
            "name", f"Give the `system` that the steps carry, in at most {_LONGEST_NAME} characters."
        )
    if refusal := outbound.refusal(url):
        raise Invalid("url", refusal)
    with changing_access(actor, as_administrator=True):
        stored = Connection.objects.select_for_update(no_key=True).filter(name=name).first()
        connection = stored or Connection(name=name)
        if seen_version not in (None, connection.version):
            detail = "Somebody changed this connection meanwhile." if seen_version else "This name is taken."
            raise Conflict("stale_connection", f"{detail} Look at it again first.")
        before, account_id = _audited(connection) if stored else {}, connection.account_id
        queues = _queues(posted.queues)
        _set_account(connection, kind, url, posted.secret.strip())
        for field in ("lookups", "per_second", "max_pages", "watch_days"):
            setattr(connection, field, getattr(posted, field))
        connection.save()
        connection.queues.set(queues)
        connection = Connection.objects.get(pk=connection.pk)
        after = _audited(connection)
        if connection.account_id != account_id:
            after["secret"] = "changed" if stored else "set" if connection.sealed_secret else ""
        if after != before:
            connection.version += 1
            connection.save(update_fields=["version"])
            connection.proofs.exclude(
                fingerprint__in=map(connection.fingerprint, connection.definitions)
            ).delete()
            record_change(actor=actor, subject=f"connection {name}", before=before, after=after)
    if after != before:
        _look_up_served_steps(connection)
    return get_connection(name, actor=actor)


def delete_connection(name: str, *, actor: Reviewer) -> None:
    """Delete a connection. The checks that it made stay, and still count."""
    with changing_access(actor, as_administrator=True):
        connection = get_connection(name, actor=actor)
        record_change(
            actor=actor,
            subject=f"connection {connection}",
            before={"deleted": False},
            after={"deleted": True},
        )
        steps = StepLookup.objects.filter(connection=connection.pk)
        connection.delete()
        StepLookup.objects.filter(pk__in=steps.order_by("pk").select_for_update().values("pk")).delete()


def _queues(slugs: list[str]) -> list[Queue]:
    queues = {queue.slug: queue for queue in Queue.objects.all()}
    for index, slug in enumerate(slugs):
        if slug.strip().lower() not in queues:
            raise Invalid(f"queues[{index}]", f"There is no queue “{slug}”.")
    return [queues[slug.strip().lower()] for slug in slugs]


def _set_account(connection: Connection, kind: str, url: str, secret: str) -> None:
    """Set the kind, address and secret. A change of any of them clears the proofs and the health."""
    has_moved = (kind, url) != (connection.kind, connection.url)
    if not has_moved and secret in ("", unseal(connection.sealed_secret)):
        return
    if not secret and connection.sealed_secret:
        # Otherwise an administrator could read a stored secret, by having it sent to a server of their own.
        raise Invalid("secret", "Enter the secret again, because the address or the kind has changed.")
    try:
        request_headers(kind, secret)
    except InvalidLookup as error:
        raise Invalid("secret", error.problem) from None
    connection.kind, connection.url, connection.sealed_secret = kind, url, seal(secret) if secret else ""
    connection.account_id, connection.failures, connection.last_error = new_account_id(), 0, ""
    connection.succeeded_at = connection.failing_since = connection.next_round_at = None
    connection.quiet_until = None if has_moved else connection.quiet_until


def _audited(connection: Connection) -> dict[str, Any]:
    return {
        "kind": connection.kind,
        "address": connection.url,
        "queues": sorted(queue.slug for queue in connection.queues.all()),
        "requests_a_second": connection.per_second,
        "most_pages": connection.max_pages,
        "days_watched": connection.watch_days,
        **{f"lookup for {step}": dumps(each) for step, each in connection.definitions.items()},
    }


@atomic
def _look_up_served_steps(connection: Connection) -> None:
    """Make the steps of open and recently closed cases due. The worker drops those that need no look."""
    recent = Q(closed_at__gte=timezone.now() - timedelta(days=connection.watch_days))
    cases = Escalation.objects.filter(OPEN | recent, queue__connections=connection)
    steps = steps_of(connection).filter(transaction__in=cases.values("transaction"))
    new = steps.exclude(Exists(StepLookup.objects.filter(step=OuterRef("pk"))))
    StepLookup.objects.bulk_create(
        (
            StepLookup(step_id=step, transaction_id=transaction, connection=connection, due_at=timezone.now())
            for step, transaction in new.order_by("pk").values_list("pk", "transaction")
        ),
        batch_size=1000,
        ignore_conflicts=True,
    )
    served = Q(step__in=steps) | Q(connection=connection, due_at__isnull=False)
    mark_due(StepLookup.objects.filter(served), connection=connection)
