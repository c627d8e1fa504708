"""The product's settings, on a data directory and a database that last for one test process."""

import atexit
import os
import secrets
import shutil
import tempfile

for name in [name for name in os.environ if name.startswith("LOOSE_ENDS_")]:
    if name not in ("LOOSE_ENDS_DATABASE_URL", "LOOSE_ENDS_POSTGRES_BIN", "LOOSE_ENDS_TEST_ALL"):
        del os.environ[name]
os.environ["LOOSE_ENDS_DATA_DIR"] = tempfile.mkdtemp(prefix="loose-ends-test-")
atexit.register(shutil.rmtree, os.environ["LOOSE_ENDS_DATA_DIR"], ignore_errors=True)

from loose_ends.config.settings import *  # noqa: E402, F403
from loose_ends.config.settings import ALLOWED_HOSTS, DATABASES  # noqa: E402

ALLOWED_HOSTS.append("testserver")
DATABASES["default"]["TEST"] = {"NAME": f"test_loose_ends_{secrets.token_hex(4)}"}
# Tests of races use more threads than any one part of the product does.
DATABASES["default"]["OPTIONS"]["pool"].update(max_size=64, timeout=30)
# Tests move this process's clock, and cannot move the database's.
LARGEST_CLOCK_OFFSET = float("inf")
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# Otherwise each new test client begins by listing every static file.
WHITENOISE_AUTOREFRESH = True
# No worker listens in this process. Tests that need one use the `installation` fixture.
BROKER_URL = "memory://"
