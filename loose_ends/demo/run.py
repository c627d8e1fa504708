"""Running the demo: `serve`, plus child processes for the shop, its agent and the sample history."""

import socket
import threading
import time

from django.conf import settings
from django.db import transaction

from loose_ends.demo import accounts
from loose_ends.demo.connection import connect_gateway
from loose_ends.demo.shop.ledger import Ledger
from loose_ends.demo.shop.orders import SAMPLES, Fault
from loose_ends.ops.listen_address import Address
from loose_ends.ops.serve import serve
from loose_ends.ops.supervisor import Child

_LOOPBACK = "127.0.0.1"
_FIRST_ORDERS_SECONDS = 90


class Demo:
    def __init__(self, port: int) -> None:
        self._port = port
        self._shop_port, self._agent_port = _two_free_ports(besides=port)
        self._ledger = Ledger(settings.DATA_DIR)
        self._visitors_token = ""
        self._environment = {
            "LOOSE_ENDS_CALLBACK_ALLOW": ",".join([*settings.CALLBACK_ALLOW, _LOOPBACK]),
            "LOOSE_ENDS_URL": f"http://{_LOOPBACK}:{port}",
            "SHOP_URL": f"http://{_LOOPBACK}:{self._shop_port}",
            "POWER_CUTS": str(settings.DATA_DIR),
            # A proxy cannot reach this machine's loopback ports.
            "no_proxy": _LOOPBACK,
        }

    def run(self, *, history: bool = True) -> None:
        serve(
            port=self._port,
            extra_children=[
                Child("demo-shop", [str(self._shop_port)]),
                Child("demo-agent", [str(self._agent_port)]),
                *([Child("demo-history", finishes=True)] if history else []),
            ],
            environment=self._environment,
            prepare=self._prepare,
            # In a thread, so that a child that dies meanwhile is still restarted.
            ready=threading.Thread(target=self._print_banner_when_ready, daemon=True).start,
        )

    def _prepare(self) -> None:
        with transaction.atomic():
            payments, refunds = accounts.ensure_people_and_queues()
            for workflow, queue in ("checkout", payments), ("refund", refunds):
                callback_url = f"http://{_LOOPBACK}:{self._agent_port}/{workflow}"
                agent = accounts.ensure_agent(accounts.AGENTS[workflow], queue, callback_url)
                self._environment[f"{workflow.upper()}_TOKEN"] = accounts.token_of(agent)
                self._environment[f"{workflow.upper()}_SIGNING_SECRET"] = agent.signing_secret
            self._visitors_token = accounts.token_of(accounts.ensure_agent("your-agent", payments))
        settings.CALLBACK_ALLOW = [*settings.CALLBACK_ALLOW, _LOOPBACK]
        connect_gateway(self._environment["SHOP_URL"])
        # Leave out the power cut, which would interrupt the other orders. A button places that one.
        self._ledger.open((order, fault) for fault, order in SAMPLES.items() if fault != Fault.POWER_CUT)
        if self._ledger.open_jobs():
            print("Opening the shop. Its orders take about ten seconds to go wrong.", flush=True)

    def _print_banner_when_ready(self) -> None:
        agent = Address(_LOOPBACK, self._agent_port, needs_base_url=False)
        deadline = time.monotonic() + _FIRST_ORDERS_SECONDS
        while self._ledger.open_jobs() or not agent.accepts_connections():
            if time.monotonic() > deadline:
                print("The agent has not finished the shop's orders, so some cases may be missing.")
                break
            time.sleep(0.1)
        others = [(email, role) for email, role in accounts.PEOPLE.items() if email != accounts.MANAGER]
        lines = [
            "",
            f"The Loose Ends demo is running at {settings.BASE_URL}",
            "",
            "Sign in as the manager:",
            f"  Email:    {accounts.MANAGER}",
            f"  Password: {accounts.password()}",
            "",
            "With the same password:",
            *(f"  {f'{role}:'.capitalize():<14} {email}" for email, role in others),
            f"  Administrator: {accounts.ADMINISTRATOR}",
            "",
            f"The shop's ledger, and new orders: {settings.BASE_URL}/demo/",
            f"Agent token, for a handoff of your own: {self._visitors_token}",
            f"Ctrl-C stops it. To start afresh, delete {settings.DATA_DIR}",
        ]
        print("\n".join(lines) + "\n", end="", flush=True)


def _two_free_ports(*, besides: int) -> list[int]:
    listeners = [socket.create_server((_LOOPBACK, 0)) for _ in range(3)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return [port for port in ports if port != besides][:2]
