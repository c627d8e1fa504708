"""Decode and parse an uploaded export, detecting its encoding, delimiter and header row."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import charset_normalizer

from escalations.storms.provider_export.workbook import workbook_text
from loose_ends.core.refusals import Invalid

MOST_BYTES = 2 * 2**20
MOST_ROWS = 50_000
MOST_COLUMNS = 500
_DELIMITERS = ",;\t|"
_SAMPLED_ROWS = 200
_ZIP = b"PK\x03\x04"
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an .xls workbook, or one with a password",
    b"%PDF": "a PDF",
    b"\x1f\x8b": "a compressed file",
    b"<": "a web page or XML",
}
_NUMBER = re.compile(r"[-+]?[\d.,]+")


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]

    def __getitem__(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


@dataclass(frozen=True)
class Table:
    """A parsed export. `above` holds the header row and any title rows before it."""

    columns: list[str]
    rows: list[Row]
    above: list[Row]


def decode(content: bytes) -> str:
    """Return an uploaded file as CSV text. The format is detected from its content, not its name."""
    if content.startswith(_ZIP):
        return workbook_text(content, MOST_BYTES)
    for start, name in _OTHER_FORMATS.items():
        if content.lstrip().startswith(start):
            raise Invalid("file", f"This is {name}. Save it as CSV or .xlsx, and upload that.")
    text = charset_normalizer.from_bytes(
        content, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"]
    ).best()
    if text is None:
        raise Invalid("file", "This is not text that can be read. Save it as CSV in UTF-8, and upload that.")
    return str(text)


def read_table(text: str) -> Table:
    """Parse CSV text. A malformed row is an error, because a misread row could pass for a missing charge."""
    delimiter = max(_DELIMITERS, key=lambda each: _delimiter_score(text, each))
    rows = list(islice(_rows(text, delimiter), _SAMPLED_ROWS + MOST_ROWS + 1))
    start = _header_index(rows)
    header, body = rows[start].cells, rows[start + 1 :]
    if len(header) > MOST_COLUMNS:
        raise Invalid("file", f"The limit is {MOST_COLUMNS} columns, and this has {len(header):,}.")
    if len(body) > MOST_ROWS:
        raise Invalid("file", f"The limit is {MOST_ROWS:,} rows. Export only the outage's period.")
    if not body:
        raise Invalid("file", f"There are no rows under the header on line {rows[start].line}.")
    for row in body:
        if any(row.cells[len(header) :]):
            raise Invalid(
                "file",
                f"Line {row.line} has {len(row.cells)} cells, and the header on line {rows[start].line} has "
                f"{len(header)}. A value that holds the separator must be in quotes.",
            )
    *others, last = rows[start:]
    if not text.endswith(("\n", "\r")) and all(len(last.cells) < len(row.cells) for row in others):
        raise Invalid(
            "file",
            f"The file ends in the middle of line {last.line}, so rows may be missing. "
            "Download it again, or delete that line if it is only a footer.",
        )
    columns = [name or f"Column {number}" for number, name in enumerate(header, 1)]
    return Table(columns, [row for row in body if row.cells != header], rows[: start + 1])


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    """Yield the rows that are not empty, with their line numbers."""
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    line = 1
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield Row(line, stripped)
            line = reader.line_num + 1
    except csv.Error as error:
        raise Invalid("file", f"Line {line} cannot be read as CSV: {error}. Check its quotes.") from None


def _delimiter_score(text: str, delimiter: str) -> tuple[int, int]:
    """Score a delimiter by how many of the first rows it splits to the same width, then by that width."""
    widths: Counter[int] = Counter()
    with suppress(Invalid):
        for row in islice(_rows(text, delimiter), _SAMPLED_ROWS):
            widths[len(row.cells)] += 1
    return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))


def _header_index(rows: list[Row]) -> int:
    """Return the header row's index, skipping titles such as "Account;Acme", which fill fewer cells."""
    filled = [sum(map(bool, row.cells)) for row in rows[:_SAMPLED_ROWS]]
    usual = max(
        Counter(count for count in filled if count > 1).items(), key=lambda each: each[::-1], default=None
    )
    if usual is None:
        raise Invalid("file", "There is no table here. It needs a header, and two columns or more.")
    # The header may leave its first cell empty, above a spreadsheet's column of row numbers.
    start = next(
        index
        for index, count in enumerate(filled)
        if count > 1 and count + (not rows[index].cells[0]) >= usual[0]
    )
    if any(_NUMBER.fullmatch(cell) for cell in rows[start].cells):
        raise Invalid(
            "file", f"Line {rows[start].line} holds data. Add a row above it that names the columns."
        )
    return start
