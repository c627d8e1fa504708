"""The deployment in docs/how-to/deploy.md: two of each process, external PostgreSQL, a broker and nginx."""

import json
import re
from contextlib import ExitStack

import trustme

from harness import loopback
from harness.installation import MANAGE, Installation
from harness.loopback import free_port, listens
from harness.processes import ROOT, Process
from harness.services import PostgreSQL
from harness.waiting import PATIENCE, wait_until
from scripts.prepare_programs import find_nginx

METRICS_TOKEN = "a-token-for-prometheus"
# What the machine's own nginx.conf would hold, with nothing outside the test's folder.
_AROUND = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    # A test sets this cookie to get a proxy that adds the header. Without it, nginx adds none.
    add_header Referrer-Policy $cookie_referrer_policy;
    include site.conf;
}
"""


class Deployment(ExitStack):
    def __init__(self, folder, broker_url):
        super().__init__()
        self.folder, self.port, self.web_ports = folder, free_port(), [free_port(), free_port()]
        self.url, self.authority = f"https://localhost:{self.port}", folder / "authority.pem"
        self.postgresql = PostgreSQL(folder / "database")
        self.commands = Installation(
            folder / "commands",
            environment={
                "LOOSE_ENDS_DATABASE_URL": self.postgresql.url("ends:hunter2", "ends"),
                "LOOSE_ENDS_BROKER_URL": broker_url,
                "LOOSE_ENDS_BASE_URL": self.url,
                "LOOSE_ENDS_SECRET_KEY": "hunter2-0123456789-abcdefghijklmnopqrstuvwxyz-0123456789",
                "LOOSE_ENDS_METRICS_TOKEN": METRICS_TOKEN,
                "LOOSE_ENDS_CALLBACK_ALLOW": "127.0.0.1",
                "LOOSE_ENDS_LOG_LEVEL": "debug",
                "SSL_CERT_FILE": str(self.authority),
            },
        )
        self.processes = {"web": [], "worker": [], "scheduler": []}

    def start(self):
        with self.enter_context(self.postgresql).connect() as database:
            database.execute("CREATE ROLE ends LOGIN")
            database.execute("CREATE DATABASE ends OWNER ends")
        self._start_nginx()
        # All at once, on an empty database.
        for port in self.web_ports:
            self._start_process("web", "--port", str(port))
            self._start_process("worker")
            self._start_process("scheduler")

        def is_up():
            assert all(each.pid for group in self.processes.values() for each in group), self.output()
            return all(map(listens, self.web_ports)) and all(self.count(part) == 2 for part in self.processes)

        wait_until(is_up, "two of each process", 5 * PATIENCE)

    def _start_process(self, part, *arguments):
        log = self.folder / f"{part}-{len(self.processes[part])}.out"
        process = Process(
            [*MANAGE, part, *arguments], log, environment=self.commands.environment, cwd=self.folder
        )
        self.processes[part].append(self.enter_context(process.start()))

    def _start_nginx(self):
        assert find_nginx(), "nginx is missing. `make test` installs it."
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.authority)
        both = self.folder / "site.pem"
        authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(both)
        (text,) = re.findall(r"```nginx\n(.*?)```", (ROOT / "docs/how-to/deploy.md").read_text(), re.DOTALL)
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
        self.enter_context(Process(command, self.folder / "nginx.log").start(lambda: listens(self.port)))

    def connect(self):
        return self.postgresql.connect("ends", "ends")

    def session(self):
        session = loopback.session()
        session.verify = str(self.authority)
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
