from typing import Any

from django.core.management import BaseCommand

from loose_ends.core.db.pooler import bypass_pooler
from loose_ends.core.db.serving_guard import is_frozen
from loose_ends.ops.backups.freeze import unfreeze


class Command(BaseCommand):
    help = "Call off a move: let a database be written again after `backup --final`. No copy may have run."
    requires_system_checks = []

    def handle(self, *args: Any, **options: Any) -> None:
        bypass_pooler()
        if not is_frozen():
            self.stdout.write("This database is not frozen.")
            return
        unfreeze()
        self.stdout.write("This database is back in service. Never restore its final backup with --move.")
