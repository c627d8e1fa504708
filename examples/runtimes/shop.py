"""An unreliable payment provider that ignores idempotency keys. Its ledger is the file ledger.txt."""

from pathlib import Path


def charge(order, cents):
    """Take the money, then time out."""
    _record(f"charge {order} {cents}")
    raise TimeoutError("No answer in 30 s")


def find_charge(order):
    """Return the order's charge, if any. The first lookup of each order fails."""
    asked = Path("lookups.txt")
    is_first = order not in _lines(asked)
    _record(order, asked)
    if is_first:
        raise ConnectionError("The lookup service is down")
    found = any(line.startswith(f"charge {order} ") for line in _lines(Path("ledger.txt")))
    return {"id": f"ch_{order}"} if found else None


def refund(order, cents):
    _record(f"refund {order} {cents}")
    return {"id": f"re_{order}", "cents": cents}


def _lines(file):
    return file.read_text().splitlines() if file.exists() else []


def _record(line, file=Path("ledger.txt")):
    with file.open("a") as opened:
        print(line, file=opened)
