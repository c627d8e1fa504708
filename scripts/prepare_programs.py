"""Makes sure that this machine has `postgresql`, `chromium`, `curl` or `temporal`."""

import shlex
import shutil
import sys
from pathlib import Path

import platformdirs

from escalations.project import environment
from escalations.project.database import programs
from escalations.project.database.provision import find_programs
from escalations.project.errors import SetupError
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


if __name__ == "__main__":
    try:
        {
            "chromium": prepare_chromium,
            "curl": prepare_curl,
            "postgresql": prepare_postgresql,
            "temporal": prepare_temporal,
        }[sys.argv[1]]()
    except SetupError as error:
        sys.exit(str(error))
