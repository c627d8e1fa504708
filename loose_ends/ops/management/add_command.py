"""The base class of the add-* commands, which print JSON on success and one line on a refusal."""

import json
from typing import Any

from django.core.management import BaseCommand, CommandError

from loose_ends.core.refusals import Refusal
from reviewers.models import Queue
from reviewers.queues import find_queue


class AddCommand(BaseCommand):
    requires_system_checks = []  # Django's checks load every page and route, which doubles the run time.

    def add(self, **options: Any) -> dict[str, Any]:
        raise NotImplementedError

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            self.stdout.write(json.dumps(self.add(**options)))
        except Refusal as refusal:
            raise CommandError(refusal.detail) from None


def existing_queue(slug: str) -> Queue:
    queue = find_queue(slug)
    if queue is None:
        raise CommandError(
            f"There is no queue {slug}. Add it with `loose-ends add-queue {slug} --owner EMAIL`."
        )
    return queue
