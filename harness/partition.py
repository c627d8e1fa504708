"""A TCP proxy on 127.0.0.1 that can be cut, as a network partition cuts two machines apart."""

import selectors
import socket
import threading
import time
from collections import Counter
from contextlib import suppress
from itertools import cycle
from socketserver import BaseRequestHandler, ThreadingTCPServer

from harness.loopback import free_port

ANSWER_LOST, REQUEST_LOST, LATE = "answer lost", "request lost", "delivered late"
_CHUNK = 65536


class Link:
    """Carries connections to the port `target`.

    While it is cut, a caller gets neither an answer nor an error. In turn, a request arrives and its answer
    is lost, is itself lost, or arrives when the cut ends, as TCP's retransmissions do.
    """

    def __init__(self, target: int) -> None:
        self.port, self._target = free_port(), target
        self.url = f"http://127.0.0.1:{self.port}"
        self.happened: Counter[str] = Counter()
        self._fates, self._cut_until = cycle([ANSWER_LOST, REQUEST_LOST, LATE]), 0.0
        self._server: _Server | None = None

    @property
    def is_cut(self) -> bool:
        return time.monotonic() < self._cut_until

    def cut(self, seconds: float) -> None:
        self._cut_until = time.monotonic() + seconds

    def start(self) -> None:
        self._server = _Server(("127.0.0.1", self.port), _Connection)
        self._server.link = self
        threading.Thread(target=self._server.serve_forever, args=[0.1], daemon=True).start()

    def kill(self) -> None:
        """Refuse new connections, as the target would if it were killed."""
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    def carry(self, caller: socket.socket) -> None:
        fate = next(self._fates) if self.is_cut else None
        if fate == REQUEST_LOST:
            self._drop(caller, fate)
            return
        if fate == LATE:
            self.happened[fate] += 1
            while self.is_cut:
                time.sleep(0.1)
        with (
            socket.create_connection(("127.0.0.1", self._target)) as target,
            selectors.PollSelector() as ends,
        ):
            for end in (caller, target):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                ends.register(end, selectors.EVENT_READ)
            while True:
                if ends.select()[0][0].fileobj is caller:
                    if data := caller.recv(_CHUNK):
                        target.sendall(data)
                    elif fate == LATE:
                        ends.unregister(caller)  # The caller has given up, and the target still acts.
                    else:
                        return
                elif fate == ANSWER_LOST or self.is_cut:
                    self._drop(caller, ANSWER_LOST)
                    return
                elif (data := target.recv(_CHUNK)) and caller in ends.get_map():
                    caller.sendall(data)
                else:
                    return

    def _drop(self, caller: socket.socket, fate: str) -> None:
        self.happened[fate] += 1
        while caller.recv(_CHUNK):
            pass


class _Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 256
    link: Link


class _Connection(BaseRequestHandler):
    server: _Server

    def handle(self) -> None:
        with suppress(OSError):
            self.server.link.carry(self.request)
