"""Deleting the saved views whose search, often a customer's name, found only what is being erased."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from django.db.models import Count, QuerySet
from django.http import QueryDict

from escalations.models import Escalation, SavedView
from escalations.selectors.search import containing

# PostgreSQL limits the number of columns in a result.
_SEARCHES_PER_QUERY = 500


@contextmanager
def deleting_saved_searches(erased: QuerySet[Escalation]) -> Iterator[None]:
    """Delete each view whose words found one of `erased` before the block, and find no escalation after it.

    The whole view goes, because its name often repeats the search.
    """
    views: dict[str, list[int]] = defaultdict(list)
    for pk, query in SavedView.objects.filter(query__contains="q=").values_list("pk", "query"):
        if search := QueryDict(query).get("q"):
            views[search].append(pk)
    found = list(_finding_any(erased, list(views)))
    yield
    for search in found:
        if not Escalation.objects.filter(containing(search)).exists():
            SavedView.objects.filter(pk__in=views[search]).delete()


def _finding_any(rows: QuerySet[Escalation], searches: list[str]) -> Iterator[str]:
    for start in range(0, len(searches), _SEARCHES_PER_QUERY):
        some = {f"search_{n}": each for n, each in enumerate(searches[start : start + _SEARCHES_PER_QUERY])}
        counts = rows.aggregate(**{name: Count("pk", filter=containing(each)) for name, each in some.items()})
        yield from (each for name, each in some.items() if counts[name])
