"""Models that speed up reviewers' daily work: saved views, runbooks and links to providers."""

from urllib.parse import quote

from django.db import models

from reviewers.models import Queue, Reviewer
from transactions.schemas.parsing import digest

PLACEHOLDER = "{}"


class SavedView(models.Model):
    reviewer = models.ForeignKey(Reviewer, models.CASCADE, db_index=False, related_name="saved_views")
    name = models.TextField()
    query = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["reviewer", "name"], name="one_saved_view_per_name")]

    def __str__(self) -> str:
        return self.name


class Runbook(models.Model):
    """A queue's instructions for one workflow. With no `workflow`, it is the default for the others."""

    queue = models.ForeignKey(Queue, models.CASCADE, db_index=False, related_name="runbooks")
    workflow = models.TextField(default="")
    text = models.TextField(default="")
    url = models.TextField(default="")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["queue", "workflow"], name="one_runbook_per_workflow")]

    def __str__(self) -> str:
        return self.workflow or "any workflow"

    @property
    def version(self) -> str:
        return digest([self.workflow, self.text, self.url])


class LinkTemplate(models.Model):
    """A URL pattern that turns a reference into a link to the provider.

    `source` names one of a transaction's references, or a system whose checks found a reference.
    """

    queue = models.ForeignKey(Queue, models.CASCADE, related_name="link_templates")
    source = models.TextField()
    label = models.TextField()
    url = models.TextField()

    def __str__(self) -> str:
        return self.label

    def link(self, reference: str) -> str | None:
        # Browsers treat a path segment of dots as a relative path, even when it is percent-encoded.
        return self.url.replace(PLACEHOLDER, quote(reference, safe="")) if reference.strip(".") else None
