from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandParser

from escalations.models import Escalation
from loose_ends.core import environment
from loose_ends.ops.backups.create import back_up


class Command(BaseCommand):
    help = "Write the whole installation to one new file. It can keep running meanwhile."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, help="For example loose-ends.zip.")
        parser.add_argument(
            "--final",
            action="store_true",
            help="For a move: stop every part first. The database is read-only from then on.",
        )
        parser.add_argument("--without-key", action="store_true", help="Leave the generated secret key out.")

    def handle(self, *args: Any, **options: Any) -> None:
        # A key set in the environment is already stored elsewhere. A generated key exists only on this disk.
        with_key = not options["without_key"] and not environment.text("LOOSE_ENDS_SECRET_KEY")
        path = options["file"].expanduser()
        count = back_up(path, with_key=with_key, final=options["final"]).rows[Escalation._meta.db_table]
        self.stdout.write(f"Wrote {path}, with {count:,} escalation{'s' * (count != 1)}.")
        self.stdout.write(
            "It holds evidence, signing secrets and the secret key, unencrypted. Keep it private."
            if with_key
            else "It holds evidence and signing secrets, unencrypted. A restore also needs the secret key."
        )
        if options["final"]:
            self.stdout.write(
                "This database is now read-only. Load the file with `loose-ends restore --move`."
            )
