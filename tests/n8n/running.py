"""A real n8n with the example workflow imported, and the shop and provider that it calls."""

import json
import os
import subprocess
import threading
from collections import Counter, defaultdict

from harness.loopback import free_port, send, status_of
from harness.processes import ROOT, Process
from scripts.install_n8n import PROGRAM
from tests.support.callback_listener import with_json

WORKFLOW = ROOT / "examples/n8n/charge-once.json"
ORDERS_KEY = {"name": "X-Key", "value": "the-key-of-the-shop"}


class Provider:
    """It ignores idempotency keys. `fates` has what becomes of each order's next charges."""

    def __init__(self):
        self.ledger, self.fates, self.amounts = Counter(), defaultdict(list), {}
        self.shipped, self.is_hanging, self.goes_on = Counter(), threading.Event(), threading.Event()

    def answer(self, request):
        if request.command == "GET":
            order = request.path.removeprefix("/orders/")
            amount = self.amounts.get(order, 9000)
            return with_json(
                {"id": order, "charge": {"order": order, "amount": amount}}, 200 if amount else 500
            )
        order = json.loads(request.body)["order"]
        if request.path == "/shipments":
            self.shipped[order] += 1
            return with_json({"id": f"sh_{order}"})
        fate = self.fates[order].pop(0) if self.fates[order] else "ok"
        self.ledger[order] += fate not in ("lost request", "declined")
        if fate == "hangs":
            self.is_hanging.set()
            self.goes_on.wait()
        answers = {"ok": with_json({"id": f"ch_{order}"}), "declined": with_json({"error": "declined"}, 402)}
        return answers.get(fate)


class N8n(Process):
    def __init__(self, folder, postgresql):
        self.folder, self.url = folder, f"http://127.0.0.1:{(port := free_port())}"
        with postgresql.connect() as database:
            database.execute("CREATE DATABASE n8n")
            user = database.info.user
        switched_off = ("DIAGNOSTICS", "VERSION_NOTIFICATIONS", "TEMPLATES", "LICENSE_AUTO_RENEW", "RUNNERS")
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "N8N_LISTEN_ADDRESS": "127.0.0.1",
            "N8N_PORT": str(port),
            "DB_TYPE": "postgresdb",
            "DB_POSTGRESDB_HOST": str(postgresql.cluster.socket_dir),
            "DB_POSTGRESDB_USER": user,
            **{f"N8N_{name}_ENABLED": "false" for name in switched_off},
        }
        super().__init__([PROGRAM, "start"], folder / "n8n.log", environment=self.environment, cwd=folder)

    def load(self, tokens, workflows):
        credentials = [
            *(
                {"id": id, "name": id, "type": "httpBearerAuth", "data": {"token": t}}
                for id, t in tokens.items()
            ),
            {"id": "orders", "name": "Orders", "type": "httpHeaderAuth", "data": ORDERS_KEY},
        ]
        for kind, content in (("credentials", credentials), ("workflow", workflows)):
            (self.folder / "import.json").write_text(json.dumps(content))
            self._run(f"import:{kind}", "--input=import.json")
        self._run("update:workflow", "--all", "--active=true")

    def start(self, until=None):
        printed = len(self.output)
        return super().start(lambda: "Editor is now" in self.output[printed:] and status_of(self.url))

    def post(self, path, body):
        headers = {ORDERS_KEY["name"]: ORDERS_KEY["value"]}
        return send("POST", f"{self.url}/webhook/{path}", json=body, headers=headers)

    def _run(self, *arguments):
        subprocess.run([PROGRAM, *arguments], env=self.environment, cwd=self.folder, check=True)
