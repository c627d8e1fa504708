"""Find the programs that the demo and the tests need. Run with a program's name, install it if missing."""

import fcntl
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import platformdirs

from loose_ends.core import environment
from loose_ends.core.db.embedded import programs
from loose_ends.core.db.embedded.provision import find_programs
from loose_ends.core.errors import SetupError
from scripts import packages

CACHE = platformdirs.user_cache_path("loose-ends")
SERVERS = CACHE / "servers"
# Debian's build reads its templates from here, wherever the program is.
ALERTMANAGER_TEMPLATES = Path("/usr/share/prometheus/alertmanager")
CLIENT_JS = Path(__file__).resolve().parent.parent / "client-js"
MCP_PROGRAMS = CLIENT_JS.parent / "tests/client/gateway/node"


def find_chromium() -> str | None:
    """Prefer the headless shell: it has the same engine, and takes two fifths less processor time."""
    return _first_found(
        "chromium-headless-shell",
        "chromium",
        "chromium-browser",
        "google-chrome",
        "/Applications/Chromium.app/Contents/MacOS/Chromium",
        "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    )


def find_temporal() -> str | None:
    return _first_found("temporal", CACHE / "temporal/bin/temporal")


def find_python_314() -> str | None:
    return _first_found(CACHE / "python3.14/bin/python3.14", "python3.14")


def find_node() -> str | None:
    """Find a Node that runs TypeScript files, as the examples and the tests need."""
    return _first_node(lambda version: version >= (22, 18), CACHE / "node/bin/node", "node")


def find_node_20() -> str | None:
    """Find the oldest Node that the TypeScript client supports."""
    brewed = (f"{prefix}/opt/node@20/bin/node" for prefix in ("/opt/homebrew", "/usr/local"))
    return _first_node(lambda version: version[0] == 20, CACHE / "node20/bin/node", "node", *brewed)


def _first_node(fits: Callable[[tuple[int, ...]], bool], *places: str | Path) -> str | None:
    for node in filter(None, map(_first_found, places)):
        printed = subprocess.run([node, "--version"], capture_output=True, text=True, check=False).stdout
        if printed and fits(tuple(map(int, printed[1:].split(".")[:2]))):
            return node
    return None


def path_with_node() -> str:
    """Return a PATH on which `node` and `npm` are those of `find_node`."""
    if not (node := find_node()):
        raise SetupError("Node 22 is missing. `make node` installs it.")
    return f"{Path(node).parent}{os.pathsep}{os.environ['PATH']}"


def find_redis() -> str | None:
    return _first_found("redis-server", SERVERS / "usr/bin/redis-server")


def find_nginx() -> str | None:
    return _first_found("nginx", "/usr/sbin/nginx", SERVERS / "usr/sbin/nginx")


def find_pgbouncer() -> str | None:
    return _first_found("pgbouncer", "/usr/sbin/pgbouncer", SERVERS / "usr/sbin/pgbouncer")


def find_alertmanager() -> str | None:
    unpacked = [SERVERS / "usr/bin/prometheus-alertmanager"] if ALERTMANAGER_TEMPLATES.is_dir() else []
    return _first_found("prometheus-alertmanager", "alertmanager", *unpacked)


def find_compiler() -> str | None:
    return _first_found("cc", "gcc")


def find_mariadb() -> str | None:
    return _first_found("mariadbd", "/usr/sbin/mariadbd")


def find_php() -> str | None:
    return _first_found(*sorted(SERVERS.glob("usr/bin/php[0-9]*")))


def find_wordpress() -> Path | None:
    folder = SERVERS / "usr/share/wordpress"
    return folder if folder.is_dir() and find_php() and find_mariadb() else None


def _first_found(*places: str | Path) -> str | None:
    return next(filter(None, (shutil.which(str(place)) for place in places)), None)


def prepare(name: str) -> None:
    match name:
        case "postgresql":
            _prepare_postgresql()
        case "chromium" if not find_chromium():
            packages.install("Chromium", _chromium_command())
        case "curl" | "wrk" if not shutil.which(name):
            packages.install(name, _system_command(name, brew=name))
        case "gcc" if not find_compiler():
            needed = "gcc libc6-dev" if shutil.which("apt-get") else name
            packages.install("A C compiler", _system_command(needed, brew=name))
        case "temporal" if not find_temporal():
            packages.install("Temporal's CLI", _conda_command(name, "temporalio-cli", brew=name))
        case "python3.14" if not find_python_314():
            packages.install("Python 3.14", _conda_command(name, "python=3.14", brew="python@3.14"))
        case "client-js":
            _prepare_node_modules(CLIENT_JS, "The TypeScript client's toolset")
        case "mcp-programs":
            _prepare_node_modules(MCP_PROGRAMS, "The official MCP toolset")
        case "node" if not find_node():
            packages.install("Node 22", _conda_command(name, "nodejs=22", brew="node"))
        case "node20" if not find_node_20():
            packages.install("Node 20", _conda_command(name, "nodejs=20", brew="node@20"))
        case "redis" if not find_redis():
            # redis-tools has the program itself, and no service. redis-server has only a link to it.
            packages.install("Redis", _server_command(name, "redis-server redis-tools", needs="redis-tools"))
        case "nginx" if not find_nginx():
            packages.install("nginx", _server_command(name, name, needs="openssl"))
        case "pgbouncer" if not find_pgbouncer():
            packages.install("PgBouncer", _server_command(name, name, needs="libevent-dev libc-ares2"))
        case "alertmanager" if not find_alertmanager():
            packages.install("Alertmanager", _alertmanager_command())
        case "wordpress" if not find_wordpress():
            packages.install("WordPress", _wordpress_command())


def _prepare_postgresql() -> None:
    given = environment.folder("LOOSE_ENDS_POSTGRES_BIN")
    try:
        find_programs(given, None)
    except SetupError:
        if given:
            raise
        packages.install("PostgreSQL", programs.install_command())
        find_programs(None, None)


def _prepare_node_modules(folder: Path, what: str) -> None:
    prepare("node")
    stamp = folder / "node_modules/.installed"
    wanted = hashlib.sha256((folder / "package-lock.json").read_bytes()).hexdigest()
    if not (stamp.exists() and stamp.read_text() == wanted):
        os.environ["PATH"] = path_with_node()
        command = f"npm ci --ignore-scripts --no-audit --prefix {shlex.quote(str(folder))}"
        packages.install(what, command)
        stamp.write_text(wanted)


def _system_command(package: str, *, brew: str) -> str:
    commands = {
        "apt-get": packages.apt(package),
        "dnf": f"{packages.SUDO}dnf install -y {package}",
        "apk": f"{packages.SUDO}apk add {package}",
        "pacman": f"{packages.SUDO}pacman -S --noconfirm {package}",
    }
    return next((line for manager, line in commands.items() if shutil.which(manager)), f"brew install {brew}")


def _conda_command(folder: str, package: str, *, brew: str) -> str:
    conda = programs.conda()
    if not conda and shutil.which("brew"):
        return f"brew install {brew}"
    options = "--yes --quiet --override-channels --channel conda-forge"
    prefix = shlex.quote(str(CACHE / folder))
    return f"{Path(conda or 'micromamba').name} create {options} --prefix {prefix} {package}"


def _server_command(name: str, debs: str, *, needs: str) -> str:
    """Return the command that gets a server. Debian would start it, so there it is only unpacked."""
    if not shutil.which("apt-get"):
        return _system_command(name, brew=name)
    prefix = shlex.quote(str(SERVERS))
    unpack = 'for deb in *.deb; do dpkg -x "$deb" . && rm "$deb"; done'
    return f"{packages.apt(needs)} && mkdir -p {prefix} && cd {prefix} && apt-get download {debs} && {unpack}"


def _chromium_command() -> str:
    if shutil.which("apt-get") and platform.freedesktop_os_release()["ID"] == "debian":
        return packages.apt("--no-install-recommends chromium-headless-shell fonts-liberation")
    return _system_command("chromium", brew="--cask google-chrome")


def _alertmanager_command() -> str:
    command = _server_command("alertmanager", "prometheus-alertmanager", needs="tzdata")
    if not shutil.which("apt-get"):
        return command
    folder = ALERTMANAGER_TEMPLATES
    return f"{command} && {packages.SUDO}install -D -m 644 -t {folder} .{folder}/*.tmpl"


def _wordpress_command() -> str:
    """Return the command that gets WordPress and PHP with no web server, and MariaDB with no service."""
    if not shutil.which("apt-get"):
        raise SetupError("The tests of WordPress need Debian's packages, so they run only where apt-get is.")
    # PHP's packages have its version in their names. Installed, they would add a timer to the system.
    parts = r"\1-cli \1-common \1-mysql \1-opcache"
    php = rf"$(apt-cache depends php-cli | sed -n 's/.*Depends: \(php[0-9.]*\)-cli/{parts}/p')"
    needs = "--no-install-recommends mariadb-server-core libargon2-1 libsodium23 libxml2 libedit2"
    return _server_command("wordpress", f"wordpress {php}", needs=needs)


def _prepare_in_turn(name: str) -> None:
    """`make lint` and `make test` may run at once, and two package managers must not."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "programs.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        prepare(name)


if __name__ == "__main__":
    try:
        if sys.argv[1] == "--path":
            print(path_with_node())
        else:
            _prepare_in_turn(sys.argv[1])
    except SetupError as error:
        sys.exit(str(error))
