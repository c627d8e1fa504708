"""The `loose-ends` program, which is also manage.py."""

import os
import sys

from django.core.management import execute_from_command_line


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "escalations.project.settings"
    execute_from_command_line(
        [sys.argv[0], *[name.replace("-", "_") for name in sys.argv[1:2]], *sys.argv[2:]]
    )
