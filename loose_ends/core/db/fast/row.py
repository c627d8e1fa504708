"""The base of the models that are built most: some twenty rows for a handoff, and two hundred for a page."""

from collections.abc import Callable, Collection
from functools import cache
from typing import Any, Self

from django.db import models
from django.db.models.base import ModelState


class _Layout:
    def __init__(self, model: type[models.Model]) -> None:
        fields = model._meta.concrete_fields
        given = [field for field in fields if not field.generated]
        self.relations: dict[str, Any] = {field.name: field for field in fields if field.is_relation}
        self.known = {field.attname for field in given} | self.relations.keys()
        self.made: dict[str, Callable[[], Any]] = {
            field.attname: field.default for field in given if field.has_default() and callable(field.default)
        }
        self.constant = {each.attname: each.get_default() for each in given if each.attname not in self.made}


_layout = cache(_Layout)


class Row(models.Model):
    """Starts out as Django would make it, from a layout that is worked out once. It sends no signals."""

    class Meta:
        abstract = True

    def __init__(self, *values: Any, **named: Any) -> None:
        layout, held = _layout(type(self)), vars(self)
        if values or not layout.known.issuperset(named):
            super().__init__(*values, **named)
            return
        self._state = ModelState()
        held.update(layout.constant)
        for name in layout.made.keys() - named.keys():
            held[name] = layout.made[name]()
        related = self._state.fields_cache = {}
        for name in layout.relations.keys() & named.keys():
            field, other = layout.relations[name], named.pop(name)
            if other is None or (type(other) is field.related_model and field.many_to_one):
                related[name], held[field.attname] = other, other and other.pk
            else:
                setattr(self, name, other)
        held.update(named)

    @classmethod
    def from_db(cls, db: str | None, field_names: Collection[str], values: Collection[Any]) -> Self:  # type: ignore[override]
        row = cls.__new__(cls)
        row._state = ModelState()
        row._state.adding, row._state.db = False, db
        vars(row).update(zip(field_names, values, strict=True))
        return row
