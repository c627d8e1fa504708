"""Install n8n into the user's cache, for `make n8n`. It needs Node 20 or later, and about 2 GB."""

import json
import shlex
import shutil
import sys

from scripts import packages
from scripts.prepare_programs import CACHE

FOLDER = CACHE / "n8n"
PROGRAM = FOLDER / "node_modules/.bin/n8n"
_PACKAGE = {
    "private": True,
    "dependencies": {"n8n": "1.123.21"},
    # n8n's own xlsx comes from outside the registry, and the newest checkpoint package does not load in it.
    "pnpm": {"overrides": {"xlsx": "0.18.5", "@langchain/langgraph-checkpoint": "1.0.0"}},
}


def install() -> None:
    wanted, installed = json.dumps(_PACKAGE), FOLDER / "installed.json"
    if installed.exists() and installed.read_text() == wanted:
        return
    if not shutil.which("npx"):
        sys.exit("n8n needs Node 20 or later, with npm. Install it, then run make again.")
    FOLDER.mkdir(parents=True, exist_ok=True)
    (FOLDER / "package.json").write_text(wanted)
    packages.install("n8n", f"npx --yes pnpm@10 install --ignore-scripts --dir {shlex.quote(str(FOLDER))}")
    installed.write_text(wanted)


if __name__ == "__main__":
    install()
