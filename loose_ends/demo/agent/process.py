"""The agent's process: it takes jobs from the shop, and decisions from Loose Ends by signed callback.

Each workflow is registered as a separate agent, so that its escalations go to their own queue. The process
reads LOOSE_ENDS_URL, SHOP_URL and POWER_CUTS, and for each workflow a pair such as CHECKOUT_TOKEN and
CHECKOUT_SIGNING_SECRET.
"""

import logging
import os
import threading
import time
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server
from wsgiref.types import StartResponse, WSGIEnvironment

import requests

from loose_ends.demo.agent import power_cut, shop
from loose_ends.demo.agent.checkout import checkout
from loose_ends.demo.agent.refund import refund
from loose_ends_client import LooseEnds

logger = logging.getLogger(__name__)

_WORKFLOWS = {"checkout": ("order-{order[number]}", checkout), "refund": ("refund-{order[number]}", refund)}
_JOBS_AT_ONCE = 32


class Workflow:
    def __init__(self, name: str, journals: Path) -> None:
        self._name, (transaction_id, declare) = name, _WORKFLOWS[name]
        self.loose_ends = LooseEnds(
            token=os.environ[f"{name.upper()}_TOKEN"], journal=journals / f"{name}.db"
        )
        self.receiver = self.loose_ends.receiver(os.environ[f"{name.upper()}_SIGNING_SECRET"])
        self._guarded = self.loose_ends.transaction(transaction_id)(declare)

    def do(self, order: dict[str, Any]) -> None:
        """Run one job and report its outcome. The shop offers it again until then, and the guard resumes."""
        try:
            outcome = self._guarded(order)
            if not (outcome.escalation and outcome.escalation.state == "unsent"):
                shop.post(f"/orders/{order['number']}/jobs/{self._name}", {"status": outcome.status})
                return
        except requests.ConnectionError:
            logger.warning("The shop did not hear how order %s ended.", order["number"])
        except Exception:
            logger.exception("The %s of order %s will be tried again.", self._name, order["number"])
        time.sleep(2)


def run(journals: Path, port: int) -> None:
    workflows = {name: Workflow(name, journals) for name in _WORKFLOWS}
    _wait_for(f"{os.environ['LOOSE_ENDS_URL']}/healthz")
    _wait_for(os.environ["SHOP_URL"])
    power_cut.wait_until_restored()
    threading.Thread(target=_receive_callbacks, args=[workflows, port], daemon=True).start()
    threading.Thread(target=_keep_recovering, args=[workflows.values()], daemon=True).start()
    pool = ThreadPoolExecutor(_JOBS_AT_ONCE)
    running: dict[tuple[str, int], Future[None]] = {}
    try:
        while True:
            running = {key: future for key, future in running.items() if not future.done()}
            with suppress(requests.RequestException):
                for job in shop.post("/jobs/take"):
                    if (key := (job["kind"], job["order"]["number"])) not in running:
                        running[key] = pool.submit(workflows[job["kind"]].do, job["order"])
            time.sleep(0.5)
    finally:
        pool.shutdown(cancel_futures=True)


def _wait_for(url: str) -> None:
    while True:
        with suppress(requests.RequestException):
            requests.get(url, timeout=10)
            return
        time.sleep(0.1)


def _keep_recovering(workflows: Iterable[Workflow]) -> None:
    """Every few seconds, report remediations that a crash interrupted and send unsent journal entries."""
    while True:
        for workflow in workflows:
            workflow.loose_ends.recover()
        time.sleep(5)


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True
    request_queue_size = 128


class _QuietHandler(WSGIRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, because Loose Ends records every callback on the timeline."""


def _receive_callbacks(workflows: dict[str, Workflow], port: int) -> None:
    def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if workflow := workflows.get(environ["PATH_INFO"].strip("/")):
            return workflow.receiver.wsgi(environ, start_response)
        start_response("404 Not Found", [])
        return []

    make_server("127.0.0.1", port, application, _Server, _QuietHandler).serve_forever()
