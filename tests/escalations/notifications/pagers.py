"""A real Alertmanager, and a stand-in for PagerDuty that is written from its Events API v2 documents."""

import json
import subprocess
from http.server import BaseHTTPRequestHandler
from urllib.parse import quote

import httpx

from escalations.notifications.sending import notify
from scripts.prepare_programs import find_alertmanager
from tests.escalations.notifications.listening import Webhook
from tests.support.installation import free_port, wait_until
from tests.support.world import attempt, handoff, step

KEY = "0123456789abcdefABCDEF0123456789"
PASSWORD, PASSWORD_HASH = "p@ss/word", "$2b$04$hftEuUNp7x.V.c0yhdF20.5/InNIQ2tUSd4U5oIpszFpDFp4unZP2"


def fail(world, error="HTTP 503", **fields):
    """Hand over a case. Those with the same error have the same cause."""
    return world.agent.hand_over(handoff(step("charge", attempt(error=error)), **fields))


def work(world, seconds=0):
    """Let the time pass, and do what the scheduler and a worker would."""
    world.wait(seconds)
    notify()


class PagerDuty(Webhook):
    """`incidents` has every incident ever opened, so its length is the number of times someone was paged."""

    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = _EventsHandler
        self.incidents, self.paths = [], []
        # A status to answer with instead, and whether the event takes effect all the same.
        self.fault, self.acts_despite_fault = None, False

    @property
    def states(self):
        return [each["state"] for each in self.incidents]

    @property
    def actions(self):
        return [each["event_action"] for each in self.posts]

    def receive(self, event):
        payload, action = event.get("payload", {}), event["event_action"]
        is_valid = len(event["routing_key"]) == 32 and len(event["dedup_key"]) <= 255
        if action == "trigger":
            is_valid &= 0 < len(payload["summary"]) <= 1024 and bool(payload["source"])
            is_valid &= payload["severity"] in ("critical", "error", "warning", "info")
        if not is_valid:
            return 400
        name = (event["routing_key"], event["dedup_key"])
        found = [each for each in self.incidents if each["name"] == name and each["state"] != "resolved"]
        if action != "trigger":
            for each in found:
                each["state"] = {"acknowledge": "acknowledged", "resolve": "resolved"}[action]
        elif not found:
            self.incidents.append({"name": name, "state": "triggered", "links": event["links"], **payload})
        return 202


class _EventsHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        server.bodies.append(body.decode())
        server.paths.append(self.path)
        status = server.receive(json.loads(body)) if server.acts_despite_fault or not server.fault else None
        self.send_response(server.fault or status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass


class Alertmanager:
    """It is behind a password and a path prefix, and tells `receiver` of a firing alert again and again."""

    def __init__(self, folder, receiver):
        self.folder, self.receiver, self.host = folder, receiver, f"127.0.0.1:{free_port()}"
        self.url = f"alertmanager://loose:{quote(PASSWORD, safe='')}@{self.host}/am"
        route = {"receiver": "test", "group_by": ["..."], "group_wait": "0s"}
        hook = {"url": f"http://127.0.0.1:{receiver.server_port}/", "send_resolved": True}
        config = {
            "route": route | {"group_interval": "100ms", "repeat_interval": "200ms"},
            "receivers": [{"name": "test", "webhook_configs": [hook]}],
        }
        (folder / "config.yml").write_text(json.dumps(config))
        (folder / "web.yml").write_text(json.dumps({"basic_auth_users": {"loose": PASSWORD_HASH}}))

    def start(self):
        """Start it with no data."""
        program = find_alertmanager()
        assert program, "Alertmanager is missing. `make alertmanager` installs it."
        options = {
            "config.file": "config.yml",
            "web.config.file": "web.yml",
            "storage.path": "data",
            "web.listen-address": self.host,
            "web.route-prefix": "/am",
            "cluster.listen-address": "",
            "log.level": "error",
        }
        self.process = subprocess.Popen(
            [program, *(f"--{name}={value}" for name, value in options.items())], cwd=self.folder
        )
        wait_until(self._is_up, "Alertmanager")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _is_up(self):
        assert self.process.poll() is None, "Alertmanager ended. Its output says why."
        try:
            return self.get("status")
        except httpx.TransportError:
            return False

    def get(self, path):
        url = f"http://{self.host}/am/api/v2/{path}"
        return httpx.get(url, auth=("loose", PASSWORD), trust_env=False).raise_for_status().json()

    def heard(self, text, status="firing"):
        """The alerts with this text in their summary that the receiver was told of."""
        alerts = (alert for post in self.receiver.posts for alert in post["alerts"])
        return [
            each for each in alerts if text in each["annotations"]["summary"] and each["status"] == status
        ]

    def wait_for(self, text, status="firing", more_than=0):
        wait_until(lambda: len(self.heard(text, status)) > more_than, f"{text} to be {status}")
        return self.heard(text, status)[-1]
