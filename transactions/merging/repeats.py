"""Recognises an attempt or a check that one request had to shorten and another did not."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from loose_ends_client.redaction import has_redaction
from loose_ends_client.shortened import digest, is_shortened
from transactions.models import Attempt, Check
from transactions.schemas.evidence import PostedAttempt, PostedCheck

Posted = TypeVar("Posted", PostedAttempt, PostedCheck)


def as_first_sent(
    posted: Sequence[Posted], stored: Sequence[Attempt | Check], names: Sequence[str]
) -> Iterator[Posted]:
    """Yield each record, using the stored value of any named field that differs only by being shortened."""
    rows = {row.external_id or row.at: row for row in stored}
    for record in posted:
        row = rows.get(record.id or record.at)
        same = {
            name: getattr(row, name)
            for name in names
            if row and _is_shortened_alike(getattr(record, name), getattr(row, name))
        }
        yield record.model_copy(update=same) if same else record


def _is_shortened_alike(*values: Any) -> bool:
    whole = [value for value in values if not is_shortened(value)]
    if len(whole) == len(values):
        return False
    # The agent's digest cannot allow for fields that only this server redacts.
    return len(set(map(digest, values))) == 1 or has_redaction(whole)
