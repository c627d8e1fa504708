"""Creates .venv and installs the project in it, unless that is up to date. Needs only Python."""

import hashlib
import importlib.util
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import packages

ROOT = Path(__file__).resolve().parent.parent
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


def install_with_uv(requirements: list[str]) -> None:
    if not works(PYTHON, "--version"):
        run("uv", "venv", "--quiet", "--allow-existing", "--python", sys.executable, VENV)
    run("uv", "pip", "install", "--quiet", "--python", PYTHON, *requirements)


def install_with_pip(requirements: list[str]) -> None:
    if not works(PYTHON, "-m", "pip", "--version"):
        # Debian and Ubuntu package this part of Python separately.
        if not importlib.util.find_spec("ensurepip") and shutil.which("apt-get"):
            packages.install("Python's venv", packages.apt(f"python3.{sys.version_info.minor}-venv"))
        run(sys.executable, "-m", "venv", VENV)
    # Most of the runtimes' thousands of modules are never imported, and compiling them takes minutes.
    options = ["--quiet", "--disable-pip-version-check", "--no-compile"]
    run(PYTHON, "-m", "pip", "install", *options, *requirements)


def main() -> None:
    project = (ROOT / "pyproject.toml").read_bytes()
    # An editable install points at this folder, so a checkout that has moved needs a new one.
    fingerprint = hashlib.sha256(project + bytes(ROOT)).hexdigest()
    if STAMP.exists() and STAMP.read_text() == fingerprint and works(PYTHON, "--version"):
        return
    print("Installing Python packages into .venv", flush=True)
    requirements = ["--editable", ".", *tomllib.loads(project.decode())["dependency-groups"]["dev"]]
    (install_with_uv if works("uv", "--version") else install_with_pip)(requirements)
    STAMP.write_text(fingerprint)


if __name__ == "__main__":
    main()
