"""Builds model instances from rows without `Model.__init__`, which takes most of the time of a large read."""

from collections.abc import Collection
from typing import Any, Self

from django.db.models import Model
from django.db.models.base import ModelState


class LoadedDirectly(Model):
    """A base for models that are read by the thousand. Loading sends no `pre_init` or `post_init` signal."""

    class Meta:
        abstract = True

    # The type stubs describe a later Django, which adds an argument.
    @classmethod
    def from_db(cls, db: str | None, field_names: Collection[str], values: Collection[Any]) -> Self:  # type: ignore[override]
        row, state = cls.__new__(cls), ModelState()
        state.adding, state.db = False, db
        vars(row).update(zip(field_names, values, strict=True), _state=state)
        return row
