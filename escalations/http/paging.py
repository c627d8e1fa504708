"""Keyset pagination for the API's lists, newest first. A deep page costs no more than the first."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar

from django.core.exceptions import ValidationError
from django.db.models import Model, QuerySet, Value
from django.db.models.expressions import Combinable
from ninja import P, Query

from loose_ends.core.refusals import Invalid

Row = TypeVar("Row", bound=Model)
Item = TypeVar("Item")
Limit = Annotated[
    int, Query(**P(ge=1, le=200, description="At most this many. Large records make a page shorter."))
]

_PAGE_BYTES = 4 * 2**20


def page(
    rows: QuerySet[Row],
    cursor: str,
    limit: int,
    show: Callable[[Sequence[Row]], list[Item]],
    weight: Combinable | None = None,
) -> tuple[list[Item], str | None]:
    """Return one page of items and the cursor of the next page, if there is one.

    `weight` estimates a row's size in bytes. The page ends early if its rows would add up to over 4 MiB.
    """
    rows = rows.order_by("-pk")
    if cursor:
        try:
            rows = rows.filter(pk__lt=rows.model._meta.pk.to_python(cursor))
        except ValidationError:
            raise Invalid("cursor", "Give the `next` of the page before.") from None
    weighed: list[tuple[Any, int]] = list(rows.values_list("pk", weight or Value(0))[: limit + 1])
    chosen: list[Any] = []
    total = 0
    for pk, size in weighed[:limit]:
        total += size
        if chosen and total > _PAGE_BYTES:
            break
        chosen.append(pk)
    items = show(list(rows.filter(pk__in=chosen))) if chosen else []
    return items, str(chosen[-1]) if len(chosen) < len(weighed) else None
