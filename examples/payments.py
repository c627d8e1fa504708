"""An unreliable payment provider for checkout.py. Its ledger is the file ledger.txt."""

from pathlib import Path

LEDGER = Path("ledger.txt")


def charge(order, cents):
    """Take the money, then time out."""
    _record(f"charged {order} {cents}")
    raise TimeoutError("No answer in 30 s")


def find(order):
    return LEDGER.exists() and f"charged {order} " in LEDGER.read_text()


def send_receipt(order):
    """Send the receipt, then fail. There is no way to check whether a receipt was sent."""
    _record(f"sent the receipt for {order}")
    raise ConnectionResetError("The mail server hung up")


def _record(line):
    with LEDGER.open("a") as ledger:
        print(line, file=ledger)
