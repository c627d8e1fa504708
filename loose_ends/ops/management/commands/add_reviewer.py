from typing import Any

from django.core.management import CommandError, CommandParser

from loose_ends.ops.management.add_command import AddCommand, existing_queue
from reviewers.grants import Role
from reviewers.models import Queue
from reviewers.people import add_reviewer


class Command(AddCommand):
    help = (
        "Add a person. For someone who exists, add grants and a token; the password stays and prints as null."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("email")
        parser.add_argument("--admin", action="store_true", help="manage every queue")
        parser.add_argument(
            "--grant",
            action="append",
            default=[],
            metavar="QUEUE:ROLE",
            help="ROLE is viewer, reviewer or manager",
        )

    def add(self, **options: Any) -> dict[str, Any]:
        added = add_reviewer(
            options["email"], admin=options["admin"], grants=list(map(_grant, options["grant"]))
        )
        return {"email": added.reviewer.email, "password": added.password, "token": added.token}


def _grant(text: str) -> tuple[Queue, Role]:
    slug, _, name = text.rpartition(":")
    role = Role.__members__.get(name.strip().upper())
    if not slug or role is None:
        raise CommandError(f"--grant {text}: give QUEUE:ROLE, where ROLE is viewer, reviewer or manager.")
    return existing_queue(slug), role
