"""What an export shows about each escalation's failed step, or why it shows nothing for certain."""

import re
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from enum import StrEnum, auto

from babel.numbers import get_currency_precision
from django.utils import timezone

from escalations.situation import Situation
from escalations.storms.provider_export.amounts import could_be, read_amount, read_currency
from escalations.storms.provider_export.references import Index, comparable, references_of
from escalations.storms.provider_export.table import Row, Table
from loose_ends_client.rules import CheckMethod, CheckResult
from loose_ends_client.rules.phrases import listed
from reviewers.refusals import Invalid
from transactions.money import format_money

# An attempt is dated when it ended, and a provider dates its row when the request arrived.
BEFORE_THE_ATTEMPT = timedelta(minutes=5)
_NOT_FINAL = re.compile(
    r"pending|processing|progress|queued|waiting|review|requires|incomplete|authori[sz]ed$"
)
_WENT_THROUGH = re.compile(r"succe\w+|paid|captured|settled|completed?|approved|done|(partially.)?refunded")


class Status(StrEnum):
    PENDING = auto()
    DONE = auto()
    FAILED = auto()
    UNDONE = auto()


class RowType(StrEnum):
    WRITE = auto()
    UNDO = auto()
    OTHER = auto()


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How the reviewer says that the export reads. Columns go by position, and values by `word`."""

    match_by: str
    reference: int
    status: int
    statuses: Mapping[str, Status]
    exported_at: datetime
    complete_from: datetime | None = None
    amount: int | None = None
    currency: int | None = None
    in_minor_units: bool = False
    decimal_mark: str = ""
    type: int | None = None
    types: Mapping[str, RowType] = field(default_factory=dict)


@dataclass(frozen=True)
class Match:
    """An `inconclusive` one is not recorded."""

    situation: Situation
    result: CheckResult
    why: str
    reference: str = ""
    is_off_by_unit: bool = False


def word(cell: str) -> str:
    return " ".join(cell.casefold().split())


def sounds_pending(status: str) -> bool:
    return not status or bool(_NOT_FINAL.search(status))


def match(
    table: Table,
    reading: Reading,
    situations: Sequence[Situation],
    *,
    known: Sequence[Situation] = (),
    twins: Container[int] = (),
) -> list[Match]:
    """`known` are others that did happen, to test the export by. `twins` is from `twinned`."""
    for status, meaning in reading.statuses.items():
        if meaning == Status.FAILED and sounds_pending(status):
            raise Invalid("statuses", f"“{status}” may still go through, so it cannot count as failed.")
        if meaning == Status.FAILED and _WENT_THROUGH.fullmatch(status):
            raise Invalid("statuses", f"“{status}” says that it went through, so it cannot count as failed.")
    index = Index(table, reading.reference, reading.amount)
    gap = _gap(known, index, reading)
    references = [references_of(each).get(reading.match_by, "") for each in situations]
    owners = {
        (comparable(ref), each.transaction.pk) for ref, each in zip(references, situations, strict=True)
    }
    sharing = Counter(reference for reference, _ in owners)
    matches = []
    for situation, reference in zip(situations, references, strict=True):
        if not reference:
            found = _unknown(situation, "The agent gave no such reference.")
        elif sharing[comparable(reference)] > 1 or (
            situation.transaction.pk in twins and reference in situation.transaction.references.values()
        ):
            found = _unknown(
                situation, "Several transactions share this reference, so a row could be any of them."
            )
        else:
            found = _in_time(_from_rows(situation, reference, index, reading), reading)
        if found.result == CheckResult.ABSENT and (doubt := gap or _seen_before(situation)):
            found = _unknown(situation, doubt)
        matches.append(Match(situation, found.result, found.why, reference, found.is_off_by_unit))
    return matches


def _gap(known: Sequence[Situation], index: Index, reading: Reading) -> str:
    """An export that lacks one that did happen is not complete, whatever was stated."""
    for each in known:
        reference, settled_at = references_of(each).get(reading.match_by), each.failed.settled_at()
        if not (reference and settled_at and reading.complete_from and each.failed.state.done):
            continue
        is_covered = reading.complete_from <= covered_from(each) and settled_at <= reading.exported_at
        if is_covered and not index.rows_of(reference):
            return (
                f"The export is not complete: it lacks “{reference[:60]}”, which is known to have happened."
            )
    return ""


def _seen_before(situation: Situation) -> str:
    """A search cannot decide, but what it found is reason enough not to call it absent unread."""
    found_it = any(
        check.result not in (CheckResult.ABSENT, CheckResult.INCONCLUSIVE)
        and check.method != CheckMethod.SELF_REPORT
        for check in situation.failed.step.checks
    )
    return "It has no done row, but an earlier check found it." if found_it else ""


def _from_rows(situation: Situation, reference: str, index: Index, reading: Reading) -> Match:
    done, undos, pending, failed = [], [], [], []
    for row in index.rows_of(reference):
        status = reading.statuses.get(word(row[reading.status]), Status.PENDING)
        kind = RowType.WRITE if reading.type is None else reading.types.get(word(row[reading.type]))
        if kind == RowType.OTHER or (kind, status) == (RowType.UNDO, Status.FAILED):
            continue
        if kind is None or status == Status.PENDING:
            pending.append(row)
        elif status == Status.FAILED:
            failed.append(row)
        elif kind == RowType.UNDO or status == Status.UNDONE:
            undos.append(row)
        else:
            done.append(row)

    if len(done) > 1:
        return Match(situation, CheckResult.DIFFERS, f"It is done more than once, on {_lines(done)}.")
    if pending:
        return _unknown(situation, f"It is not final, on {_lines(pending)}.")
    if undos:
        return _undone(situation, done, undos, reading)
    if done:
        return _compared(situation, done[0], reading)
    if len(index.rows_of(reference)) > len(failed):
        return _unknown(situation, "It has rows of other types, such as a fee, which suggest it happened.")
    if doubt := index.doubt_about(reference):
        return _unknown(situation, doubt)
    seen = f"It failed, on {_lines(failed)}" if failed else "It has no row"
    if reading.complete_from is None:
        return _unknown(situation, f"{seen}, but the export is not stated to be complete.")
    if reading.complete_from > covered_from(situation):
        return _unknown(situation, f"{seen}, but the export's period starts too late to cover every attempt.")
    return Match(situation, CheckResult.ABSENT, f"{seen}, and the export is stated to be complete.")


def covered_from(situation: Situation) -> datetime:
    """From when an export must be complete to show that this step never happened."""
    first = min(
        (attempt.at for attempt in situation.failed.step.writes), default=situation.escalation.created_at
    )
    return first - BEFORE_THE_ATTEMPT


def _undone(situation: Situation, done: list[Row], undos: list[Row], reading: Reading) -> Match:
    # A status of "refunded" may also stand on a charge that was refunded in part, and on a second charge.
    if done and reading.amount is not None and reading.type is not None:
        are_refunds = all(reading.types[word(row[reading.type])] == RowType.UNDO for row in undos)
        given_back = sum(abs(_amount(situation, row, reading)[0]) for row in undos)
        if are_refunds and given_back == abs(_amount(situation, done[0], reading)[0]):
            return Match(
                situation, CheckResult.UNDONE, f"It is done, then undone in full, on {_lines(done + undos)}."
            )
    return Match(situation, CheckResult.DIFFERS, f"Some or all of it was undone: see {_lines(done + undos)}.")


def _compared(situation: Situation, row: Row, reading: Reading) -> Match:
    expected, currency = situation.transaction.amount_value, situation.transaction.amount_currency
    if reading.amount is None or expected is None:
        return Match(
            situation, CheckResult.PRESENT, f"It is done, on line {row.line}. No amount was compared."
        )
    value, unit = _amount(situation, row, reading)
    # Once its type says what a row is, its sign only says whose books these are.
    if reading.type is not None:
        value = value.copy_sign(expected)
    other = "" if could_be(unit, currency) else unit.upper()
    found = format_money(value, other or currency)
    if value == expected and not other:
        return Match(situation, CheckResult.PRESENT, f"It is done for {found}, on line {row.line}.")
    scale = 10 ** get_currency_precision(currency)
    return Match(
        situation,
        CheckResult.DIFFERS,
        f"Line {row.line} has {found}, not {format_money(expected, currency)}.",
        is_off_by_unit=not other and (value == expected * scale or value * scale == expected),
    )


def _amount(situation: Situation, row: Row, reading: Reading) -> tuple[Decimal, str]:
    assert reading.amount is not None
    cell = row[reading.amount]
    try:
        amount = read_amount(cell, reading.decimal_mark)
    except ValueError as error:
        raise Invalid("amount", f"Line {row.line}: “{cell[:60]}” {error}") from None
    unit = _currency(row, reading, situation.transaction.amount_currency) or amount.unit
    if unit.isalpha() and not could_be(amount.unit, unit.upper()):
        raise Invalid("currency", f"Line {row.line}: “{cell}” is not in {unit}, as its currency column says.")
    if not reading.in_minor_units:
        return amount.value, unit
    if amount.value != amount.value.to_integral_value():
        raise Invalid("unit", f"Line {row.line}: “{cell}” has decimals, so these amounts are not in cents.")
    return amount.value.scaleb(-get_currency_precision(situation.transaction.amount_currency)), unit


def _currency(row: Row, reading: Reading, expected: str) -> str:
    cell = "" if reading.currency is None else row[reading.currency]
    try:
        return expected if cell.upper() == expected else read_currency(cell)
    except ValueError as error:
        raise Invalid("currency", f"Line {row.line}: “{cell[:60]}” {error}") from None


def _in_time(found: Match, reading: Reading) -> Match:
    situation, at = found.situation, reading.exported_at
    writes = situation.failed.step.writes
    if found.result == CheckResult.INCONCLUSIVE:
        return found
    if situation.remediation and situation.remediation.holds_things_up:
        return _unknown(
            situation, f"A {situation.remediation.kind} is under way, which the export cannot show."
        )
    if writes and at < max(attempt.at for attempt in writes):
        return _unknown(situation, "The export is older than its last attempt.")
    settled_at = situation.failed.settled_at()
    if found.result == CheckResult.ABSENT and settled_at and at < settled_at:
        after = timezone.localtime(settled_at)
        return _unknown(
            situation, f"It could still have landed. Only an export after {after:%H:%M:%S} can tell."
        )
    return found


def _unknown(situation: Situation, why: str) -> Match:
    return Match(situation, CheckResult.INCONCLUSIVE, why)


def _lines(rows: list[Row]) -> str:
    return f"line{'s' * (len(rows) > 1)} {listed([str(line) for line in sorted(row.line for row in rows)])}"
