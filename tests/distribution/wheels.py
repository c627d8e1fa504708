"""Building the wheels, and installing them with pip in a new virtual environment."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder

from tests.support.installation import ROOT

# An empty PYTHONPATH keeps the checkout out of the installed programs' reach.
OUTSIDE_THE_CHECKOUT = {"PYTHONPATH": ""}


def build_wheel(source, folder):
    [wheel] = WheelBuilder(str(source)).build(directory=str(folder), versions=["standard"])
    return Path(wheel)


def build_server_wheel(folder):
    """Build it from only the files that are in the sdist and that Docker would also send."""
    [sdist] = SdistBuilder(str(ROOT)).build(directory=str(folder))
    shutil.unpack_archive(sdist, folder / "sdist")
    [source], context = (folder / "sdist").iterdir(), folder / "context"
    for name in re.findall(r"^!(.+)$", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        (context / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).rename(context / name)
    return build_wheel(context, folder)


class Environment:
    """A virtual environment that borrows the tests' third-party packages, pip among them."""

    def __init__(self, folder):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        self.folder, self.bin = folder, folder / "bin"
        [self.site] = folder.glob("lib/*/site-packages")
        # Python does not read the .pth files of a folder added like this, so the checkout stays hidden.
        (self.site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    def python(self, *arguments, **environment):
        inherited = {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}
        return subprocess.run(
            [self.bin / "python", *arguments],
            cwd=self.folder,
            env=inherited | OUTSIDE_THE_CHECKOUT | environment,
            capture_output=True,
            text=True,
            check=False,
        )

    def install(self, *packages):
        self._pip("install", "--disable-pip-version-check", "--no-deps", "--no-compile", *packages)

    def uninstall(self, *names):
        self._pip("uninstall", "--yes", *names)

    def _pip(self, *arguments):
        done = self.python("-m", "pip", *arguments)
        assert done.returncode == 0, done.stderr
