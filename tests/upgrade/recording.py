"""Storing a release."""

import json
import tempfile
from pathlib import Path

import time_machine
from django.core.management import call_command
from django.utils import timezone

from loose_ends.core.db.embedded.programs import OLDEST_MAJOR
from loose_ends.ops.backups.create import back_up
from tests.support.world import NOON, World
from tests.upgrade import releases
from tests.upgrade.filling import ADDRESS, fill, questions
from transactions.models import Agent


def record(folder):
    call_command("migrate", verbosity=0)
    with time_machine.travel(NOON, tick=False) as clock, tempfile.TemporaryDirectory() as draft:
        world = World(clock)
        left = fill(world)
        asked = [(who, path, getattr(world, who).get(path)) for who, path in questions(world, left)]
        release = {
            "migrations": releases.migrations(),
            "now": timezone.now().isoformat(),
            "tokens": {who: getattr(world, who).token for who, _, _ in asked},
            "sign_in": {"login": world.administrator.email, "password": world.administrator.password},
            "address": ADDRESS,
            "signing_secrets": {agent.name: agent.signing_secret for agent in Agent.objects.all()},
            **left,
        }
        manifest = back_up(Path(draft, "backup.zip"), with_key=True, final=True)
        backup = Path(draft, "backup.zip").read_bytes()
    if folder.parent == releases.FOLDER and manifest.postgresql != OLDEST_MAJOR:
        raise SystemExit(
            f"Only newer servers could load this. Set LOOSE_ENDS_POSTGRES_BIN to {OLDEST_MAJOR}'s."
        )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "backup.zip").write_bytes(backup)
    (folder / "release.json").write_text(json.dumps(release, indent=1) + "\n")
    (folder / "answers.jsonl").write_text("".join(json.dumps(each) + "\n" for each in asked))
    return folder
