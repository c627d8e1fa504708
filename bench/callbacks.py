"""Measures the time from sending a decision until its callback reaches the agent."""

import json
import queue
import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile

from bench.intake import flood, loose_ends
from bench.samples import QUEUES, Team, handoff
from bench.site import Caller, Site
from harness.loopback import Answer, Request, serving

_PAUSE = 0.1


def measure(site: Site, team: Team, *, decisions: int, flood_seconds: int) -> tuple[list[float], list[float]]:
    """Return the delays in seconds: first on an idle server, then during a flood of handoffs."""
    received: queue.Queue[tuple[str, float]] = queue.Queue()

    def receive(request: Request) -> Answer:
        received.put((json.loads(request.body)["data"].get("id"), time.perf_counter()))
        return 204, {}, b""

    with serving(receive) as url, ThreadPoolExecutor(1) as pool:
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
