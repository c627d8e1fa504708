"""The agent's calls to the shop, whose address is in SHOP_URL."""

import os
from typing import Any

import requests

# From the shop's terms: how late a write can still land, and how far each provider's reads may trail.
SETTLE_SECONDS = 2
LAG_SECONDS = {"cards": 0, "wallets": 15}

# Finding nothing is proof from 5 seconds after the settle time. A look that stalls outlasts that, so
# whoever gets the handoff can settle it with their first look.
TIMEOUT = SETTLE_SECONDS + 5.25


def get(path: str) -> Any:
    """Raises unless the shop answers properly, so that a failure is never taken for "nothing found"."""
    try:
        response = requests.get(os.environ["SHOP_URL"] + path, timeout=TIMEOUT)
    except requests.Timeout:
        raise TimeoutError(f"No answer to GET {path} in {TIMEOUT:.0f} seconds.") from None
    response.raise_for_status()
    return response.json()


def post(path: str, body: Any = None) -> Any:
    """The new record, or the failed response, from which the guard tells whether it may have written."""
    response = requests.post(os.environ["SHOP_URL"] + path, json=body, timeout=TIMEOUT)
    return response.json() if response.ok else response
