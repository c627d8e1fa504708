"""The guarded agents' transaction: reserve stock, pay and send a receipt."""

import time
from collections.abc import Callable
from typing import Any

from drill.orders import SETTLE_SECONDS, Mishap
from drill.shop import Shop
from loose_ends_client import Budget, Call, LooseEnds, Transaction, Undo

_STEP_SECONDS = 4
_SILENCE_SECONDS = 2


def guard_checkout(loose_ends: LooseEnds, shop: Shop) -> Callable[[str], object]:
    @loose_ends.transaction("{key}")
    def checkout(tx: Transaction, key: str) -> None:
        order = shop.order(key)

        def write(kind: str, amount: int = 1) -> Callable[[Call], None]:
            return lambda call: shop.write(key, kind, amount, until=time.monotonic() + call.timeout)

        def find(kind: str) -> Callable[[Call], bool]:
            return lambda _: shop.total(key, kind) > 0

        def find_payment(_: Call) -> bool:
            if order.mishap == Mishap.ANSWER_LOST and shop.first_time(key, "checked"):
                raise TimeoutError("The shop did not answer.")
            return shop.total(key, "pay") > 0

        tx.intent, tx.amount = f"{key} is paid once.", (order.amount, "EUR")
        tx.budget = Budget(tries=1, seconds=0)
        tx.silence_seconds = _SILENCE_SECONDS if order.records_progress else None
        timing: dict[str, Any] = {"settle_seconds": SETTLE_SECONDS, "timeout": _STEP_SECONDS}
        release = Undo(write("release"), "Release", check=find("release"))
        tx.step("reserve", write("reserve"), check=find("reserve"), undo=release, **timing)
        tx.step(
            "pay",
            lambda call: shop.pay(order, until=time.monotonic() + call.timeout),
            check=find_payment,
            undo=Undo(write("refund", order.cents), "Refund", check=find("refund")),
            commit_point=True,
            needs_approval=order.mishap == Mishap.NEEDS_APPROVAL,
            **timing,
        )
        tx.step("receipt", write("receipt"), check=find("receipt"), irreversible=True, **timing)
        tx.expect("paid", order.cents, lambda: shop.total(key, "pay"), step="pay")

    return checkout
