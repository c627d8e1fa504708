"""A real WordPress, in a time zone west of UTC. `make wordpress` installs what it needs."""

import json
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.loopback import free_port, listens, send
from harness.processes import Process
from harness.waiting import HarnessError
from scripts.prepare_programs import SERVERS, find_mariadb, find_php, find_wordpress

SCRIPT = Path(__file__).with_suffix(".php")


@dataclass
class WordPress:
    """`secret` is an administrator's, and `authors_secret` that of someone who sees only their own drafts."""

    url: str
    secret: str
    authors_secret: str

    def request(self, method, route, body=None, **query):
        auth, query = tuple(self.secret.split(":")), {"rest_route": route, **query}
        response = send(method, f"{self.url}/", params=query, json=body, auth=auth)
        assert response.ok, response.text
        return response.json()


@contextmanager
def running_wordpress():
    if not (code := find_wordpress()):
        raise HarnessError("WordPress is missing. Run `make wordpress`.")
    with ExitStack() as stack:
        # A socket's path is limited to about 100 bytes, which pytest's folders can pass.
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="wordpress-")))
        (folder / "data").mkdir()
        path, port = folder / "socket", free_port()
        options = "--no-defaults --user=root --skip-networking --skip-grant-tables --skip-innodb"
        mariadb = [find_mariadb(), *options.split(), "--default-storage-engine=MyISAM"]
        database = Process([*mariadb, f"--datadir={folder}/data", f"--socket={path}"], folder / "mariadb.log")
        stack.enter_context(database.start(lambda: _accepts(path)))

        [modules] = {each.parent for each in SERVERS.glob("usr/lib/php/*/mysqli.so")}
        settings = [f"extension={name}" for name in ("mysqlnd", "mysqli", "ctype")]
        settings += [f"extension_dir={modules}", "zend_extension=opcache", "display_errors=0", "log_errors=1"]
        php = [find_php(), "-n", *(f"-d{each}" for each in settings)]
        url = f"http://127.0.0.1:{port}"
        environment = {"WORDPRESS": str(code), "MARIADB_SOCKET": str(path), "SITE_URL": url}
        secrets = json.loads(subprocess.check_output([*php, SCRIPT], env=environment, timeout=120))
        command = [*php, "-S", f"127.0.0.1:{port}", SCRIPT]
        web = Process(command, folder / "php.log", environment=environment, cwd=folder)
        stack.enter_context(web.start(lambda: listens(port)))
        yield WordPress(url, secrets["admin"], secrets["author"])


def _accepts(path):
    with suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
        probe.connect(str(path))
        return True
    return False
