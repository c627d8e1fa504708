"""Where callbacks arrive, and how an agent misbehaves on getting one."""

import json
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random
from typing import Any

from drill.shop import Shop

# None is no answer at all: the connection stays open until the caller gives up.
Answer = tuple[int, bytes] | None
Respond = Callable[[bytes, Mapping[str, str]], Answer]

_MANNERS = {"well": 78, "slowly": 8, "500": 5, "500 after acting": 5, "never": 2, "never after acting": 2}
_SLOW_SECONDS = 2


class Door(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, port: int, respond: Respond) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.respond = respond
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Door

    def do_POST(self) -> None:
        with suppress(ConnectionError):
            length = int(self.headers["Content-Length"])
            if len(body := self.rfile.read(length)) < length:
                return
            answer = self.server.respond(body, {name.lower(): text for name, text in self.headers.items()})
            if answer is None:
                self.rfile.read()
                return
            self.send_response(answer[0])
            self.send_header("Content-Length", str(len(answer[1])))
            self.end_headers()
            self.wfile.write(answer[1])

    def log_message(self, format: str, *args: Any) -> None:
        pass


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
