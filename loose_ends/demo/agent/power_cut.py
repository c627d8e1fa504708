"""A power cut at the agent's machine: its process dies at once, and stays away until it has been missed."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import requests

_LONGEST_OUTAGE_SECONDS = 60


def cut(transaction_id: str) -> None:
    (Path(os.environ["POWER_CUTS"]) / f"{transaction_id}.power-cut").touch()
    os.kill(os.getpid(), signal.SIGKILL)


def wait_until_restored() -> None:
    """The demo restarts a dead part at once, and the guard would then finish the order by itself."""
    for note in Path(os.environ["POWER_CUTS"]).glob("*.power-cut"):
        while time.time() < note.stat().st_mtime + _LONGEST_OUTAGE_SECONDS and not _is_escalated(note.stem):
            time.sleep(0.5)
        note.unlink()


def _is_escalated(transaction_id: str) -> bool:
    url = f"{os.environ['LOOSE_ENDS_URL']}/api/v1/transactions/{transaction_id}"
    headers = {"Authorization": f"Bearer {os.environ['CHECKOUT_TOKEN']}"}
    with suppress(requests.RequestException):
        return bool(requests.get(url, headers=headers, timeout=10).json().get("escalations"))
    return False
