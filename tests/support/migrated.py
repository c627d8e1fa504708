"""A migrated, empty database cluster that tests copy, because migrating one takes ten seconds."""

import hashlib
import shutil
import subprocess
import sys

from django.conf import settings

from harness.installation import inherited_environment
from harness.processes import ROOT
from loose_ends.core import file_locks

CACHE = ROOT / ".pytest_cache" / "migrated"
# Django's own command, since the product's also adds an administrator, whose password depends on the key.
MIGRATE = """
import django
from django.core.management import call_command
from django.core.management.commands.migrate import Command
django.setup()
call_command(Command(), verbosity=0, skip_checks=True)
"""


def copy_migrated_cluster(data_dir):
    """Give a data directory a migrated cluster, unless it has one. Return whether it got the copy."""
    if (data_dir / "postgres").exists():
        return False
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    shutil.copytree(_migrated_cluster(), data_dir / "postgres")
    return True


def use_migrated_template():
    """Have Django create its test database as a copy of a migrated one."""
    if settings.EMBEDDED_DATABASE and copy_migrated_cluster(settings.DATA_DIR):
        database = settings.DATABASES["default"]
        database["TEST"]["TEMPLATE"] = database["NAME"]


def _migrated_cluster():
    inputs = [ROOT / "requirements.lock", *sorted(ROOT.glob("*/migrations/*.py"))]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()[:16]
    CACHE.mkdir(parents=True, exist_ok=True)
    with file_locks.lock(CACHE / "lock"):
        if not (CACHE / digest).exists():
            for outdated in CACHE.glob("*/"):
                shutil.rmtree(outdated)
            environment = inherited_environment() | {
                "DJANGO_SETTINGS_MODULE": "loose_ends.config.settings",
                "LOOSE_ENDS_DATA_DIR": str(CACHE / "draft"),
            }
            subprocess.run([sys.executable, "-c", MIGRATE], env=environment, cwd=ROOT, check=True)
            (CACHE / "draft").rename(CACHE / digest)
    return CACHE / digest / "postgres"
