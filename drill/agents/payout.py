"""The unguarded agents' payment. They retry without a check, so only the server prevents a double payment."""

import json
import math
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from standardwebhooks import Webhook

from drill.agents.callbacks import Answer, Respond
from drill.orders import SETTLE_SECONDS
from drill.shop import Shop
from loose_ends_client import Instruction, LooseEnds, NotSent


def pay_and_hand_over(loose_ends: LooseEnds, shop: Shop, key: str) -> None:
    order = shop.order(key)
    if shop.first_time(key, "begun"):
        with suppress(TimeoutError):
            shop.pay(order, until=math.inf)
    transaction = {
        "amount": {"value": order.amount, "currency": "EUR"},
        "steps": [{"id": "pay", "settle_seconds": SETTLE_SECONDS}],
        "expectations": [{"id": "paid", "step": "pay", "expected": order.cents}],
    }
    loose_ends.escalate(key, f"The payout of {key} is in doubt", transaction=transaction)


def twins(replicas: Sequence[LooseEnds], shop: Shop, secret: str) -> Respond:
    """Return a callback handler that gives each callback to all the replicas at once."""

    def carry_out(given: Instruction) -> dict[str, Any]:
        return _carry_out(shop, given.id, given.key, bool(given.run), given.act_before)

    receivers = [replica.receiver(secret) for replica in replicas]
    for replica in replicas:
        replica.on_remediation(carry_out)

    def respond(body: bytes, headers: Mapping[str, str]) -> Answer:
        with ThreadPoolExecutor(len(receivers)) as pool:
            return min(pool.map(lambda receiver: receiver.handle(body, headers), receivers)), b""

    return respond


def pushed(shop: Shop, secret: str) -> Respond:
    def respond(body: bytes, headers: Mapping[str, str]) -> Answer:
        callback = Webhook(secret).verify(body, dict(headers))
        if callback["type"] != "remediation.started":
            return 200, b""
        given = callback["data"]
        act_before = datetime.fromisoformat(given["act_before"])
        result = _carry_out(shop, given["id"], given["key"], bool(given["run"]), act_before)
        return 200, json.dumps(result).encode()

    return respond


def _carry_out(shop: Shop, remediation_id: str, key: str, pays: bool, act_before: datetime) -> dict[str, Any]:
    shop.note_run(remediation_id, key)
    attempts = []
    if pays:
        try:
            shop.pay(shop.order(key), until=time.monotonic() + act_before.timestamp() - time.time())
            outcome = "succeeded"
        except (TimeoutError, NotSent) as error:
            outcome = "not_sent" if isinstance(error, NotSent) else "timeout"
        attempts.append({"at": _now(), "outcome": outcome})
    at, paid = _now(), shop.total(key, "pay")
    check = {"at": at, "method": "record_read", "result": "present" if paid else "absent"}
    return {
        "outcome": "succeeded" if all(each["outcome"] == "succeeded" for each in attempts) else "failed",
        "steps": [{"id": "pay", "attempts": attempts, "checks": [check]}],
        "expectations": [{"id": "paid", "observed": paid, "observed_at": at}],
    }


def _now() -> str:
    return datetime.now(UTC).isoformat()
