"""Receives callbacks, and makes an agent answer some of them slowly, with an error, or never."""

import json
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from random import Random

from drill.shop import Shop
from harness import loopback

# The status and body. None means no answer: the connection stays open until the caller gives up.
Answer = tuple[int, bytes] | None
Respond = Callable[[bytes, Mapping[str, str]], Answer]

_BEHAVIOURS = {"well": 78, "slowly": 8, "500": 5, "500 after acting": 5, "never": 2, "never after acting": 2}
_SLOW_SECONDS = 2


def receiving(port: int, respond: Respond) -> AbstractContextManager[str]:
    """Serve callbacks on the port for the length of the block."""

    def answer(request: loopback.Request) -> loopback.Answer:
        if answered := respond(request.body, {name.lower(): text for name, text in request.headers.items()}):
            return answered[0], {}, answered[1]
        with suppress(ConnectionError):
            request.rfile.read()
        return None

    return loopback.serving(answer, port)


def unreliable(respond: Respond, shop: Shop, seed: int) -> Respond:
    """Wrap `respond` so that it misbehaves, at most once for each order so that every order can finish."""

    def misbehave(body: bytes, headers: Mapping[str, str]) -> Answer:
        callback = json.loads(body)["data"]
        key = callback["key"]
        random = Random(f"{seed} {key}")
        [how] = random.choices(list(_BEHAVIOURS), list(_BEHAVIOURS.values()))
        # A check is harmless, so a pushed agent misbehaves only on an instruction that writes.
        if how == "well" or callback.get("run") == [] or not shop.first_time(key, f"answered: {how}"):
            return respond(body, headers)
        if how == "slowly":
            time.sleep(_SLOW_SECONDS)
            return respond(body, headers)
        if how.endswith("acting"):
            respond(body, headers)
        return (500, b"") if how.startswith("500") else None

    return misbehave
