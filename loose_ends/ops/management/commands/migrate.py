from typing import Any

from django.conf import settings
from django.core.management import CommandParser
from django.core.management.commands import migrate
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from loose_ends.core import broker
from loose_ends.core.db.serving_guard import one_at_a_time, require_in_service
from loose_ends.ops.secret_key.guards import require_key_for_sealing
from reviewers.installation import ensure_installed


class Command(migrate.Command):
    help = "Bring the database up to date. Any number of processes may run this at once."
    stealth_options = ("restoring",)

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "--accept-key",
            action="store_true",
            help="Seal secrets under this secret key, though the installation did not last run with it.",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        with one_at_a_time():
            if not options.get("restoring"):
                require_in_service()
            is_dry_run = options["plan"] or options["check_unapplied"]
            if not (is_dry_run or options["accept_key"]):
                require_key_for_sealing()
            super().handle(*args, **options)
            if is_dry_run or not _fully_migrated():
                return
            if not settings.BROKER_URL:
                broker.install()
            ensure_installed()


def _fully_migrated() -> bool:
    executor = MigrationExecutor(connection)
    return not executor.migration_plan(executor.loader.graph.leaf_nodes())
