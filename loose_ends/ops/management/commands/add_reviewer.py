from typing import Any

from django.core.management import CommandError, CommandParser

from loose_ends.ops.management.add_command import AddCommand, existing_queue
from reviewers.grants import Role
from reviewers.models import Queue
from reviewers.people import add_reviewer
from reviewers.token_expiry import read_expiry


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
        parser.add_argument("--read-only", action="store_true", help="the token can change nothing")
        parser.add_argument(
            "--expires",
            default="",
            metavar="WHEN",
            help="when the token expires: a day, or such as '90 days'",
        )

    def add(self, **options: Any) -> dict[str, Any]:
        added = add_reviewer(
            options["email"],
            admin=options["admin"],
            grants=list(map(_grant, options["grant"])),
            read_only=options["read_only"],
            valid_until=read_expiry(options["expires"]),
        )
        return {"email": added.reviewer.email, "password": added.password, "token": added.token}


def _grant(text: str) -> tuple[Queue, Role]:
    slug, _, name = text.rpartition(":")
    role = Role.__members__.get(name.strip().upper())
    if not slug or role is None:
        raise CommandError(f"--grant {text}: give QUEUE:ROLE, where ROLE is viewer, reviewer or manager.")
    return existing_queue(slug), role
