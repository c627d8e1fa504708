"""Runs a JSON list of `loose-ends` commands in one process, so that Django starts only once."""

import json
import sys

import django
from django.core.management import call_command
from django.db import connection

if __name__ == "__main__":
    django.setup()
    call_command("migrate", verbosity=0)
    for name, *arguments in json.load(sys.stdin):
        call_command(name.replace("-", "_"), *arguments)
    connection.close_pool()  # type: ignore[attr-defined]
