from typing import Any

from django.core.management import CommandError, CommandParser

from loose_ends.core import outbound
from loose_ends.ops.management.add_command import AddCommand, existing_queue
from loose_ends.ops.secret_key.guards import require_others_to_hold_key, require_right_key
from transactions.agents import add_agent


class Command(AddCommand):
    help = "Add an agent. Its token is shown only this once."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--queue", metavar="SLUG", help="where its escalations go (default: triage)")
        parser.add_argument(
            "--callback-url", default="", metavar="URL", help="leave out for an agent that polls"
        )
        parser.add_argument(
            "--push", action="store_true", help="send it instructions, so that it calls no start"
        )

    def add(self, **options: Any) -> dict[str, Any]:
        require_right_key()
        require_others_to_hold_key()
        url = options["callback_url"].strip()
        if url and (refusal := outbound.refusal(url)):
            raise CommandError(refusal)
        queue = existing_queue(options["queue"]) if options["queue"] else None
        agent, token = add_agent(options["name"], queue=queue, callback_url=url, push=options["push"])
        return {"name": agent.name, "token": token, "signing_secret": agent.signing_secret}
