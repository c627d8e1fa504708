"""A script that reads a workbook from standard input and prints its table as CSV.

Its argument is the maximum size of the output in bytes. On failure it prints a message for the reviewer.
"""

import csv
import io
import resource
import sys
from contextlib import suppress

from python_calamine import CalamineWorkbook, SheetTypeEnum

_MOST_MEMORY = 512 * 2**20


class Refused(Exception):
    pass


def convert(content: bytes, most_bytes: int) -> bytes:
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    names = [each.name for each in workbook.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    tables = [sheet for sheet in map(workbook.get_sheet_by_name, names) if sheet.width > 1]
    if len(tables) > 1:
        # Reading only one sheet could make the payments on another look missing.
        raise Refused(
            f"This workbook has tables on several sheets, such as “{tables[0].name[:40]}” and "
            f"“{tables[1].name[:40]}”. Put every payment on one sheet, and delete the others."
        )
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in tables[0].to_python(skip_empty_area=False) if tables else ():
        writer.writerow(map(_cell, row))
        if text.tell() > most_bytes:
            raise Refused(
                f"The limit is {most_bytes // 2**20} MiB, and this workbook holds more text than that. "
                "Export fewer columns, or only the outage's period."
            )
    return text.getvalue().encode()


def _cell(value: object) -> str:
    if isinstance(value, float):
        # A float holds whole numbers exactly up to 2**53, and otherwise 15 digits.
        return str(int(value)) if value.is_integer() and abs(value) <= 2**53 else f"{value:.15g}"
    # On one line, so that the lines in messages are the sheet's row numbers.
    return " ".join(str(value).splitlines())


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_AS, (_MOST_MEMORY, _MOST_MEMORY))
    try:
        sys.stdout.buffer.write(convert(sys.stdin.buffer.read(), int(sys.argv[1])))
    except Refused as refusal:
        sys.stdout.buffer.write(str(refusal).encode())
        sys.exit(1)
