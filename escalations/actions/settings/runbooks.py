"""Changing a person's saved views, and a queue's runbooks and link templates."""

from urllib.parse import urlsplit

from django.core.exceptions import ValidationError
from django.core.validators import URLValidator
from django.db.transaction import atomic

from escalations.models import LinkTemplate, Runbook, SavedView
from escalations.models.guidance import PLACEHOLDER
from loose_ends.core.refusals import Invalid
from reviewers.audit import record_change
from reviewers.grants import Role
from reviewers.models import Reviewer
from reviewers.queues import get_queue
from transactions.schemas.values import clean_text

MOST_SAVED_VIEWS = 20
MOST_LINK_TEMPLATES = 30
_LONGEST_NAME = 60
_LONGEST_WORKFLOW = 255
_LONGEST_TEXT = 5000


def save_view(name: str, query: str, *, actor: Reviewer) -> None:
    """Save the inbox query under this name, replacing the actor's view of the same name."""
    name = _short("name", name, _LONGEST_NAME)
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
def write_runbook(slug: str, workflow: str, text: str, url: str, *, actor: Reviewer) -> None:
    """Save the queue's runbook for a workflow, or remove it if both `text` and `url` are empty."""
    queue = get_queue(slug, actor=actor, role=Role.MANAGER)
    workflow = _short("workflow", workflow, _LONGEST_WORKFLOW, required=False).lower()
    written = {"text": _short("text", text, _LONGEST_TEXT, required=False), "url": url and _web_address(url)}
    stored = queue.runbooks.filter(workflow=workflow)
    before = dict(stored.values("text", "url").first() or {})
    if any(written.values()):
        Runbook.objects.update_or_create(queue=queue, workflow=workflow, defaults=written)
    elif not stored.delete()[0]:
        raise Invalid("text", "Write what to do, or give a link to it.")
    subject = f"runbook of {queue} for {workflow or 'any workflow'}"
    record_change(actor=actor, subject=subject, before=before, after=written, queue=queue)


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
        raise Invalid("url", f"The limit is {MOST_LINK_TEMPLATES} link templates in a queue.")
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
    return clean_text(text.strip())


def _web_address(url: str) -> str:
    url = url.strip()
    try:
        URLValidator(schemes=["http", "https"])(url.replace(PLACEHOLDER, "x"))
    except ValidationError:
        raise Invalid("url", "Give a whole address that begins with https:// or http://.") from None
    if clean_text(url) != url:
        raise Invalid("url", "This address seems to hold a secret, and everyone in the queue would see it.")
    return url
