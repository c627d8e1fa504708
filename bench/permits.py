"""Measures a permit and its result, beside one handoff, and makes the transactions that `fill` copies."""

import secrets
import statistics
import time
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

from bench.samples import FIRST_ORDER, Team, handoff
from bench.site import Caller, Site

_SAMPLES = 40
_WARM_UP = 30


def permit_request(order: int) -> dict[str, Any]:
    """Return the example's transaction as an agent knows it before the charge, which touches the order."""
    transaction = handoff(order)["transaction"]
    _, charge = transaction.pop("steps")
    del transaction["expectations"], charge["attempts"], charge["checks"]
    charge["idempotency"]["expires_at"] = time.time() + 86400
    runner = secrets.token_hex(16)
    return {"transaction": transaction, "step": charge, "runner": runner, "touches": [f"order:{order}"]}


def _charge(agent: Caller, request: dict[str, Any]) -> None:
    permit = agent("POST", "/permits", request)
    result = {"outcome": "succeeded", "status_code": 201, "response": {"id": f"ch_{request['runner']}"}}
    agent("POST", f"/permits/{permit['id']}/result", result)


def add_samples(site: Site, team: Team) -> None:
    agents = [Caller(site.url, each["token"]) for each in team.agents]
    for number in range(_SAMPLES):
        agent, order = agents[number % len(agents)], FIRST_ORDER + number
        if number % 10:
            _charge(agent, permit_request(order))
        else:
            agent("POST", "/escalations", handoff(order))


def charges(site: Site, team: Team) -> Iterator[float]:
    """Yield the seconds that each new order's permit and result take together."""
    agent = Caller(site.url, team.agents[0]["token"])
    return _timings(permit_request, lambda request: _charge(agent, request))


def handoffs(site: Site, team: Team) -> Iterator[float]:
    agent = Caller(site.url, team.agents[1]["token"])
    return _timings(handoff, lambda body: agent("POST", "/escalations", body))


def _timings(body_for: Callable[[int], Any], send: Callable[[Any], object]) -> Iterator[float]:
    # The numbers come from the clock, because a kept database has the orders of earlier runs.
    for order in count(time.time_ns() // 1000):
        body, started = body_for(order), time.perf_counter()
        send(body)
        yield time.perf_counter() - started


def medians(*timings: Iterator[float], rounds: int) -> list[float]:
    """Return each one's median in milliseconds. They take turns, so that other load affects all alike."""
    measured = [[next(each) for each in timings] for _ in range(_WARM_UP + rounds)]
    return [statistics.median(column) * 1000 for column in zip(*measured[_WARM_UP:], strict=True)]
