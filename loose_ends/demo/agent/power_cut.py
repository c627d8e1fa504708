"""A simulated power cut: the agent's process is killed, and resumes only after it is found overdue."""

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
    """Wait until each interrupted order is escalated. Otherwise the restarted agent would just finish it."""
    for marker in Path(os.environ["POWER_CUTS"]).glob("*.power-cut"):
        while time.time() < marker.stat().st_mtime + _LONGEST_OUTAGE_SECONDS and not _is_escalated(
            marker.stem
        ):
            time.sleep(0.5)
        marker.unlink()


def _is_escalated(transaction_id: str) -> bool:
    url = f"{os.environ['LOOSE_ENDS_URL']}/api/v1/transactions/{transaction_id}"
    headers = {"Authorization": f"Bearer {os.environ['CHECKOUT_TOKEN']}"}
    with suppress(requests.RequestException):
        return bool(requests.get(url, headers=headers, timeout=10).json().get("escalations"))
    return False
