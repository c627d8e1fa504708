"""Install a missing program with the machine's package manager, or print the command that does."""

import os
import shutil
import subprocess
import sys

SUDO = "" if os.geteuid() == 0 else "sudo "


def apt(package: str) -> str:
    return f"{SUDO}apt-get update && {SUDO}apt-get install -y --no-upgrade {package}"


def install(what: str, command: str) -> None:
    """Run the command if that needs no password. Otherwise print the command and exit."""
    advice = f"{what} is missing. Install it with this command, then run make again:\n\n    {command}\n"
    if not shutil.which(command.split()[0]) or (command.startswith("sudo ") and not _may_sudo()):
        sys.exit(advice)
    print(f"Installing {what}: {command}", flush=True)
    done = subprocess.run(
        command,
        shell=True,
        env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        check=False,
    )
    if done.returncode:
        sys.stderr.buffer.write(done.stdout)
        sys.exit(advice)


def _may_sudo() -> bool:
    return subprocess.run(["sudo", "-n", "true"], capture_output=True, check=False).returncode == 0
