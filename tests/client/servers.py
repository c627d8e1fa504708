"""Loopback servers that answer as a test tells them to."""

import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import requests

from tests.support.installation import wait_until


@contextmanager
def serving(answer, port=0):
    """`answer(request)` returns (status, headers, body), or None to hang up without a word."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if (answered := answer(self)) is None:
                return
            status, headers, body = answered
            with suppress(ConnectionError):
                self.send_response_only(status)
                for name, value in {**headers, "Content-Length": len(body)}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

        def do_POST(self):
            self.do_GET()

        def do_PUT(self):
            self.do_GET()

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def forward(request, url):
    headers = {name: value for name, value in request.headers.items() if name.lower() != "host"}
    response = requests.request(
        request.command, url + request.path, data=request.body, headers=headers, timeout=60
    )
    kept = {name: response.headers[name] for name in ("Content-Type", "Date") if name in response.headers}
    return response.status_code, kept, response.content


@contextmanager
def running(*arguments, port=None, **options):
    """Python in a process of its own, once it listens on `port`."""

    def listens():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([sys.executable, *map(str, arguments)], **options) as process:
        try:
            if port:
                wait_until(listens, "the process to listen")
            yield process
        finally:
            process.kill()
