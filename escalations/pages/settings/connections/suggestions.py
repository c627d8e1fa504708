"""What recent cases offer to someone who sets up a connection: their systems, steps and values."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from django.db.models import QuerySet
from django.db.models.functions import Lower, Trim

from escalations.models import Connection, Escalation
from loose_ends_client.lookups.fields import text_of
from transactions.models import Step

_RECENT = 200
_MOST = 20
_DEEPEST = 3


def _recent_steps(cases: QuerySet[Escalation]) -> QuerySet[Any]:
    newest = cases.order_by("-pk").values("transaction")[:_RECENT]
    return Step.objects.filter(transaction__in=newest, erased=False).annotate(served_by=Lower(Trim("system")))


def _steps_at(connection: Connection) -> QuerySet[Step]:
    cases = Escalation.objects.filter(queue__connections=connection)
    return _recent_steps(cases).filter(served_by=connection.name)


def _commonest(names: QuerySet[Any, str]) -> list[str]:
    return [name for name, _ in Counter(filter(None, names[: _RECENT * _MOST])).most_common(_MOST)]


def unconnected_systems() -> list[str]:
    steps = _recent_steps(Escalation.objects.all()).exclude(served_by__in=Connection.objects.values("name"))
    return _commonest(steps.values_list("served_by", flat=True))


def steps_without_lookup(connection: Connection) -> list[str]:
    steps = _steps_at(connection).exclude(external_id__in=connection.definitions)
    return _commonest(steps.values_list("external_id", flat=True))


def placeholders(connection: Connection, step_id: str) -> list[tuple[str, str]]:
    """Return the placeholders that the newest step with this id can fill, each with its value."""
    steps = _steps_at(connection).filter(external_id=step_id)
    step = steps.select_related("transaction").order_by("-pk").first() if step_id.isprintable() else None
    if step is None:
        return []
    values = {
        "references": step.transaction.references,
        "transaction": {"id": step.transaction.external_id},
        "input": step.input,
    }
    found = [each for name, value in values.items() for each in islice(_flattened(name, value), _MOST)]
    return [*found, ("{reference}", "The id of the record that this step undoes")] if step.undoes else found


def _flattened(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, each in value.items() if name.count(".") < _DEEPEST else ():
            yield from _flattened(f"{name}.{key}", each)
    elif value is not None:
        yield f"{{{name}}}", text_of(value)
