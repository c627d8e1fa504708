"""The `loose-ends` program, which is also manage.py."""

import gc
import os
import signal
import sys
from contextlib import suppress
from importlib.metadata import version
from types import FrameType

from django.conf import settings
from django.core.management import BaseCommand, CommandError, ManagementUtility, call_command
from django.db import OperationalError, connection

from loose_ends.core import environment
from loose_ends.core.errors import SetupError
from loose_ends.ops import parent_watch, startup

HELP = """\
Loose Ends: where AI agents hand over the transactions they cannot safely finish.

Usage: loose-ends COMMAND [OPTIONS]

Run it
  demo           Try it, with a sample shop and a live agent
  serve          Run the web server, worker and scheduler together

Set it up (each prints JSON)
  add-reviewer   Add a person, or give one more grants and a token
  add-queue      Add a queue with an owner
  add-agent      Add an agent, with its token and signing secret

Run it in production
  migrate        Bring the database up to date
  web            Run the web server alone
  worker         Run the worker alone
  scheduler      Run the scheduler alone
  doctor         Say what is wrong, and the fix

Keep it
  backup         Write the whole installation to one file
  restore        Load such a file into an empty database
  unfreeze       Call off a move that began with `backup --final`
  change-key     Change the secret key, and seal stored secrets again

`loose-ends COMMAND --help` describes one command.
Django's own commands work too: `loose-ends help --commands` lists them all."""


class Commands(ManagementUtility):
    def fetch_command(self, subcommand: str) -> BaseCommand:
        command = super().fetch_command(subcommand.replace("-", "_"))
        if subcommand == self.argv[1] and subcommand.startswith(("add-", "add_")):
            # Parse before migrating, so that --help or a mistyped option does not create a database.
            parser = command.create_parser(self.prog_name, subcommand)
            parser.called_from_command_line = True
            parser.parse_args(self.argv[2:])
            call_command("migrate", verbosity=0)
        return command


def main() -> None:
    arguments = sys.argv[1:]
    if arguments in ([], ["help"], ["--help"], ["-h"]):
        print(HELP)
        return
    if arguments in (["version"], ["--version"]):
        print(version("loose-ends"))
        return
    # Turn signals into an exception, so that exit handlers run and can stop the embedded database.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)
    try:
        _run(arguments[0])
    except (SetupError, CommandError) as error:
        sys.exit(str(error))
    except OperationalError as error:
        sys.exit(f"Cannot use the database: {str(error).splitlines()[0]}")
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        gc.freeze()  # Skip the garbage collection of the whole heap at exit.


def _run(name: str) -> None:
    if name == "demo":
        _isolate_demo()
    startup.set_up_django()
    if parent_watch.is_supervised():
        # Register as a user of the database, so that the last child to exit stops it if `serve` is killed.
        if settings.EMBEDDED_DATABASE:
            settings.EMBEDDED_DATABASE.use()
        parent_watch.exit_with_supervisor()
    try:
        Commands(sys.argv).execute()
    finally:
        with suppress(OperationalError):
            connection.close_pool()  # type: ignore[attr-defined]


def _isolate_demo() -> None:
    """Keep the demo away from a real installation's database, broker, mail and sign-in provider."""
    os.environ["LOOSE_ENDS_DATA_DIR"] = str(environment.data_dir() / "demo")
    os.environ["_LOOSE_ENDS_DEMO"] = "1"
    provider = [name for name in os.environ if name.startswith("LOOSE_ENDS_OIDC_")]
    for name in ("LOOSE_ENDS_DATABASE_URL", "LOOSE_ENDS_BROKER_URL", "LOOSE_ENDS_EMAIL_URL", *provider):
        os.environ.pop(name, None)


def _interrupt(number: int, frame: FrameType | None) -> None:
    raise KeyboardInterrupt
