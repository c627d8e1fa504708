"""The time from sending a decision until its callback reaches the agent."""

import json
import queue
import secrets
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import takewhile

from bench.intake import flood, loose_ends
from bench.samples import QUEUES, Team, handoff
from bench.site import Caller, Site

_PAUSE = 0.1


def measure(site: Site, team: Team, *, decisions: int, flood_seconds: int) -> tuple[list[float], list[float]]:
    """Seconds for each decision when idle, and for each made during a flood of handoffs."""
    with _agent() as (url, received), ThreadPoolExecutor(1) as pool:
        name = f"listener-{secrets.token_hex(4)}"
        agent = Caller(
            site.url, site.add("agent", name, "--queue", QUEUES[0], "--callback-url", url)["token"]
        )
        person = Caller(site.url, team.manager["token"])
        enough = decisions + int(flood_seconds / _PAUSE)
        waiting = [
            agent("POST", "/escalations", handoff(f"{name}-{number}"))["id"] for number in range(enough)
        ]

        def decide(escalation: str) -> float:
            time.sleep(_PAUSE)
            sent = time.perf_counter()
            decided = person(
                "POST", f"/escalations/{escalation}/remediations", {"kind": "verify", "revision": 1}
            )
            while (callback := received.get(timeout=120))[0] != decided["id"]:
                pass
            return callback[1] - sent

        idle = [decide(escalation) for escalation in waiting[:decisions]]
        flooding = pool.submit(flood, loose_ends(site, team), site.folder, flood_seconds)
        flooded = [decide(each) for each in takewhile(lambda _: not flooding.done(), waiting[decisions:])]
        flooding.result()
    return idle, flooded


@contextmanager
def _agent() -> Iterator[tuple[str, queue.Queue[tuple[str, float]]]]:
    received: queue.Queue[tuple[str, float]] = queue.Queue()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            received.put((message["data"].get("id"), time.perf_counter()))
            self.send_response_only(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{listener.server_port}/", received
        finally:
            listener.shutdown()
