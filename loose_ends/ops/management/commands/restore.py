from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandParser

from escalations.models import OPEN, Escalation
from loose_ends.ops.backups.age_keys import read_identities
from loose_ends.ops.backups.restore import examine, has_other_key, restore
from loose_ends.ops.doctor.keys import unreadable
from loose_ends.ops.secret_key.guards import key_source


class Command(BaseCommand):
    help = "Load a backup into an empty database: a new data directory, or LOOSE_ENDS_DATABASE_URL."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument(
            "-i",
            "--identity",
            action="append",
            default=[],
            type=Path,
            metavar="FILE",
            help="The age or SSH private key that opens an encrypted backup. May be repeated.",
        )
        parser.add_argument("--check", action="store_true", help="Only test the file, and say what it holds.")
        parser.add_argument(
            "--move",
            action="store_true",
            help="Keep decisions in force. Only for a `backup --final` of which no other copy has run.",
        )
        parser.add_argument(
            "--lose-secrets",
            action="store_true",
            help="Go on without the backup's secret key. Stored secrets must be replaced.",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        backup = examine(options["file"].expanduser(), read_identities(options["identity"]))
        manifest, count = backup.manifest, backup.manifest.rows[Escalation._meta.db_table]
        about = (
            f"{count:,} escalation{'s' * (count != 1)} as of {manifest.taken_at:%Y-%m-%d %H:%M} UTC, "
            f"from Loose Ends {manifest.version} on PostgreSQL {manifest.postgresql}"
        )
        if options["check"]:
            key = "with" if backup.secret_keys else "without"
            kept = "encrypted" if backup.is_encrypted else "not encrypted"
            self.stdout.write(f"The file is whole: {about}, {key} its secret key. It is {kept}.")
            return
        losses = restore(backup, moving=options["move"], lose_secrets=options["lose_secrets"])
        self.stdout.write(f"Restored {about}.")
        if not options["move"] and (still_open := Escalation.objects.filter(OPEN).count()):
            self.stdout.write(
                f"Open: {still_open:,}. Their steps may have run since the backup, so their decisions were "
                "ended, and each step needs a new check before it runs or is undone."
            )
        if has_other_key(backup):
            self.stdout.write(
                f"This installation has its own secret key, in {key_source()}. Every process needs that key."
            )
        if has_other_key(backup) or not options["move"]:
            self.stdout.write("Everyone must sign in again.")
        for line in [*losses, *(f"{each.what} {each.fix}" for each in unreadable())]:
            self.stdout.write(line)
