"""Counts of open escalations, at a cost that does not grow with their number."""

from collections.abc import Collection
from typing import Any

from django.db import connection
from django.db.models import Q, QuerySet, Sum

from escalations.models import BacklogEntry
from loose_ends.core.db.fast.compiled import compiled

# Each ARRAY is computed once. With IN, PostgreSQL runs the subqueries again for each row if its statistics
# say that the table is empty, and a thousand entries then take minutes.
_ADD_UP = """
    WITH gone AS (
        DELETE FROM escalations_backlogentry WHERE id = ANY(ARRAY(
            SELECT id FROM escalations_backlogentry WHERE id = ANY(ARRAY(
                SELECT unnest(array_agg(id)) FROM escalations_backlogentry
                GROUP BY queue_id, assignee_id, cause HAVING count(*) > 1
            )) FOR UPDATE SKIP LOCKED
        )) RETURNING *
    )
    INSERT INTO escalations_backlogentry (queue_id, assignee_id, cause, change)
    SELECT queue_id, assignee_id, cause, sum(change) FROM gone
    GROUP BY queue_id, assignee_id, cause HAVING sum(change) <> 0
"""


def open_by(*columns: str, where: Q) -> QuerySet[BacklogEntry, Any]:
    """Count open escalations by these columns. Each row is the columns' values, then the count, `size`."""
    return (
        BacklogEntry.objects.filter(where)
        .values_list(*columns)
        .annotate(size=Sum("change"))
        .filter(size__gt=0)
    )


def large_causes(queues: Collection[int], smallest: int) -> QuerySet[BacklogEntry, Any]:
    """Return (cause, count) for each cause with at least `smallest` open escalations, largest first."""
    entries = BacklogEntry.objects.filter(queue__in=queues).exclude(cause="")
    by_cause = entries.values_list("cause").annotate(size=Sum("change"))
    return by_cause.filter(size__gte=smallest).order_by("-size", "-cause")


large_causes_in = compiled(large_causes)


def add_up_backlog() -> None:
    """Merge the backlog entries that share a queue, assignee and cause, to keep the table small."""
    with connection.cursor() as cursor:
        cursor.execute(_ADD_UP)
