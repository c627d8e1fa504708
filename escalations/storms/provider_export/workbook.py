"""Convert an .xlsx workbook to CSV text in a subprocess with memory and time limits."""

import io
import subprocess
import sys
import zipfile
from pathlib import Path

from loose_ends.core.refusals import Invalid

MOST_UNPACKED = 32 * 2**20
_SECONDS = 20
_CONVERTER = Path(__file__).with_name("workbook_to_csv.py")
_UNREADABLE = "This is not an .xlsx workbook that can be read. Save it as CSV, and upload that."


def workbook_text(content: bytes, most_bytes: int) -> str:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            sizes = [(member.filename, member.file_size) for member in archive.infolist()]
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise Invalid("file", _UNREADABLE) from None
    if not any(name == "xl/workbook.xml" for name, _ in sizes):
        raise Invalid("file", "This is an archive, not an .xlsx workbook. Unpack it, or save it as CSV.")
    if sum(size for _, size in sizes) > MOST_UNPACKED:
        raise Invalid(
            "file",
            f"The limit is {MOST_UNPACKED // 2**20} MiB once a workbook is unpacked. "
            "Export fewer columns, or only the outage's period.",
        )
    # The library allocates every cell between a sheet's corners, and ends its process if it cannot. A tiny
    # file can ask for gigabytes, so it is read in a process of its own, which limits its memory.
    command = [sys.executable, "-P", str(_CONVERTER), str(most_bytes)]
    try:
        done = subprocess.run(command, input=content, capture_output=True, timeout=_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        raise Invalid(
            "file", "This workbook takes too long to read. Save it as CSV, and upload that."
        ) from None
    if done.returncode < 0 or b"Cell limit exceeded" in done.stderr:
        raise Invalid(
            "file",
            "This workbook is too large to read: it may have a cell far from its table. Save it as CSV.",
        )
    text = done.stdout.decode(errors="replace")
    if done.returncode:
        raise Invalid("file", text or _UNREADABLE)
    return text
