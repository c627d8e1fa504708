"""The drill's installation: two of each process, PostgreSQL, Redis, and the agents and people who use it."""

import json
import secrets
import subprocess
import sys
import threading
from collections.abc import Collection
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import psutil
import psycopg

from drill.api import Caller
from drill.clocks import SERVER, Clocks
from drill.orders import SECOND_APPROVAL_FROM_CENTS, Agent
from drill.shop import Shop
from harness.full_disk import FillablePostgreSQL
from harness.installation import inherited_environment
from harness.loopback import free_port, status_of
from harness.partition import Link
from harness.processes import ROOT, Process
from harness.services import Redis
from harness.waiting import HarnessError, wait_until
from loose_ends.core.db.embedded.cluster import DATABASE

RESULT_TIMEOUT = 12
DEAD, HEALTHY, REPLICAS, WATCHED = "dead", "healthy", "replicas", "watched"
PEOPLE = ("ada@example.com", "ben@example.com", "cleo@example.com")
WATCHER = "dana@example.com"

# Each agent uses one web server, so a kill cuts it off. The twins use one each, so their starts race.
_WEBS_OF = {Agent.CALLED: [0], Agent.POLLING: [1], Agent.TWINS: [0, 1], Agent.PUSHED: [1]}
_UNFINISHED = f"""
SELECT (SELECT count(*) FROM escalations_escalation JOIN transactions_agent agent ON agent.id = agent_id
        WHERE state <> 'closed' AND agent.name NOT IN ('{REPLICAS}', '{WATCHED}'))
     + (SELECT count(*) FROM escalations_delivery JOIN transactions_agent agent ON agent.id = agent_id
        WHERE state = 'pending' AND type = 'escalation.closed' AND agent.name <> '{DEAD}')
"""


class Site:
    def __init__(self, folder: Path, seed: int, *, sabotaged: bool) -> None:
        self.folder, self._seed = folder, seed
        self.shop, self.postgresql = Shop(folder), FillablePostgreSQL(folder / "database")
        self.clocks, self._database = Clocks(folder), DATABASE
        self.mail_port, self.chat_port = free_port(), free_port()
        self.redis = Redis(folder, detached=True)
        self.ports = {name: free_port() for name in (*Agent, DEAD, HEALTHY)}
        web_ports = [free_port(), free_port()]
        self.urls = [f"http://127.0.0.1:{port}" for port in web_ports]
        self.links_to_webs = [Link(port) for port in web_ports]
        self.links_to_agents = {name: Link(self.ports[name]) for name in Agent if name != Agent.POLLING}
        self.links = [*self.links_to_webs, *self.links_to_agents.values()]
        self._environment = {
            **inherited_environment(),
            "DJANGO_SETTINGS_MODULE": "loose_ends.config.settings",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
            "LOOSE_ENDS_DATA_DIR": str(folder / "data"),
            "LOOSE_ENDS_SECRET_KEY": secrets.token_hex(32),
            "LOOSE_ENDS_BASE_URL": self.urls[0],
            "LOOSE_ENDS_DATABASE_URL": self.postgresql.url(),
            "LOOSE_ENDS_BROKER_URL": self.redis.url,
            "LOOSE_ENDS_CALLBACK_ALLOW": "127.0.0.1",
            "LOOSE_ENDS_EMAIL_URL": f"smtp://127.0.0.1:{self.mail_port}",
            "LOOSE_ENDS_RESULT_TIMEOUT": str(RESULT_TIMEOUT),
        }
        module = "drill.sabotage" if sabotaged else "manage"
        programs = {1: self.clocks.arguments(SERVER, module), 2: ["-m", module]}
        self.processes = {
            f"{kind}-{number}": self._python(f"{kind}-{number}", *programs[number], kind, *options)
            for number, port in enumerate(web_ports, start=1)
            for kind, options in [("web", [f"--port={port}"]), ("worker", []), ("scheduler", [])]
        }
        self.agents = {
            name: self._python(name, *self.clocks.arguments(name, "drill.agents"), str(folder), name)
            for name in Agent
            if name == Agent.TWINS or not sabotaged
        }
        self.callers: dict[str, Caller] = {}
        self.deaths: list[str] = []
        self._stopped = threading.Event()

    @property
    def administrator(self) -> Caller:
        return self.callers[PEOPLE[0]]

    def start(self, stack: ExitStack, *, without: Collection[str] = ()) -> None:
        """Start everything but the named processes. Closing `stack` ends it all."""
        stack.callback(self.postgresql.stop)
        everything = [*self.processes.values(), *self.agents.values()]
        for process in (self.redis, *everything):
            stack.callback(process.kill)
        stack.callback(self._stopped.set)
        for link in self.links:
            link.start()
            stack.callback(link.kill)
        self.clocks.reset()
        self.shop.open()
        self.postgresql.start()
        self.redis.start()
        self._add_accounts()
        for process in everything:
            if process.name not in without:
                process.start()
        self.wait_until_ready()
        second_approval = {"from_amount": {"EUR": SECOND_APPROVAL_FROM_CENTS // 100}}
        self.administrator.do("PATCH", "/queues/triage", {"second_approval": second_approval})
        self.administrator.do("PATCH", f"/queues/{DEAD}", {"start_within_seconds": 10})

    def restart_dead(self) -> None:
        """Restart dead processes, and record each death unless the database was down when it started."""
        for process in (*self.processes.values(), *self.agents.values()):
            if process.has_died:
                last_line = process.output.strip().rpartition("\n")[2]
                if "Cannot use the database" not in last_line:
                    self.deaths.append(f"{process.name} ended by itself: {last_line}")
                process.start()

    def wait_for_webs(self) -> None:
        def both_answer() -> bool:
            self.restart_dead()
            return all(status_of(f"{url}/readyz") == 200 for url in self.urls)

        wait_until(both_answer, "the web servers")

    def wait_until_ready(self) -> None:
        def all_have_the_broker() -> bool:
            self.restart_dead()
            others = [each for name, each in self.processes.items() if not name.startswith("web")]
            return all(_is_connected(each, self.redis.port) for each in others if each.process)

        self.wait_for_webs()
        wait_until(all_have_the_broker, "the workers and schedulers to reach the broker")

    def unfinished(self) -> int:
        """Count waiting orders, open escalations, and closing callbacks still owed to a live agent."""
        return len(self.shop.waiting()) + self.count(_UNFINISHED)

    def connect(self) -> psycopg.Connection[Any]:
        return self.postgresql.connect(database=self._database)

    def execute(self, statement: str) -> list[Any]:
        with self.connect() as database:
            cursor = database.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def count(self, query: str) -> int:
        return int(self.execute(query)[0][0])

    def use_database(self, name: str) -> None:
        """Give this database to every process and command that starts from now on."""
        self._database = name
        self._environment["LOOSE_ENDS_DATABASE_URL"] = self.postgresql.url(database=name)

    def command(self, *arguments: str) -> None:
        self._run("manage.py", *arguments)

    def _python(self, name: str, *arguments: str) -> Process:
        log = self.folder / f"{name}.log"
        return Process([sys.executable, *arguments], log, environment=self._environment, detached=True)

    def _add_accounts(self) -> None:
        commands = [["add-reviewer", email, "--admin"] for email in PEOPLE]
        commands.append(["add-queue", DEAD, "--owner", PEOPLE[0]])
        commands += [["add-reviewer", PEOPLE[1], "--grant=triage:reviewer"], ["add-reviewer", WATCHER]]
        for name, owner in [(REPLICAS, PEOPLE[0]), (WATCHED, WATCHER)]:
            commands += [["add-queue", name, "--owner", owner], ["add-agent", name, f"--queue={name}"]]
        for name, port in (
            self.ports | {name: link.port for name, link in self.links_to_agents.items()}
        ).items():
            address = [] if name == Agent.POLLING else [f"--callback-url=http://127.0.0.1:{port}/"]
            more = {Agent.PUSHED: ["--push"], DEAD: [f"--queue={DEAD}"]}.get(name, [])
            commands.append(["add-agent", name, *address, *more])
        printed = self._run("-m", "drill.setup_commands", given=json.dumps(commands))
        for account in map(json.loads, printed.splitlines()):
            if "token" in account:
                caller = Caller(self.urls, account["token"], self._stopped)
                self.callers[account.get("email") or account["name"]] = caller
            if (name := account.get("name")) in _WEBS_OF:
                urls = [self.links_to_webs[number].url for number in _WEBS_OF[name]]
                settings = account | {"urls": urls, "port": self.ports[name], "seed": self._seed}
                (self.folder / f"{name}.json").write_text(json.dumps(settings))

    def _run(self, *arguments: str, given: str = "") -> str:
        done = subprocess.run(
            [sys.executable, *arguments],
            input=given,
            env=self._environment,
            cwd=ROOT,
            capture_output=True,
            text=True,
            check=False,
            start_new_session=True,
        )
        if done.returncode:
            raise HarnessError(f"{' '.join(arguments)} failed:\n{done.stderr}")
        return done.stdout


def _is_connected(process: Process, port: int) -> bool:
    with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
        connections = psutil.Process(process.pid).net_connections("tcp") if process.pid else []
        return any(each.raddr and each.raddr.port == port for each in connections)
    return False
