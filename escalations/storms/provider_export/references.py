"""Look up an export's rows by reference, and detect when a missing row does not prove absence."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context

from escalations.domain.situation import Situation
from escalations.storms.provider_export.table import Row, Table
from loose_ends.core.refusals import Invalid

BY_KEY = "Idempotency key"
_TOKEN = re.compile(r"[^\W_]+")
_DIGITS = re.compile(r"\d+")
_NUMBER_OR_TIME = re.compile(r"[-+\d\s.,:/TZ]+(?:[AP]M|UTC)?")
_ROUNDED = re.compile(r"\d[.,]\d+e\+\d+")
# Spreadsheet wrappers: ="123" and '123 keep a number as text, and 123.00 is a formatted number.
_WRAPPED = re.compile(r"""="(.*)"|'(.*)|(\d+)[.,]0{1,2}""")
_SPREADSHEET_DIGITS = 15
_NUMBER = re.compile(r"\d{1,40}(?:\.\d{1,40})?")
_GROUPED = re.compile(r"[1-9]\d{0,2}([,. '])\d{3}(?:\1\d{3})*")


def references_of(situation: Situation) -> dict[str, list[str]]:
    """Return the values that a provider might know the failed step by, keyed by their label in the form.

    A step has several idempotency keys once a retry has needed a new one. The current key comes first.
    """
    transaction, escalation = situation.transaction, situation.escalation
    step = situation.evidence.steps[escalation.failed_step]
    keys = {*step.known_keys(), *(attempt.idempotency_key for attempt in step.attempts)}
    found = {f"Reference “{name}”": [str(value)] for name, value in transaction.references.items()}
    found |= {
        "Transaction id": [transaction.external_id],
        BY_KEY: [step.key, *sorted(keys - {step.key})],
        "Escalation key": [escalation.key],
    }
    return {name: given for name, values in found.items() if (given := [v for v in values if comparable(v)])}


def comparable(reference: str) -> str:
    """Normalise a reference for comparison, ignoring case, leading zeros and spreadsheet formatting."""
    text = unicodedata.normalize("NFKC", reference).strip().casefold().removeprefix("#")
    if _GROUPED.fullmatch(text):
        text = "".join(_DIGITS.findall(text))
    elif wrapped := _WRAPPED.fullmatch(text):
        text = "".join(filter(None, wrapped.groups()))
    return text.lstrip("0") or "0" if text.isdecimal() else text


def is_too_long_for_a_spreadsheet(reference: str) -> bool:
    return reference.isdecimal() and len(reference) > _SPREADSHEET_DIGITS


class Index:
    """An export's rows, indexed by the reference column and by other text that could be a reference."""

    def __init__(self, table: Table, column: int, amount_column: int | None) -> None:
        self._rows: dict[str, list[Row]] = defaultdict(list)
        self._lines_with: dict[str, set[int]] = defaultdict(set)
        for row in table.rows:
            reference = comparable(row[column])
            if _ROUNDED.fullmatch(reference):
                raise Invalid(
                    "reference",
                    f"Line {row.line}: a spreadsheet has rounded the reference to “{row[column][:40]}”. "
                    "Upload the file as the provider gave it.",
                )
            self._rows[reference].append(row)
        self._shapes = set(map(_shape, self._rows))
        # One long number that kept its last digits shows that no spreadsheet has cut them.
        self._is_intact = any(
            is_too_long_for_a_spreadsheet(each) and each[_SPREADSHEET_DIGITS:].strip("0")
            for each in self._rows
        )
        # Include the title and header rows, in case a payment was mistaken for one of them.
        for row in (*table.above, *table.rows):
            for term in _search_terms(row, column, amount_column):
                self._lines_with[term].add(row.line)

    def rows_of(self, reference: str) -> list[Row]:
        return self._rows.get(comparable(reference), [])

    def saved_forms(self, reference: str) -> set[str]:
        """Return the numbers that a spreadsheet could round the reference to. They may be real references."""
        reference = comparable(reference)
        if self._is_intact or not _NUMBER.fullmatch(reference):
            return set()
        contexts = (Context(_SPREADSHEET_DIGITS, rounding) for rounding in (ROUND_DOWN, ROUND_HALF_UP))
        return {f"{each.normalize(each.create_decimal(reference)):f}" for each in contexts} - {reference}

    def lookalikes(self, references: Iterable[str]) -> dict[str, str]:
        """Map each rounded form of these references to one reference that it could have come from."""
        return {form: reference for reference in references for form in self.saved_forms(reference)}

    def doubt_about(self, references: Sequence[str]) -> str:
        """Return why finding no successful row for a step's references proves nothing, or "" if it does."""
        own = {row.line for reference in references for row in self.rows_of(reference)}
        for reference in map(comparable, references):
            if others := self._lines_like(reference, own):
                return (
                    f"No done row has exactly this reference, but line {min(others)} has something like it."
                )
        if self._shapes.isdisjoint(_shape(comparable(each)) for each in references):
            return "Nothing in the reference column looks like this reference, so it may be the wrong column."
        return ""

    def _lines_like(self, reference: str, own: set[int]) -> set[int]:
        numbers = _DIGITS.findall(reference)
        forms = [[_bare(reference)], _TOKEN.findall(reference)]
        if len(numbers) == 1 and len(numbers[0]) > 2:
            forms.append(numbers)
        for terms in filter(None, forms):
            lines = sorted((self._lines_with.get(comparable(each), set()) for each in terms), key=len)
            if others := set.intersection(*lines) - own:
                return others
        return set()


def _search_terms(row: Row, column: int, amount_column: int | None) -> Iterator[str]:
    yield from _pieces(comparable(row[column]))
    for index, cell in enumerate(row.cells):
        if cell and index != amount_column:
            yield _bare(cell)
            if not _NUMBER_OR_TIME.fullmatch(cell):
                yield from map(comparable, _TOKEN.findall(cell))


def _bare(text: str) -> str:
    return comparable("".join(_TOKEN.findall(text)))


def _pieces(reference: str) -> list[str]:
    """Split "Order #1042" or "ORD1042" into words and its one number. Digits in a random id are ignored."""
    numbers = _DIGITS.findall(reference)
    return [
        comparable(each) for each in (*_TOKEN.findall(reference), *(numbers if len(numbers) == 1 else ()))
    ]


def _shape(reference: str) -> str:
    """Return a reference's pattern, which is the same for "order-1042" and "order-7", or two random ids."""
    if "@" in reference:
        return "@"
    return _TOKEN.sub(lambda token: _token_shape(token[0]), reference)


def _token_shape(token: str) -> str:
    if token.isdecimal():
        return "9"
    return token if token.isalpha() and len(token) < 12 else "*"
