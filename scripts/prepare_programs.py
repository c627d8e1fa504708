"""Makes sure that this machine has one of the programs that the demo and the tests need."""

import shlex
import shutil
import sys
from pathlib import Path

import platformdirs

from loose_ends.core import environment
from loose_ends.core.db.embedded import programs
from loose_ends.core.db.embedded.provision import find_programs
from loose_ends.core.errors import SetupError
from scripts import packages

BROWSERS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)


def find_chromium() -> str | None:
    return next(filter(None, map(shutil.which, BROWSERS)), None)


def prepare_chromium() -> None:
    if not find_chromium():
        packages.install("Chromium", _install_command("chromium", "brew install --cask google-chrome"))


def prepare_curl() -> None:
    if not shutil.which("curl"):
        packages.install("curl", _install_command("curl", "brew install curl"))


def prepare_wrk() -> None:
    if not shutil.which("wrk"):
        packages.install("wrk", _install_command("wrk", "brew install wrk"))


def _install_command(package: str, otherwise: str) -> str:
    commands = {
        "apt-get": packages.apt(package),
        "dnf": f"{packages.SUDO}dnf install -y {package}",
        "apk": f"{packages.SUDO}apk add {package}",
        "pacman": f"{packages.SUDO}pacman -S --noconfirm {package}",
    }
    return next((command for manager, command in commands.items() if shutil.which(manager)), otherwise)


def prepare_postgresql() -> None:
    given = environment.folder("LOOSE_ENDS_POSTGRES_BIN")
    try:
        find_programs(given, None)
    except SetupError:
        if given:
            raise
        packages.install("PostgreSQL", programs.install_command())
        find_programs(None, None)


def temporal_prefix() -> Path:
    return platformdirs.user_cache_path("loose-ends") / "temporal"


def find_temporal() -> str | None:
    return shutil.which("temporal") or shutil.which(temporal_prefix() / "bin" / "temporal")


def prepare_temporal() -> None:
    if find_temporal():
        return
    conda = programs.conda()
    options = "--yes --quiet --override-channels --channel conda-forge"
    prefix = shlex.quote(str(temporal_prefix()))
    command = f"{Path(conda or 'micromamba').name} create {options} --prefix {prefix} temporalio-cli"
    packages.install(
        "Temporal's CLI", command if conda or not shutil.which("brew") else "brew install temporal"
    )


def _servers_prefix() -> Path:
    return platformdirs.user_cache_path("loose-ends") / "servers"


def find_redis() -> str | None:
    return shutil.which("redis-server") or shutil.which(_servers_prefix() / "usr/bin/redis-server")


def find_nginx() -> str | None:
    places = ("nginx", "/usr/sbin/nginx", str(_servers_prefix() / "usr/sbin/nginx"))
    return next(filter(None, map(shutil.which, places)), None)


def find_pgbouncer() -> str | None:
    places = ("pgbouncer", "/usr/sbin/pgbouncer", str(_servers_prefix() / "usr/sbin/pgbouncer"))
    return next(filter(None, map(shutil.which, places)), None)


def prepare_pgbouncer() -> None:
    if not find_pgbouncer():
        packages.install(
            "PgBouncer", _server_command("pgbouncer", "pgbouncer", needs="libevent-dev libc-ares2")
        )


def prepare_redis() -> None:
    if not find_redis():
        # redis-tools has the program itself, and no service. redis-server has only a link to it.
        packages.install("Redis", _server_command("redis", "redis-server redis-tools", needs="redis-tools"))


def prepare_nginx() -> None:
    if not find_nginx():
        packages.install("nginx", _server_command("nginx", "nginx", needs="openssl"))


def _server_command(name: str, debs: str, *, needs: str) -> str:
    """Debian starts the servers that it installs, so there they are only unpacked, in the user's cache."""
    if not shutil.which("apt-get"):
        return _install_command(name, f"brew install {name}")
    prefix = shlex.quote(str(_servers_prefix()))
    unpack = 'for deb in *.deb; do dpkg -x "$deb" . && rm "$deb"; done'
    return f"{packages.apt(needs)} && mkdir -p {prefix} && cd {prefix} && apt-get download {debs} && {unpack}"


if __name__ == "__main__":
    try:
        {
            "chromium": prepare_chromium,
            "curl": prepare_curl,
            "nginx": prepare_nginx,
            "pgbouncer": prepare_pgbouncer,
            "postgresql": prepare_postgresql,
            "redis": prepare_redis,
            "temporal": prepare_temporal,
            "wrk": prepare_wrk,
        }[sys.argv[1]]()
    except SetupError as error:
        sys.exit(str(error))
