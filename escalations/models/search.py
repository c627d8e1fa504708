"""The model that tracks the reindexing of stored escalations after an upgrade."""

from django.db import models


class SearchReindex(models.Model):
    """Escalations with an id below `before` still have an earlier version's search terms.

    A migration creates the row. The sweep lowers `before` as it reindexes, and deletes the row at the end.
    """

    before = models.UUIDField()

    def __str__(self) -> str:
        return f"reindexing before {self.before}"
