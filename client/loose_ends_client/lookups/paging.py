"""Read a list by page numbers or offsets, where a deletion can move a record onto a page already read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count

from .findings import Cause, Unread
from .pages import Record


@dataclass(frozen=True)
class Numbered:
    """One page. `total` is the length of the whole list, if the provider says."""

    records: list[Record]
    ids: list[str]
    is_last: bool
    total: int | None = None


def unfinished(why: str) -> Unread:
    return Unread(Cause.UNFINISHED, f"The list could not be read to its end: {why}.")


def numbered(
    read: Callable[[int, int], Numbered], *, may_repeat_first: bool = False
) -> Iterator[list[Record]]:
    """Yield each page. `read(pages, records)` requests the one after that many pages or records."""
    pages: list[tuple[int, Numbered]] = []
    seen: set[str] = set()
    position = 0
    for number in count():
        page = read(number, position)
        yield page.records
        if pages:
            before = pages[-1][1]
            if page.total is not None and before.total is not None and page.total < before.total:
                raise unfinished("it changed while it was read")
            if page.ids and seen.issuperset(page.ids) and not page.is_last:
                if not (may_repeat_first and number == 1):
                    raise unfinished("the provider sent the same page again")
            elif seen.isdisjoint(page.ids):
                # Nothing shows that this page starts where the last ended, so see that nothing has moved.
                # With no total, a new record can hide a deletion on every page but the first.
                for earlier in sorted({number - 1, 0 if page.total is None else number - 1}, reverse=True):
                    again = read(earlier, pages[earlier][0])
                    yield again.records
                    if again.ids != pages[earlier][1].ids:
                        raise unfinished("it changed while it was read")
        pages.append((position, page))
        seen.update(page.ids)
        position += len(page.ids)
        if page.is_last:
            break
    if (total := pages[0][1].total) is not None and len(seen) < total:
        raise unfinished(f"it showed {len(seen)} of its {total} records. The secret may not see them all")
