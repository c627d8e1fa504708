"""Exports of escalations as CSV or JSON lines. Each export is audited, then streamed page by page."""

import csv
import io
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, tzinfo
from functools import cache
from typing import Any
from uuid import UUID

from django.db.models import Count, F, QuerySet
from django.db.transaction import atomic
from django.http import StreamingHttpResponse
from django.utils import timezone

from escalations.domain.labels import label
from escalations.domain.situation import load_situations
from escalations.http.paging import page
from escalations.http.serializers import show_escalation
from escalations.models import Escalation
from escalations.reports.cells import number_cell, text_cell
from escalations.reports.scope import managed
from escalations.selectors.access import RELATED
from escalations.selectors.amounts import COUNTED_AMOUNT
from loose_ends_client.exact_json import dumps
from reviewers.audit import record_change
from reviewers.grants import roles_of
from reviewers.models import Queue, Reviewer
from transactions.schemas.values import clean_text

MEDIA_TYPES = {"csv": "text/csv", "jsonl": "application/x-ndjson"}
_PAGE_SIZE = 500
_CUT_SHORT = "This export failed here, so it is incomplete. Export it again."

logger = logging.getLogger(__name__)


def _time(moment: datetime | None) -> str:
    """Format a time from the database, which is in UTC."""
    return f"{moment.isoformat()[:19]}Z" if moment else ""


def _local_time(moment: datetime | None) -> str:
    """Format a time in the reader's zone, in the one form that spreadsheets load as a date and time."""
    return moment.astimezone(timezone.get_current_timezone()).isoformat(" ")[:19] if moment else ""


def _flag(value: bool) -> str:
    return "yes" if value else "no"


def _text(value: str | None) -> str:
    return text_cell(value or "")


def _url(pk: UUID) -> str:
    return f"{_url_before_id()}{pk}"


@cache
def _url_before_id() -> str:
    """Return the start of every escalation's URL. Calling reverse() for each row would double the time."""
    return Escalation(pk=(nothing := UUID(int=0))).url.removesuffix(str(nothing))


def _references(references: Mapping[str, str]) -> str:
    return text_cell(", ".join(f"{name}: {value}" for name, value in references.items()))


# A column's name, where it is stored, and how it is written. Add new ones at the end.
_COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "id": ("pk", str),
    "key": ("key", _text),
    "title": ("title", _text),
    "queue": ("queue__slug", _text),
    "agent": ("agent__name", _text),
    "workflow": ("transaction__workflow", _text),
    "system": ("system", _text),
    "transaction": ("transaction__external_id", _text),
    "references": ("transaction__references", _references),
    "intent": ("transaction__intent", _text),
    "amount": ("transaction__amount_value", number_cell),
    "currency": ("transaction__amount_currency", _text),
    "severity": ("severity", str),
    "reason": ("reason", str),
    "cause": ("cause_text", _text),
    "patterns": ("patterns", " ".join),
    "verdict": ("verdict_reason", str),
    "state": ("state", str),
    "outcome": ("outcome", str),
    "remediations": ("endings", " ".join),
    "assignee": ("assignee__email", _text),
    "created_at": ("created_at", _time),
    "first_claimed_at": ("first_claimed_at", _time),
    "closed_at": ("closed_at", _time),
    "claim_missed": ("claim_missed", _flag),
    "close_missed": ("close_missed", _flag),
    "retry_unneeded": ("retry_unneeded", _flag),
    "signed_off_by": ("signed_off_by__email", _text),
    "signed_off_at": ("signed_off_at", _time),
    "sample": ("sample", _flag),
    "url": ("pk", _url),
    "arrived_day": ("created_at", lambda moment: _local_time(moment)[:10]),
    "arrived_local": ("created_at", _local_time),
    "first_claimed_local": ("first_claimed_at", _local_time),
    "closed_day": ("closed_at", lambda moment: _local_time(moment)[:10]),
    "closed_local": ("closed_at", _local_time),
    "signed_off_local": ("signed_off_at", _local_time),
    "time_zone": ("pk", lambda _: timezone.get_current_timezone_name()),
    "edited_amount": ("transaction__edited_amount", number_cell),
    "amount_counted_once": ("counted_once", number_cell),
    "at_stake": ("at_stake", number_cell),
    "outcome_in_words": ("outcome", lambda outcome: label(outcome, "outcome").text),
    "questioned": ("follow_up", lambda follow_up: _flag(bool(follow_up))),
}
# The columns that `_count_once` adds to a row.
_COMPUTED = {"counted_once", "at_stake"}


def export(
    rows: QuerySet[Escalation], form: str, asked: Mapping[str, str], *, actor: Reviewer
) -> StreamingHttpResponse:
    """Stream those of `rows` that the actor manages, newest first. `asked` is the filters, for the audit."""
    rows = rows.filter(queue__in=managed(roles_of(actor)))
    _audit(rows, form, asked, actor)
    if form == "csv":
        parts = _marking_failure(_csv(rows, timezone.get_current_timezone()), _lines([[_CUT_SHORT]]))
    else:
        parts = _marking_failure(
            _json_lines(rows), f"{dumps({'code': 'incomplete', 'detail': _CUT_SHORT})}\n"
        )
    response = StreamingHttpResponse(parts, content_type=f"{MEDIA_TYPES[form]}; charset=utf-8")
    name = f"escalations-{timezone.localdate().isoformat()}.{form}"
    response["Content-Disposition"] = f'attachment; filename="{name}"'
    response["Cache-Control"] = "no-store"
    return response


@atomic
def _audit(rows: QuerySet[Escalation], form: str, asked: Mapping[str, str], actor: Reviewer) -> None:
    """Record the export once for each queue in it, so that a manager sees only their own queue's count."""
    counts = dict(rows.values_list("queue").annotate(count=Count("*")))
    # People search for customers' names, and the audit cannot be erased.
    kept = {name: "(not kept)" if name == "q" else clean_text(text)[:200] for name, text in asked.items()}
    filters = ", ".join(f"{name}: {text}" for name, text in kept.items()) or "none"
    queues: list[Queue | None] = [*Queue.objects.filter(pk__in=counts).order_by("slug")]
    for queue in queues or [None]:
        after = {"format": form, "filters": filters, "escalations": counts[queue.pk] if queue else 0}
        subject = f"export from queue {queue}" if queue else "export of nothing"
        record_change(actor=actor, subject=subject, queue=queue, after=after)


def _marking_failure(parts: Iterator[str], last_line: str) -> Iterator[str]:
    """Yield `parts`, then `last_line` if they fail. Otherwise a cut-off download would look complete."""
    try:
        yield from parts
    except Exception:
        logger.exception("An export failed part of the way through.")
        yield last_line


def _pages(rows: QuerySet[Escalation, Any]) -> Iterator[list[Any]]:
    """Yield the rows by keyset, so that no cursor or snapshot stays open during a slow download."""
    cursor: str | None = ""
    while cursor is not None:
        found, cursor = page(rows, cursor, _PAGE_SIZE, list, weight=F("transaction__size"))
        yield found


def _csv(rows: QuerySet[Escalation], zone: tzinfo) -> Iterator[str]:
    # Without the byte-order mark, Excel reads UTF-8 as the machine's own code page.
    yield "\ufeff" + _lines([list(_COLUMNS)])
    stored = {column for column, _ in _COLUMNS.values()} - _COMPUTED
    for some in _pages(rows.values(*stored, "transaction", counted=COUNTED_AMOUNT)):
        _count_once(some, rows)
        # The rows are streamed after the request's time zone has been deactivated.
        with timezone.override(zone):
            lines = _lines([write(row[column]) for column, write in _COLUMNS.values()] for row in some)
        yield lines


def _count_once(some: list[dict[str, Any]], rows: QuerySet[Escalation]) -> None:
    """Give each transaction's amount to only one of `rows`, so that a column's sum is the report's total.

    `counted_once` goes to its oldest escalation, and `at_stake` to its oldest open one.
    """
    related = rows.filter(transaction__in={row["transaction"] for row in some}).order_by("-pk")
    oldest, oldest_open = {}, {}
    for pk, transaction, closed_at in related.values_list("pk", "transaction", "closed_at"):
        oldest[transaction] = pk
        if closed_at is None:
            oldest_open[transaction] = pk
    for row in some:
        for column, chosen in (("counted_once", oldest), ("at_stake", oldest_open)):
            row[column] = row["counted"] if chosen.get(row["transaction"]) == row["pk"] else None


def _lines(rows: Iterable[Sequence[str]]) -> str:
    written = io.StringIO()
    csv.writer(written).writerows(rows)
    return written.getvalue()


def _json_lines(rows: QuerySet[Escalation]) -> Iterator[str]:
    for some in _pages(rows.select_related(*RELATED).defer("resume", "sealed_callback_url", "terms")):
        yield "".join(f"{dumps(show_escalation(situation))}\n" for situation in load_situations(some))
