"""The agent's calls to the shop, whose address is in SHOP_URL."""

import os
from typing import Any

import requests

# The shop's guarantees: how late a write can take effect, and how far each provider's reads may lag.
SETTLE_SECONDS = 2
LAG_SECONDS = {"cards": 0, "gateway": 0, "wallets": 15}

# A check that finds nothing counts as proof from 5 seconds after the settle time. A check that times out
# takes longer than that, so the first check that a reviewer requests is conclusive.
TIMEOUT = SETTLE_SECONDS + 5.25


def get(path: str) -> Any:
    """Return the shop's JSON. Raise on any failure, so that it is never mistaken for "nothing found"."""
    try:
        response = requests.get(os.environ["SHOP_URL"] + path, timeout=TIMEOUT)
    except requests.Timeout:
        raise TimeoutError(f"No answer to GET {path} in {TIMEOUT:.0f} seconds.") from None
    response.raise_for_status()
    return response.json()


def post(path: str, body: Any = None) -> Any:
    """Return the new record, or the error response, from which the guard tells if a write is possible."""
    response = requests.post(os.environ["SHOP_URL"] + path, json=body, timeout=TIMEOUT)
    return response.json() if response.ok else response
