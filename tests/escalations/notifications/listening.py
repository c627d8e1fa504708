"""A real mail server and a real webhook, on loopback ports of their own."""

import json
from contextlib import contextmanager
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler

from aiosmtpd.controller import Controller

from tests.support.http_server import LoopbackServer
from tests.support.installation import free_port

SECRET = "s3cr3t-path"


class Mailbox:
    def __init__(self):
        self.port, self.received, self.refusals = free_port(), [], {}

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.refusals:
            return self.refusals[address]
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.received.append((envelope.rcpt_tos, message_from_bytes(envelope.content, policy=policy.default)))
        return "250 OK"

    @contextmanager
    def listening(self, **options):
        controller = Controller(self, hostname="127.0.0.1", port=self.port, ready_timeout=60, **options)
        controller.start()
        try:
            yield self
        finally:
            controller.stop()


class Webhook(LoopbackServer):
    def __init__(self):
        super().__init__(_Handler)
        self.bodies, self.status, self.headers = [], 200, {}
        self.url = f"json://127.0.0.1:{self.server_port}/{SECRET}"

    @property
    def posts(self):
        return [json.loads(body) for body in self.bodies]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode())
        self.send_response(self.server.status)
        for name, value in {"Content-Length": "0", **self.server.headers}.items():
            self.send_header(name, value)
        self.end_headers()

    do_GET = do_PUT = do_POST

    def log_message(self, *arguments):
        pass
