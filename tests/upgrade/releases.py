"""What is stored for each release: `backup.zip`, `answers.jsonl`, and `release.json` with its migrations."""

import hashlib
import json
import tomllib

from tests.support.installation import ROOT

FOLDER = ROOT / "tests" / "upgrade" / "released"
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
# Sentences that are written afresh for each answer. A release may reword them.
REWORDED = {"explanation", "account", "advice", "pattern_facts"}


def stored():
    return sorted(path.parent for path in FOLDER.glob("*/release.json"))


def read(folder):
    return json.loads((folder / "release.json").read_text())


def migrations(root=ROOT):
    return {
        path.relative_to(root).as_posix(): hashlib.sha256(path.read_text().encode()).hexdigest()
        for path in sorted(root.glob("*/migrations/[0-9]*.py"))
    }


def edited_migrations(release, root=ROOT):
    """Changed, renamed or deleted since the release."""
    now = migrations(root)
    return [name for name, digest in release["migrations"].items() if now.get(name) != digest]


def differences(then, now, path=""):
    """A later answer may have more fields. It may not lack one, or say something else."""
    if isinstance(then, dict) and isinstance(now, dict):
        for name, value in then.items():
            if name not in now:
                yield f"{path}.{name} is missing"
            elif name not in REWORDED:
                yield from differences(value, now[name], f"{path}.{name}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif repr(then) != repr(now):
        yield f"{path} was {then!r:.200} and is {now!r:.200}"
