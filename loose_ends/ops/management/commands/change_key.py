from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandParser

from loose_ends.core.db.serving_guard import one_at_a_time, require_in_service
from loose_ends.core.errors import SetupError
from loose_ends.ops.doctor import database, keys
from loose_ends.ops.secret_key.change import change_key, give_up_lost_secrets, require_same_key


class Command(BaseCommand):
    help = "Change the secret key, and seal stored secrets under the new one. Run it until it has finished."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--lose-secrets",
            action="store_true",
            help="The earlier key is lost: go on with the present one, and list what must be entered again.",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        if problem := database.unusable():
            raise SetupError(f"{problem.what} {problem.fix}")
        with one_at_a_time():
            require_in_service()
            if options["lose_secrets"]:
                # A key that a running process has is not lost.
                require_same_key(settings.SECRET_KEY)
            for line in give_up_lost_secrets() if options["lose_secrets"] else change_key():
                self.stdout.write(line)
        lost = list(keys.unreadable())
        for each in lost:
            self.stdout.write(f"{each.what} {each.fix}")
        if options["lose_secrets"] and not lost:
            self.stdout.write("The present key opens every stored secret.")
