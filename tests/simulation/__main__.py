"""Play new histories for as long as asked, or replay one. `make simulate OPTIONS=--help` runs this."""

import os
import sys

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()

from tests.simulation.command import main  # noqa: E402

if __name__ == "__main__":
    sys.exit(main())
