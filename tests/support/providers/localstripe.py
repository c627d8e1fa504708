"""localstripe, a third party's imitation of Stripe, on the loopback address."""

import sys
from contextlib import contextmanager
from dataclasses import dataclass

from harness.loopback import free_port, listens, send
from harness.processes import Process

# localstripe's own command listens on every interface and keeps its data in one fixed file.
_PROGRAM = """
import sys
from aiohttp import web
from localstripe import resources, server
resources.Store.dump_to_disk = lambda self: None
web.run_app(server.app, host="127.0.0.1", port=int(sys.argv[1]), print=None)
"""


@dataclass
class LocalStripe:
    url: str
    secret: str = "sk_" + "test_12345"

    def request(self, method, path, **fields):
        options = {"params" if method == "GET" else "data": fields}
        response = send(method, f"{self.url}/v1/{path}", auth=(self.secret, ""), **options)
        response.raise_for_status()
        return response.json()

    def new_customer(self, number="4242" * 4):
        card = {"number": number, "exp_month": 1, "exp_year": 2040, "cvc": "123"}
        token = self.request("POST", "tokens", **{f"card[{name}]": value for name, value in card.items()})
        return self.request("POST", "customers", source=token["id"])["id"]


@contextmanager
def running_localstripe(folder):
    port = free_port()
    process = Process([sys.executable, "-c", _PROGRAM, port], folder / "localstripe.log", cwd=folder)
    with process.start(lambda: listens(port)):
        yield LocalStripe(f"http://127.0.0.1:{port}")
