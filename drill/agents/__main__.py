"""python -m drill.agents FOLDER NAME: runs one agent until it is killed."""

import json
import logging
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from drill.agents import payout
from drill.agents.callbacks import Respond, receiving, unreliable
from drill.agents.checkout import guard_checkout
from drill.orders import Agent, Order
from drill.shop import Shop
from loose_ends_client import LooseEnds

_ORDERS_AT_ONCE = 4
_TIMEOUT = 6


def main(folder: Path, agent: Agent, stack: ExitStack) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    settings, shop = json.loads((folder / f"{agent}.json").read_text()), Shop(folder)
    replicas = [
        LooseEnds(
            url, settings["token"], journal=folder / "journals" / f"{agent}-{number}.db", timeout=_TIMEOUT
        )
        for number, url in enumerate(settings["urls"])
    ]
    first, secret = replicas[0], settings["signing_secret"]
    begin = (
        guard_checkout(first, shop) if agent.is_guarded else partial(payout.pay_and_hand_over, first, shop)
    )

    if agent == Agent.POLLING:
        threading.Thread(target=first.poll_forever, kwargs={"interval": 1}, daemon=True).start()
    else:
        respond: Respond
        if agent == Agent.CALLED:
            receiver = first.receiver(secret)
            respond = lambda body, headers: (receiver.handle(body, headers), b"")  # noqa: E731
        else:
            respond = (
                payout.twins(replicas, shop, secret) if agent == Agent.TWINS else payout.pushed(shop, secret)
            )
        stack.enter_context(receiving(settings["port"], unreliable(respond, shop, settings["seed"])))
        for replica in replicas:
            threading.Thread(target=_keep_recovering, args=[replica], daemon=True).start()
    _take_orders(shop, agent, begin)


def _keep_recovering(loose_ends: LooseEnds) -> None:
    while True:
        loose_ends.recover()
        time.sleep(2)


def _take_orders(shop: Shop, agent: Agent, begin: Callable[[str], object]) -> None:
    def work(order: Order) -> None:
        try:
            begin(order.key)
        except Exception:
            logging.exception("%s stays waiting", order.key)
        else:
            shop.mark_done(order)

    taken: set[str] = set()
    with ThreadPoolExecutor(_ORDERS_AT_ONCE) as pool:
        while True:
            for order in shop.waiting():
                if order.agent == agent and order.key not in taken:
                    taken.add(order.key)
                    pool.submit(work, order)
            time.sleep(0.2)


if __name__ == "__main__":
    with ExitStack() as stack:
        main(Path(sys.argv[1]), Agent(sys.argv[2]), stack)
