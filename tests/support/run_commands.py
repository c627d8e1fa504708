"""Runs a management command for each line of JSON that it reads, and prints one line of JSON for each."""

import json
import sys

from django.core.management import CommandError, call_command
from django.db import connection

from loose_ends.ops.startup import set_up_django

if __name__ == "__main__":
    set_up_django()
    for line in sys.stdin:
        try:
            call_command(*json.loads(line))
        except CommandError as error:
            print(json.dumps({"error": str(error)}))
        sys.stdout.flush()
        connection.close()
    connection.close_pool()
