"""Changing a person's saved views, and a queue's runbooks and link templates."""

import re
from urllib.parse import urlsplit

from django.db.transaction import atomic

from escalations.models import LinkTemplate, Runbook, SavedView
from escalations.models.guidance import PLACEHOLDER
from loose_ends.core.refusals import Conflict, Invalid
from loose_ends_client.exact_json import storable
from reviewers.audit import record_change
from reviewers.grants import Role
from reviewers.models import Queue, Reviewer
from reviewers.queues import get_queue
from transactions.schemas.parsing import digest
from transactions.schemas.values import clean_text

MOST_SAVED_VIEWS = 20
MOST_LINK_TEMPLATES = 30
_LONGEST_NAME = 60
_LONGEST_WORKFLOW = 255
_LONGEST_TEXT = 5000
_LONGEST_URL = 2048
# Django's URLValidator refuses the one-word host names of an intranet, such as http://wiki/.
_WEB_ADDRESS = re.compile(r"https?://[^\s\\]+", re.IGNORECASE | re.ASCII)


def save_view(name: str, query: str, *, replace: str = "", actor: Reviewer) -> None:
    """Save the inbox query under this name. If the name is taken, `replace` must be that view's id."""
    name = _short("name", name, _LONGEST_NAME)
    taken = actor.saved_views.filter(name=name).exclude(query=query).first()
    if taken and str(taken.pk) != replace:
        raise Conflict("name_taken", "You already have a view with this name.", view_id=taken.pk)
    if actor.saved_views.exclude(name=name).count() >= MOST_SAVED_VIEWS:
        raise Invalid("name", f"The limit is {MOST_SAVED_VIEWS} saved views. Forget one first.")
    if len(query) > _LONGEST_TEXT:
        raise Invalid(
            "name", f"These filters are too long to save. The limit is {_LONGEST_TEXT:,} characters."
        )
    SavedView.objects.update_or_create(reviewer=actor, name=name, defaults={"query": query})


def forget_view(query: str, *, actor: Reviewer) -> None:
    actor.saved_views.filter(query=query).delete()


@atomic
def write_runbook(
    slug: str, workflow: str, text: str, url: str, *, replaces: str, not_secret: str, actor: Reviewer
) -> None:
    """Save the queue's runbook for a workflow exactly as typed, or raise Conflict with a question.

    `replaces` is the version of the stored runbook that the actor saw. `not_secret` is the digest of a text
    that the actor has said holds no secret.
    """
    queue = _locked_queue(slug, actor)
    workflow = _short("workflow", workflow, _LONGEST_WORKFLOW, required=False).lower()
    text, url = _short("text", text, _LONGEST_TEXT, required=False), url.strip() and _web_address(url)
    if not (text or url):
        raise Invalid("text", "Write what to do, or give a link to it.")
    stored = queue.runbooks.filter(workflow=workflow).first()
    if stored and (stored.text, stored.url) == (text, url):
        return
    if stored and stored.version != replaces:
        raise Conflict("runbook_exists", "This would replace a runbook.", runbook=stored)
    if (redacted := clean_text(text)) != text and not_secret != digest(text):
        detail = "This text seems to hold a secret."
        raise Conflict("looks_secret", detail, redacted=redacted, digest=digest(text))
    saved, _ = Runbook.objects.update_or_create(
        queue=queue, workflow=workflow, defaults={"text": text, "url": url}
    )
    subject = f"runbook of {queue} for {saved}"
    record_change(actor=actor, subject=subject, before=_audited(stored), after=_audited(saved), queue=queue)


@atomic
def remove_runbook(slug: str, workflow: str, *, actor: Reviewer) -> None:
    queue = _locked_queue(slug, actor)
    if stored := queue.runbooks.filter(workflow=storable(workflow)).first():
        stored.delete()
        subject = f"runbook of {queue} for {stored}"
        record_change(
            actor=actor, subject=subject, before=_audited(stored), after=_audited(None), queue=queue
        )


def _locked_queue(slug: str, actor: Reviewer) -> Queue:
    queue = get_queue(slug, actor=actor, role=Role.MANAGER)
    return Queue.with_deleted.select_for_update(no_key=True).get(pk=queue.pk)


def _audited(runbook: Runbook | None) -> dict[str, str]:
    # The audit is permanent, so it never holds what looks like a secret.
    return {"text": clean_text(runbook.text), "url": runbook.url} if runbook else {"text": "", "url": ""}


@atomic
def add_link_template(slug: str, source: str, label: str, url: str, *, actor: Reviewer) -> None:
    queue = get_queue(slug, actor=actor, role=Role.MANAGER)
    fields = {
        "source": _short("source", source, _LONGEST_NAME).lower(),
        "label": _short("label", label, _LONGEST_NAME),
        "url": _web_address(url),
    }
    # An agent writes the reference, so it must never choose the host that a reviewer is sent to.
    if PLACEHOLDER not in url or PLACEHOLDER in urlsplit(fields["url"]).netloc:
        raise Invalid("url", f"Put {PLACEHOLDER} where the reference goes, somewhere after the host.")
    if queue.link_templates.count() >= MOST_LINK_TEMPLATES:
        raise Invalid("url", f"The limit is {MOST_LINK_TEMPLATES} links in a queue.")
    LinkTemplate.objects.create(queue=queue, **fields)
    record_change(actor=actor, subject=f"link template of {queue}", after=fields, queue=queue)


@atomic
def remove_link_template(slug: str, template_id: int, *, actor: Reviewer) -> None:
    queue = get_queue(slug, actor=actor, role=Role.MANAGER)
    found = queue.link_templates.filter(pk=template_id)
    before = dict(found.values("source", "label", "url").first() or {})
    found.delete()
    record_change(actor=actor, subject=f"link template of {queue}", before=before, queue=queue)


def _short(path: str, text: str, longest: int, *, required: bool = True) -> str:
    if required and not text.strip():
        raise Invalid(path, "This cannot be empty.")
    if len(text) > longest:
        raise Invalid(path, f"The limit is {longest:,} characters.")
    return str(storable(text.strip()))


def _web_address(url: str) -> str:
    url = url.strip()
    if len(url) > _LONGEST_URL or not (_WEB_ADDRESS.fullmatch(url) and url.isprintable() and _has_host(url)):
        raise Invalid("url", "Give a whole address, without spaces, that begins with https:// or http://.")
    if clean_text(url) != url:
        raise Invalid("url", "This address seems to hold a secret, and everyone in the queue would see it.")
    return url


def _has_host(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
