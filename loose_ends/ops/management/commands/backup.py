from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandParser

from escalations.models import Escalation
from loose_ends.core import environment
from loose_ends.core.errors import SetupError
from loose_ends.ops.backups.age_keys import read_recipients
from loose_ends.ops.backups.create import back_up
from loose_ends.ops.secret_key.guards import wrong_key


class Command(BaseCommand):
    help = "Write the whole installation to one new file. It can keep running meanwhile."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, help="For example loose-ends.zip, or loose-ends.zip.age.")
        parser.add_argument(
            "--final",
            action="store_true",
            help="For a move: stop every part first. The database is read-only from then on.",
        )
        parser.add_argument("--without-key", action="store_true", help="Leave the generated secret key out.")
        parser.add_argument(
            "-r",
            "--recipient",
            action="append",
            default=[],
            metavar="KEY",
            help="Encrypt to this age or SSH public key. May be repeated.",
        )
        parser.add_argument(
            "-R",
            "--recipients-file",
            action="append",
            default=[],
            type=Path,
            metavar="FILE",
            help="Encrypt to the public keys in this file, one on each line. May be repeated.",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        path, recipients = (
            options["file"].expanduser(),
            read_recipients(options["recipient"], options["recipients_file"]),
        )
        if path.suffix.lower() == ".age" and not recipients:
            raise SetupError(f"{path} would not be encrypted. Give --recipient or --recipients-file.")
        # A key set in the environment is already stored elsewhere. A generated key exists only on this disk.
        with_key = not environment.text("LOOSE_ENDS_SECRET_KEY") and not options["without_key"]
        manifest = back_up(path, with_key=with_key, final=options["final"], recipients=recipients)
        count = manifest.rows[Escalation._meta.db_table]
        self.stdout.write(f"Wrote {path}, with {count:,} escalation{'s' * (count != 1)}.")
        has_key = with_key and manifest.key_fingerprint
        if recipients:
            whom = f"{len(recipients)} recipient{'s' * (len(recipients) != 1)}"
            self.stdout.write(
                f"It is encrypted to {whom}. Test it with `loose-ends restore --check --identity`."
            )
        else:
            exposed = "evidence, and the key to every stored secret" if has_key else "evidence"
            self.stdout.write(
                f"It is NOT encrypted: whoever reads it gets the {exposed}. To encrypt it, give --recipient."
            )
        if not manifest.key_fingerprint:
            self.stderr.write(f"{wrong_key()} Run backups with the server's variables.")
        self.stdout.write("It holds the secret key." if has_key else "A restore also needs the secret key.")
        if manifest.other_key_fingerprint and environment.text("LOOSE_ENDS_OLD_SECRET_KEY"):
            self.stdout.write("A restore also needs the key in LOOSE_ENDS_OLD_SECRET_KEY.")
        if options["final"]:
            self.stdout.write(
                "This database is now read-only. Load the file with `loose-ends restore --move`."
            )
