"""Measures handoffs a second, compared with Alerta storing the same text in the same PostgreSQL."""

import json
import os
import re
import secrets
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

from bench.samples import Team, handoff
from bench.site import Site
from harness.loopback import free_port, status_of
from harness.processes import Process
from loose_ends.core.db.embedded.cluster import ROLE

_ORDER = "ORDER_NUMBER"
_ALERTA = ("alerta-server[postgres]==9.1.*", "gunicorn")
_WAITING = """
    SELECT FROM escalations_notice
    UNION ALL SELECT FROM escalations_escalation WHERE NOT counted_in = queue_id LIMIT 1"""
# wrk sends the body with a new order number each time, and counts the answers that say "created".
_SCRIPT = """
local body = io.open(os.getenv("BODY")):read("*a")
local sent, threads = 0, {}
created, refused = 0, 0
function setup(thread) table.insert(threads, thread) end
function request()
    sent = sent + 1
    return wrk.format("POST", nil, nil, (body:gsub("ORDER_NUMBER", os.getenv("PREFIX") .. sent)))
end
function response(status)
    if status == 201 then created = created + 1 else refused = refused + 1 end
end
function done(summary)
    local created, refused = threads[1]:get("created"), threads[1]:get("refused")
    print(string.format("created %d refused %d in %f", created, refused, summary.duration / 1e6))
end
"""


@dataclass(frozen=True)
class Target:
    url: str
    authorization: str
    body: str


def loose_ends(site: Site, team: Team) -> Target:
    return Target(
        f"{site.url}/api/v1/escalations", f"Bearer {team.agents[0]['token']}", json.dumps(handoff(_ORDER))
    )


def flood(target: Target, folder: Path, seconds: int) -> float:
    """Post over 16 connections, and return how many records the target created a second."""
    (folder / "flood.lua").write_text(_SCRIPT)
    (folder / "flood.json").write_text(target.body)
    headers = [f"--header=Authorization: {target.authorization}", "--header=Content-Type: application/json"]
    options = [
        "--threads=1",
        "--connections=16",
        f"--duration={seconds}",
        "--timeout=30",
        "--script=flood.lua",
    ]
    environment = os.environ | {"BODY": "flood.json", "PREFIX": f"{time.time():.0f}"}
    printed = subprocess.check_output(
        ["wrk", *options, *headers, target.url], cwd=folder, env=environment, text=True
    )
    ((created, refused, elapsed),) = re.findall(r"created (\d+) refused (\d+) in ([\d.]+)", printed)
    if int(refused) or not int(created):
        raise RuntimeError(f"{target.url} did not take them all:\n{printed}")
    return int(created) / float(elapsed)


def compare(site: Site, team: Team, *, rounds: int, seconds: int) -> tuple[float, float]:
    """Return the median rates of Loose Ends and Alerta, which take turns after a round to warm up."""
    with _alerta(site) as alerta:
        rates: dict[Target, list[float]] = {loose_ends(site, team): [], alerta: []}
        for length in (3, *[seconds] * rounds):
            for target, measured in rates.items():
                measured.append(flood(target, site.folder, length))
                let_the_worker_catch_up(site)
    ours, theirs = (statistics.median(measured[1:]) for measured in rates.values())
    return ours, theirs


def let_the_worker_catch_up(site: Site) -> None:
    """Wait until the worker has no backlog, which would slow down the next measurement."""
    with site.database() as database:
        while database.execute(_WAITING).fetchall():
            time.sleep(0.2)
    time.sleep(1)


@contextmanager
def _alerta(site: Site) -> Iterator[Target]:
    programs = site.folder.parent / "alerta" / "bin"
    if not (programs / "gunicorn").exists():
        subprocess.check_call([sys.executable, "-m", "venv", programs.parent])
        subprocess.check_call([programs / "pip", "install", "--quiet", *_ALERTA])
    with site.database() as database:
        database.execute("DROP DATABASE IF EXISTS alerta")
        database.execute("CREATE DATABASE alerta")
    key, url = secrets.token_hex(20), f"http://127.0.0.1:{free_port()}"
    address = urlencode({"host": site.postgresql.cluster.socket_dir, "user": ROLE})
    environment = os.environ | {
        "DATABASE_URL": f"postgresql:///alerta?{address}",
        "AUTH_REQUIRED": "True",
        "SECRET_KEY": secrets.token_hex(20),
        "ADMIN_USERS": "bench",
    }
    make_key = [str(programs / "alertad"), "key", "--username=bench", f"--key={key}"]
    subprocess.run(make_key, env=environment, check=True, capture_output=True)
    posted = handoff(_ORDER)
    alert = {
        "resource": posted["key"],
        "event": posted["reason"],
        "text": posted["title"],
        "environment": "Production",
        "service": ["checkout"],
        "severity": "major",
        "rawData": json.dumps(posted),
    }
    command = [
        programs / "gunicorn",
        "--workers=2",
        f"--bind={url.removeprefix('http://')}",
        "alerta:create_app()",
    ]
    server = Process(command, site.folder / "alerta.log", environment=environment, cwd=site.folder)
    with server.start(lambda: status_of(f"{url}/_") == 200):
        yield Target(f"{url}/alert", f"Key {key}", json.dumps(alert))
