"""Create .venv and install the project in it, at the versions in requirements.lock. Needs only Python.

With --server-only, leave out the development tools. Does nothing if .venv is up to date.
"""

import hashlib
import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

import packages

ROOT = Path(__file__).resolve().parent.parent
LOCK = ROOT / "requirements.lock"
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
STAMP = VENV / "installed"


def works(*command: str | Path) -> bool:
    try:
        return subprocess.run(command, capture_output=True, check=False).returncode == 0
    except OSError:
        return False


def run(*command: str | Path) -> None:
    if status := subprocess.run(command, cwd=ROOT, check=False).returncode:
        sys.exit(status)


def install_with_uv(arguments: list[str]) -> None:
    if not works(PYTHON, "--version"):
        run("uv", "venv", "--quiet", "--allow-existing", "--python", sys.executable, VENV)
    run("uv", "pip", "install", "--quiet", "--python", PYTHON, *arguments)


def install_with_pip(arguments: list[str]) -> None:
    if not works(PYTHON, "-m", "pip", "--version"):
        # Debian and Ubuntu package this part of Python separately.
        if not importlib.util.find_spec("ensurepip") and shutil.which("apt-get"):
            packages.install("Python's venv", packages.apt(f"python3.{sys.version_info.minor}-venv"))
        run(sys.executable, "-m", "venv", VENV)
    # Most of the installed modules are never imported, and compiling them all takes minutes.
    run(PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile", *arguments)


def main(*, server_only: bool) -> None:
    # An editable install points at this folder, so a checkout that has moved needs a new one.
    inputs = (ROOT / "pyproject.toml").read_bytes() + LOCK.read_bytes() + bytes(ROOT)
    everything = hashlib.sha256(inputs).hexdigest()
    wanted = f"{everything} server only" if server_only else everything
    if STAMP.exists() and STAMP.read_text() in (wanted, everything) and works(PYTHON, "--version"):
        return
    print("Installing Python packages into .venv", flush=True)
    # The lock lists every package that development needs, so that install has nothing to resolve.
    locked = ["--constraint", LOCK.name] if server_only else ["--no-deps", "--requirement", LOCK.name]
    (install_with_uv if works("uv", "--version") else install_with_pip)([*locked, "--editable", "."])
    STAMP.write_text(wanted)


if __name__ == "__main__":
    main(server_only="--server-only" in sys.argv)
