from typing import Any

from django.core.management import CommandParser

from loose_ends.ops.management.add_command import AddCommand
from reviewers.people import find_reviewer
from reviewers.queues import add_queue


class Command(AddCommand):
    help = "Add a queue. Its owner becomes a manager of it."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("slug")
        parser.add_argument("--owner", required=True, metavar="EMAIL")

    def add(self, **options: Any) -> dict[str, Any]:
        return {"slug": add_queue(options["slug"], owner=find_reviewer(options["owner"], "--owner")).slug}
