"""What docs/production.md describes: two of each part on external PostgreSQL and a broker, behind nginx."""

import json
import re
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import quote

import psycopg
import requests
import trustme

from loose_ends.core.db.embedded.cluster import PORT, Cluster
from scripts.prepare_programs import find_nginx, find_redis
from tests.support.installation import MANAGE, PATIENCE, ROOT, Installation, free_port, wait_until

METRICS_TOKEN = "a-token-for-prometheus"
# What the machine's own nginx.conf would hold, with nothing outside the test's folder.
_AROUND = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    include site.conf;
}
"""


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=PATIENCE):
        return True
    return False


@contextmanager
def running(command, log, **options):
    with log.open("ab") as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def redis(folder):
    assert find_redis(), "Redis is missing. `make test` installs it."
    port, password = free_port(), "hunter2-of-the-broker"
    options = ["--bind", "127.0.0.1", "--port", str(port), "--save", "", "--requirepass", password]
    with running([find_redis(), *options], folder / "redis.log", cwd=folder):
        wait_until(lambda: listens(port), "Redis")
        yield f"redis://:{password}@127.0.0.1:{port}/0"


class Deployment(ExitStack):
    def __init__(self, folder, broker_url):
        super().__init__()
        self.folder, self.port, self.web_ports = folder, free_port(), [free_port(), free_port()]
        self.url, self.authority = f"https://localhost:{self.port}", folder / "authority.pem"
        self.host = Installation(folder / "database")
        self.cluster = Cluster(self.host.data_dir)
        socket_dir = quote(str(self.cluster.socket_dir))
        self.commands = Installation(
            folder / "commands",
            environment={
                "LOOSE_ENDS_DATABASE_URL": f"postgresql://ends:hunter2@/ends?host={socket_dir}",
                "LOOSE_ENDS_BROKER_URL": broker_url,
                "LOOSE_ENDS_BASE_URL": self.url,
                "LOOSE_ENDS_SECRET_KEY": "hunter2-0123456789-abcdefghijklmnopqrstuvwxyz-0123456789",
                "LOOSE_ENDS_METRICS_TOKEN": METRICS_TOKEN,
                "LOOSE_ENDS_CALLBACK_ALLOW": "127.0.0.1",
                "LOOSE_ENDS_LOG_LEVEL": "debug",
                "SSL_CERT_FILE": str(self.authority),
            },
        )
        self.parts = {"web": [], "worker": [], "scheduler": []}

    def start(self):
        self.cluster.use()
        self.callback(self.cluster.release)
        with self.host.connect() as database:
            database.execute("CREATE ROLE ends LOGIN")
            database.execute("CREATE DATABASE ends OWNER ends")
        self._start_nginx()
        # All at once, on an empty database.
        for port in self.web_ports:
            self._start_part("web", "--port", str(port))
            self._start_part("worker")
            self._start_part("scheduler")

        def is_up():
            assert all(each.poll() is None for group in self.parts.values() for each in group), self.output()
            return all(map(listens, self.web_ports)) and all(self.count(part) == 2 for part in self.parts)

        wait_until(is_up, "two of each part", 5 * PATIENCE)

    def _start_part(self, part, *arguments):
        log = self.folder / f"{part}-{len(self.parts[part])}.out"
        process = running([*MANAGE, part, *arguments], log, env=self.commands.environment, cwd=self.folder)
        self.parts[part].append(self.enter_context(process))

    def _start_nginx(self):
        assert find_nginx(), "nginx is missing. `make test` installs it."
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.authority)
        both = self.folder / "site.pem"
        authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(both)
        (text,) = re.findall(r"```nginx\n(.*?)```", (ROOT / "docs/production.md").read_text(), re.DOTALL)
        for theirs, ours in {
            "10.0.0.11:8000": f"127.0.0.1:{self.web_ports[0]}",
            "10.0.0.12:8000": f"127.0.0.1:{self.web_ports[1]}",
            "listen 443": f"listen 127.0.0.1:{self.port}",
            "loose-ends.example.com": "localhost",
            "/etc/ssl/loose-ends.pem": both,
            "/etc/ssl/private/loose-ends.key": both,
            "/var/log/nginx/loose-ends.log": self.folder / "access.out",
        }.items():
            assert text.count(theirs) == 1
            text = text.replace(theirs, str(ours))
        (self.folder / "site.conf").write_text(text)
        (self.folder / "nginx.conf").write_text(_AROUND)
        command = [find_nginx(), "-p", self.folder, "-e", "stderr", "-c", self.folder / "nginx.conf"]
        self.enter_context(running(command, self.folder / "nginx.log"))
        wait_until(lambda: listens(self.port), "nginx")

    def connect(self):
        return psycopg.connect(host=str(self.cluster.socket_dir), port=PORT, user="ends", autocommit=True)

    def session(self):
        session = requests.Session()
        session.trust_env, session.verify = False, str(self.authority)
        return session

    def request(self, method, path, token=None, **options):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        with self.session() as session:
            return session.request(method, self.url + path, headers=headers, timeout=PATIENCE, **options)

    def metric(self, name):
        text = self.request("GET", "/metrics", METRICS_TOKEN).text
        found = re.search(rf"^loose_ends_{re.escape(name)} (\S+)$", text, re.MULTILINE)
        return float(found[1]) if found else None

    def count(self, part):
        return self.metric(f'processes{{part="{part}"}}')

    def output(self, name="*"):
        return "".join(path.read_text() for path in self.folder.glob(f"{name}.out"))

    def log(self, part):
        return [json.loads(line) for line in self.output(f"{part}-?").splitlines() if line.startswith("{")]
