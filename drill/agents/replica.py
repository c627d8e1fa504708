"""A replica for `harness.replicas`. Its journal and its claims are set by the client's variables."""

import logging
import os
import threading
import time

import requests

from loose_ends_client import Budget, Call, LooseEnds, LooseEndsError, Transaction

_ORDERS_AT_ONCE = 6


def main(shop: str) -> None:
    loose_ends = LooseEnds()

    @loose_ends.transaction("{order}")
    def checkout(tx: Transaction, order: str) -> None:
        def write(call: Call) -> object:
            return requests.post(f"{shop}/orders/{order}/{call.step}", timeout=call.timeout)

        def find(call: Call) -> object:
            return requests.get(f"{shop}/orders/{order}/{call.step}", timeout=call.timeout).json()

        tx.intent, tx.budget = f"{order} is paid once.", Budget(seconds=7)
        tx.step("charge", write, check=find, timeout=3, settle_seconds=0)
        tx.step("receipt", write, check=find, timeout=3, settle_seconds=0, irreversible=True)

    def is_settled(order: str) -> bool:
        try:
            escalation = checkout(order).escalation
        except LooseEndsError as error:
            logging.warning("%s: %s", order, error)
            return False
        # A handoff that is only on this disk would be lost with it, so the job has to come again.
        return escalation is None or escalation.state != "unsent"

    def work() -> None:
        while True:
            job = requests.post(f"{shop}/jobs", timeout=60)
            order = job.json()["order"] if job.status_code == 200 else None
            if not (is_done := order and is_settled(order)):
                time.sleep(0.5)
            if order:
                requests.post(f"{shop}/jobs/{order}/{'done' if is_done else 'failed'}", timeout=60)

    def die(failure: threading.ExceptHookArgs) -> None:
        logging.error("A thread failed", exc_info=failure.exc_value)
        os._exit(1)

    threading.excepthook = die
    for _ in range(_ORDERS_AT_ONCE):
        threading.Thread(target=work, daemon=True).start()
    threading.Event().wait()


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    main(os.environ["SHOP_URL"])
