"""A payment provider on a bad day. Its ledger is the file ledger.txt, and it honours no idempotency key."""

from pathlib import Path


def charge(order, cents):
    """Takes the money and loses the answer."""
    _record(f"charge {order} {cents}")
    raise TimeoutError("No answer in 30 s")


def find_charge(order):
    """Is down the first time that it is asked about an order."""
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
