"""Adding, changing and removing a queue's rotas. A feed's URL is never shown, logged or audited."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from escalations.actions.rotas.feed import Unreadable, fetchable, read_feed
from escalations.actions.rotas.refresh import url_of
from escalations.models import Rota
from escalations.notifications.recipients import Audience
from escalations.schemas.rotas import RotaSettings
from loose_ends.core.encryption import seal, unseal
from loose_ends.core.refusals import Invalid, NotFound
from reviewers.audit import record_change
from reviewers.grants import Role, changing_access
from reviewers.models import ON_CALL, Queue, Reviewer
from reviewers.people import clean_email
from reviewers.queues import get_queue

MOST_ROTAS = 5
_NAME = re.compile(r"[a-z0-9][a-z0-9-]{0,39}")


def clean_name(name: str) -> str:
    name = "-".join(name.lower().split())
    if not _NAME.fullmatch(name):
        raise Invalid("name", "Use up to 40 letters, digits and hyphens, such as primary.")
    return name


def get_rota(slug: str, name: str, *, actor: Reviewer) -> Rota:
    if rota := get_queue(slug, actor=actor, role=Role.MANAGER).rotas.filter(name=clean_name(name)).first():
        return rota
    raise NotFound


def try_feed(slug: str, name: str, settings: RotaSettings, *, actor: Reviewer) -> dict[str, Any]:
    """Read the feed if `settings` change how it is read, and return the fields to pass to `save_rota`.

    This uses the network, so call it outside a database transaction.
    """
    stored = get_queue(slug, actor=actor, role=Role.MANAGER).rotas.filter(name=clean_name(name)).first()
    kept_zone = stored.time_zone if stored else ""
    zone = kept_zone if settings.time_zone is None else settings.time_zone
    if stored and not settings.url and zone == kept_zone:
        return {}
    try:
        url = url_of(stored) if stored and not settings.url else fetchable(settings.url)
        reading = read_feed(url, zone)
    except Unreadable as error:
        raise Invalid("url", f"The feed cannot be used. {error}") from None
    return reading | {"sealed_url": seal(url), "host": urlsplit(url).hostname, "time_zone": zone}


def save_rota(
    slug: str, name: str, settings: RotaSettings, feed: Mapping[str, Any], *, actor: Reviewer
) -> Rota:
    """Add or change a rota. A new one joins the escalation chain, after any rotas that start it."""
    with changing_access(actor):
        queue, name = _locked_queue(slug, actor), clean_name(name)
        stored = queue.rotas.select_for_update().filter(name=name).first()
        if not stored and not feed:
            raise NotFound  # It was removed a moment ago.
        if not stored and queue.rotas.count() >= MOST_ROTAS:
            raise Invalid("name", f"A queue can have {MOST_ROTAS} rotas. Remove one first.")
        rota = stored or Rota(queue=queue, name=name)
        before, old_url = (_audit_values(rota), unseal(rota.sealed_url)) if stored else ({}, None)
        for field, value in feed.items():
            setattr(rota, field, value)
        if settings.people is not None:
            rota.people = _clean_people(rota, settings.people)
        rota.save()
        after = _audit_values(rota)
        if stored and unseal(rota.sealed_url) != old_url:
            after["feed_address"] = "changed"
        record_change(actor=actor, subject=_subject(rota), before=before, after=after, queue=queue)
        if settings.step or not stored:
            chain = [entry for entry in queue.chain if entry != rota.chain_entry]
            first_person = next(
                (n for n, each in enumerate(chain) if not each.startswith(ON_CALL)), len(chain)
            )
            chain.insert(settings.step - 1 if settings.step else first_person, rota.chain_entry)
            _set_chain(queue, chain, actor)
        rota.queue = queue
        return rota


def remove_rota(slug: str, name: str, *, actor: Reviewer) -> None:
    with changing_access(actor):
        queue, rota = _locked_queue(slug, actor), get_rota(slug, name, actor=actor)
        record_change(actor=actor, subject=_subject(rota), after={"deleted": True}, queue=queue)
        _set_chain(queue, [entry for entry in queue.chain if entry != rota.chain_entry], actor)
        rota.delete()


def _locked_queue(slug: str, actor: Reviewer) -> Queue:
    found = get_queue(slug, actor=actor, role=Role.MANAGER)
    return Queue.objects.select_for_update(no_key=True).get(pk=found.pk)


def _set_chain(queue: Queue, chain: list[str], actor: Reviewer) -> None:
    before, after = {"chain": queue.chain}, {"chain": chain}
    record_change(actor=actor, subject=f"queue {queue}", before=before, after=after, queue=queue)
    queue.chain, queue.version = chain, queue.version + 1
    queue.save(update_fields=["chain", "version"])


def _clean_people(rota: Rota, posted: Mapping[str, str]) -> dict[str, str]:
    people: dict[str, str] = {}
    audience = Audience(rota.queue)
    for typed, address in posted.items():
        name, path = " ".join(typed.split()).casefold(), f"people.{typed}"
        email = clean_email(address, path)
        if people.setdefault(name, email) != email:
            raise Invalid(path, "This name is given twice, for two people.")
        # Someone who has since lost their access must not block a change to another name.
        if rota.people.get(name) != email and not audience.resolve([email]):
            raise Invalid(path, f"{email} has no access to {rota.queue}. Give them access first.")
    return people


def _subject(rota: Rota) -> str:
    return f"rota {rota} of queue {rota.queue}"


def _audit_values(rota: Rota) -> dict[str, Any]:
    names = [f"{name} is {email}" for name, email in sorted(rota.people.items())]
    return {"feed": rota.host, "time_zone": rota.time_zone, "names": names}
