import sys
from collections.abc import Iterator
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand
from django.db import connection

from loose_ends.ops.doctor import configuration, connections, database, keys, processes, rotas
from loose_ends.ops.doctor.findings import Advice, Problem
from loose_ends_client.redaction import redact_text


class Command(BaseCommand):
    help = "Say what is wrong with this installation, and the fix. Exits with 1 if there is a problem."
    requires_system_checks = []

    def handle(self, *args: Any, **options: Any) -> None:
        connection.allows_wrong_clock = True  # type: ignore[attr-defined]
        is_healthy = True
        for subject, found in _examine():
            if not found:
                self.stdout.write(f"{self.style.SUCCESS('ok')}       {subject}")
            for each in found:
                is_advice = isinstance(each, Advice)
                is_healthy &= is_advice
                label = self.style.WARNING("advice ") if is_advice else self.style.ERROR("PROBLEM")
                what = redact_text(each.what, extra_fields=settings.REDACT_FIELDS)
                self.stdout.write(f"{label}  {subject}: {what}\n         Fix: {each.fix}")
        if not is_healthy:
            sys.exit(1)


def _examine() -> Iterator[tuple[str, list[Problem]]]:
    yield "Variables", list(configuration.variables())
    if problem := database.unusable():
        yield "Database", [problem]
    else:
        yield "Database", list(database.examine())
        yield "Secret key", list(keys.examine())
        yield "Processes", list(processes.processes())
        yield "Waiting work", list(processes.waiting())
        yield "Connections", list(connections.examine())
        yield "Rotas", list(rotas.examine())
    if settings.BROKER_URL:
        yield "Broker", list(configuration.broker())
    yield "Email", list(configuration.email())
    yield "Address", list(configuration.address())
