"""`record [FOLDER]` stores this version's database and answers. `replay FOLDER` upgrades one and asks again.

Each runs on an embedded database of its own, which is gone afterwards.
"""

import os
import sys
from pathlib import Path

import django
from django.conf import settings
from django.db import connection

os.environ.pop("LOOSE_ENDS_DATABASE_URL", None)
os.environ["DJANGO_SETTINGS_MODULE"] = "tests.upgrade.settings"
django.setup()

from tests.upgrade import recording, releases, replaying  # noqa: E402

try:
    match sys.argv[1:]:
        case ["record"]:
            print(f"Recorded {recording.record(releases.FOLDER / releases.VERSION)}")
        case ["record", folder]:
            recording.record(Path(folder))
        case ["replay", folder]:
            replaying.replay(Path(folder))
        case _:
            sys.exit(__doc__)
finally:
    connection.close()
    connection.close_pool()
    settings.EMBEDDED_DATABASE.release()
