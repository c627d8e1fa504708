"""Where callbacks arrive, and how an agent misbehaves on getting one."""

import json
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from random import Random

from drill.shop import Shop
from harness import loopback

# None is no answer at all: the connection stays open until the caller gives up.
Answer = tuple[int, bytes] | None
Respond = Callable[[bytes, Mapping[str, str]], Answer]

_MANNERS = {"well": 78, "slowly": 8, "500": 5, "500 after acting": 5, "never": 2, "never after acting": 2}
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
    """Misbehaves at most once for each order, so that every order can end."""

    def misbehave(body: bytes, headers: Mapping[str, str]) -> Answer:
        callback = json.loads(body)["data"]
        key = callback["key"]
        random = Random(f"{seed} {key}")
        [manner] = random.choices(list(_MANNERS), list(_MANNERS.values()))
        # An instruction to look is harmless, so a pushed agent saves its manner for one that writes.
        if manner == "well" or callback.get("run") == [] or not shop.first_time(key, f"answered: {manner}"):
            return respond(body, headers)
        if manner == "slowly":
            time.sleep(_SLOW_SECONDS)
            return respond(body, headers)
        if manner.endswith("acting"):
            respond(body, headers)
        return (500, b"") if manner.startswith("500") else None

    return misbehave
